"""Read a DICOM series for a search of the lungs, although its slices may be uneven elsewhere."""

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.lungs import find_lungs
from thoraxnet.data.volumes.series import UNEVEN, even_part, read_series
from thoraxnet.data.volumes.slices import Slice
from thoraxnet.data.volumes.studies import Series
from thoraxnet.data.volumes.volume import to_world

CLEAR_OF_LUNGS = 10
"""In millimetres: how far from the lungs a series' even part must end."""


def read_chest(series: Series) -> tuple[sitk.Image, dict[int, Slice]]:
    """Read an even series, or else its longest even part, if that holds the lungs.

    Give the volume, and each slice by its index there. A few missing ones are interpolated.
    """
    if not series.is_even and (part := _part_with_lungs(series)):
        return part
    return read_series(series.slices), dict(enumerate(series.slices))


def _part_with_lungs(series: Series) -> tuple[sitk.Image, dict[int, Slice]] | None:
    heights, gaps = series.heights, np.diff(series.heights)
    changes = np.flatnonzero(np.abs(np.diff(gaps)) > UNEVEN / 2 * gaps[1:]) + 1
    middle = np.median(max(np.split(heights, changes), key=len))
    try:
        start, stop = even_part(series.slices, heights, middle, middle)
        volume = read_series(series.slices[start:stop], fill_gaps=True)
        lungs = find_lungs(volume)
    except InputError:
        return None
    corners = to_world(lungs.scan, np.array(lungs.box(0)) - [[0], [1]])
    low, high = np.sort(corners @ series.slices[0].normal) + CLEAR_OF_LUNGS * np.array([-1, 1])
    if (start > 0 and low < heights[start]) or (stop < len(heights) and high > heights[stop - 1]):
        return None
    indices = np.rint((heights[start:stop] - heights[start]) / volume.GetSpacing()[2]).astype(int)
    return volume, dict(zip(indices.tolist(), series.slices[start:stop], strict=True))
