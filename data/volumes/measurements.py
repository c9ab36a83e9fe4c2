"""What a radiologist measures of a lesion, from its mask. No torch."""

from dataclasses import asdict, dataclass

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.sizes import ball_diameter
from thoraxnet.data.masks.axes import axial_axes
from thoraxnet.data.masks.volume_masks import Outline


@dataclass(frozen=True)
class Measurements:
    diameter_mm: float
    """That of a ball of the same volume."""
    volume_mm3: float
    long_axis_mm: float
    """The longest diameter in any axial slice, as RECIST has it."""
    short_axis_mm: float
    """The lesion's width across the long axis, in the same slice."""
    mean_hu: float

    def cells(self) -> dict[str, float]:
        """Give the columns of a table, to one decimal."""
        return {name: round(value, 1) for name, value in asdict(self).items()}


def measure(volume: sitk.Image, outline: Outline) -> Measurements:
    """Measure an outline that is not empty, on the voxels of an upright scan."""
    spacing = np.array(volume.GetSpacing())
    size = np.count_nonzero(outline.inside) * float(spacing.prod())
    long_axis, short_axis = axial_axes(outline.inside, spacing[:2])
    values = sitk.GetArrayViewFromImage(volume)[outline.box][outline.inside]
    return Measurements(ball_diameter(size), size, long_axis, short_axis, float(values.mean()))
