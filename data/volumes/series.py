"""A DICOM series to a volume in Hounsfield units, whatever the order and names of its files."""

import itertools
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import MAX_VOXELS
from thoraxnet.data.volumes.slices import Slice, slice_values
from thoraxnet.data.volumes.volume import (
    ACQUISITION_KEYS,
    FRAME_OF_REFERENCE_KEY,
    MODALITY_KEY,
    SERIES_KEY,
)

UNEVEN = 0.25
"""How far a slice may lie from an even grid, as a share of the step."""
SAME_GRID = 1e-3
"""How much the directions and spacings of one volume's slices may differ."""
MOST_MISSING = 4
"""A gap of more slices than this ends a volume, and a smaller one is interpolated."""
CLEAR_OF_GAPS = 10
"""In millimetres: how far from a lesion interpolated slices must stay."""


def heights_of(slices: Sequence[Slice]) -> np.ndarray:
    """Give each slice's position along the first one's normal."""
    return np.array([piece.position for piece in slices]) @ slices[0].normal


def in_order(slices: Sequence[Slice]) -> tuple[list[Slice], np.ndarray]:
    """Sort slices by height, and give the heights. Of two at one height, the lower number stays."""
    if np.ptp([piece.grid for piece in slices], axis=0).max() > SAME_GRID:
        raise InputError("its slices differ in size, spacing or orientation, as a scout does")
    heights = heights_of(slices)
    order = np.lexsort(np.array([[piece.number for piece in slices], heights.round(3)]))
    kept = order[np.unique(heights[order].round(3), return_index=True)[1]]
    return [slices[place] for place in kept], heights[kept]


def is_even(heights: np.ndarray, indices: np.ndarray | None = None) -> bool:
    """Tell whether slices lie on an even grid, one after the other or at the given indices."""
    indices = np.arange(len(heights)) if indices is None else indices
    step = np.ptp(heights) / max(indices[-1], 1)
    return bool(np.abs(heights - heights[0] - step * indices).max() <= UNEVEN * step)


def even_part(
    slices: Sequence[Slice], heights: np.ndarray, low: float, high: float
) -> tuple[int, int]:
    """Give the start and stop of the ordered slices that keep their step from `low` to `high`.

    The part goes on across a few missing slices that are clear of that range.
    """
    gaps = np.diff(heights)
    distances = np.maximum(heights[:-1] - high, low - heights[1:])
    at_lesion = np.flatnonzero(distances <= max(distances.min(), 0.01))
    step = gaps[at_lesion].min()
    counts = np.rint(gaps / step)
    on_grid = (np.abs(gaps - counts * step) <= UNEVEN / 2 * step) & (counts > 0)
    regular = on_grid & (counts == 1)
    resumes = np.append(True, regular[:-1]) & np.append(regular[1:], True)
    holes = on_grid & resumes & (counts > 1) & (counts <= MOST_MISSING + 1)
    ends = np.flatnonzero(~(regular | holes))
    start = max(ends[ends < at_lesion[0]] + 1, default=0)
    stop = min(ends[ends > at_lesion[-1]], default=len(gaps)) + 1
    faults = holes & (distances < CLEAR_OF_GAPS)
    faults[at_lesion] = ~regular[at_lesion] | (stop - start < 3)
    if faults.any():
        raise _uneven(slices, gaps, int(faults.argmax()), step, " at the lesion")
    return int(start), int(stop)


def read_series(slices: Sequence[Slice], *, fill_gaps: bool = False) -> sitk.Image:
    """Stack slices into a volume. `fill_gaps` interpolates the ones that `even_part` lacks."""
    ordered, heights = in_order(slices)
    first, gaps, indices = ordered[0], np.diff(heights), np.arange(len(ordered))
    if fill_gaps:
        indices[1:] = np.rint(gaps / gaps.min()).cumsum()
    if (indices[-1] + 1) * first.shape[0] * first.shape[1] > MAX_VOXELS:
        raise InputError(f"it is past the limit of {MAX_VOXELS:,} voxels")
    if not is_even(heights, indices):
        usual = np.quantile(gaps, 0.5, method="lower")
        raise _uneven(ordered, gaps, int(np.abs(gaps - usual).argmax()), usual)
    travel = np.subtract(ordered[-1].position, first.position)
    if np.linalg.norm(np.cross(travel, first.normal)) > max(first.spacing):
        raise InputError("its gantry was tilted; resample it to NIfTI, as dcm2niix does")

    volume = sitk.GetImageFromArray(_stacked(ordered, indices))
    step = float(np.ptp(heights) / indices[-1]) if len(gaps) else first.thickness or 1.0
    volume.SetOrigin(first.position)
    volume.SetSpacing((*first.spacing, step))
    volume.SetDirection(np.column_stack([first.axes[:3], first.axes[3:], first.normal]).ravel())
    volume.SetMetaData(MODALITY_KEY, first.modality)
    volume.SetMetaData(SERIES_KEY, first.series)
    volume.SetMetaData(FRAME_OF_REFERENCE_KEY, first.frame_of_reference)
    acquired = (str(first.thickness or ""), first.kernel, first.manufacturer)
    for key, value in zip(ACQUISITION_KEYS.values(), acquired, strict=True):
        volume.SetMetaData(key, value)
    return volume


def _stacked(slices: Sequence[Slice], indices: np.ndarray) -> np.ndarray:
    voxels = np.empty((indices[-1] + 1, *slices[0].shape), np.int16)
    for index, values in zip(indices, slice_values(slices), strict=True):
        voxels = voxels.astype(np.result_type(voxels, values), copy=False)
        voxels[index] = values
    for below, above in itertools.pairwise(indices):
        if above - below > 1:
            between = np.linspace(voxels[below], voxels[above], above - below + 1)
            voxels[below + 1 : above] = between[1:-1]
    return voxels


def _uneven(
    slices: Sequence[Slice], gaps: np.ndarray, at: int, usual: float, where: str = ""
) -> InputError:
    first, second = slices[at : at + 2]
    pair = f"{first.path.name} and {second.path.name}"
    if first.path == second.path:
        pair = f"frames {first.frame + 1} and {second.frame + 1}"
    if gaps[at] == usual:  # the lesion lies within one odd gap
        usual = float(np.median(gaps))
    return InputError(
        f"slices are missing or uneven{where}: {pair} are {gaps[at]:g} mm apart, and others are "
        f"{usual:g} mm. Export the series again, or resample it to NIfTI"
    )
