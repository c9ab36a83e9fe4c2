"""What a radiologist measures of a lesion, from its mask. No torch."""

import math
from dataclasses import asdict, dataclass

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.sizes import ball_diameter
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
    long_axis, short_axis = max(
        _axes(plane, spacing[:2]) for plane in outline.inside if plane.any()
    )
    values = sitk.GetArrayViewFromImage(volume)[outline.box][outline.inside]
    return Measurements(ball_diameter(size), size, long_axis, short_axis, float(values.mean()))


def _axes(inside: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Measure a slice's long and short axis, on the line between its inner and outer pixels."""
    padded = np.pad(inside, 1)
    between_rows = np.add(np.argwhere(padded[1:] != padded[:-1]), (0.5, 0))
    between_columns = np.add(np.argwhere(padded[:, 1:] != padded[:, :-1]), (0, 0.5))
    edge = np.vstack([between_rows, between_columns])[:, ::-1] * spacing
    hull = cv2.convexHull(edge.astype(np.float32))[:, 0].astype(float)
    chords = (hull[:, None] - hull).reshape(-1, 2)
    x, y = chords[np.linalg.norm(chords, axis=1).argmax()]
    length = math.hypot(x, y)
    return length, min(length, float(np.ptp(hull @ (-y, x))) / length)
