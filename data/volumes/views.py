"""Stacks of squares through a lesion, for a segmenter. Their field of view grows with the lesion.

Training and outlining both cut their squares here, so a network sees the same in each.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.volumes.volume import Z, to_world, with_geometry

GROWTH = math.sqrt(2)
"""Each field of view is this much wider than the one before."""
FULLEST = 0.6
"""The share of a view's width that a lesion may span before the view grows."""
CLOSE_UPS = (2, 3.5)
"""How much narrower than a large lesion's own view the training views are that it overflows."""
BEYOND = 3.0
"""In millimetres: how far above and below a lesion training reads, to learn where it ends."""
MOST_SLICES = 16


@dataclass(frozen=True)
class View:
    """A cube in an upright volume, from which parallel squares are cut."""

    centre: np.ndarray
    """A continuous index (x, y, z)."""
    width: float
    """In millimetres."""

    def planes(
        self, volume: sitk.Image, axis: int, indices: range, side: int, outside: float
    ) -> sitk.Image:
        """Resample the stored planes at `indices` along an axis to `side` pixels square."""
        spacing = np.array(volume.GetSpacing())
        step, size = self.width / side / spacing, np.full(3, side)
        first = self.centre - step * (side - 1) / 2
        first[axis], step[axis], size[axis] = indices.start, indices.step, len(indices)
        return sitk.Resample(
            volume,
            size.tolist(),
            outputOrigin=to_world(volume, first).tolist(),
            outputSpacing=(step * spacing).tolist(),
            outputDirection=volume.GetDirection(),
            defaultPixelValue=outside,
            outputPixelType=sitk.sitkFloat32,
        )

    def nearest(self, volume: sitk.Image, axis: int) -> range:
        """Give the index of the stored plane that is nearest to the centre."""
        index = int(np.clip(math.floor(self.centre[axis] + 0.5), 0, volume.GetSize()[axis] - 1))
        return range(index, index + 1)


def stacked(planes: sitk.Image, axis: int) -> np.ndarray:
    """Give (planes, rows, columns). In coronal and sagittal planes, z runs along the rows."""
    return np.moveaxis(sitk.GetArrayFromImage(planes), 2 - axis, 0)


def unstacked(squares: np.ndarray, axis: int, like: sitk.Image) -> sitk.Image:
    """Undo `stacked`, for maps of the planes `like`."""
    return with_geometry(np.ascontiguousarray(np.moveaxis(squares, 0, 2 - axis)), like)


def width_for(extent: float, geometry: Geometry) -> float:
    """Give the narrowest of the growing views that holds a lesion of this many millimetres."""
    width = geometry.field_of_view
    while extent > FULLEST * width:
        width *= GROWTH
    return width


def training_squares(
    volume: sitk.Image, centre: np.ndarray, outline: Outline | None, geometry: Geometry
) -> Iterator[np.ndarray]:
    """Yield axial squares (size, size, 2), each with its mask as the second channel."""
    side = geometry.image_size
    for view, indices in _training_views(volume, centre, outline, geometry):
        planes = view.planes(volume, Z, indices, side, geometry.window[0])
        inside = np.zeros((len(indices), side, side), bool)
        if outline is not None and outline.inside.size:
            drawn = mask_volume(volume, outline)
            inside = (
                stacked(sitk.Resample(drawn, planes, outputPixelType=sitk.sitkFloat32), Z) > 0.5
            )
        yield from np.stack([geometry.levels(stacked(planes, Z)), inside], axis=-1)


def _training_views(
    volume: sitk.Image, centre: np.ndarray, outline: Outline | None, geometry: Geometry
) -> Iterator[tuple[View, range]]:
    """Yield the view that holds the lesion, with every slice, and other views with a few.

    The others teach what outlining meets while the view grows: a lesion that overflows its square.
    """
    if outline is None or not outline.inside.size:
        view = View(centre, geometry.field_of_view)
        yield view, view.nearest(volume, Z)
        return
    spacing, size = np.array(volume.GetSpacing()), np.array(volume.GetSize())
    centre = outline.middle
    extent = float(((outline.stop - outline.start) * spacing)[:2].max())
    beyond = max(1, round(BEYOND / spacing[Z]))
    low, high = max(0, outline.start[Z] - beyond), min(size[Z], outline.stop[Z] + beyond)
    width = width_for(extent, geometry)
    yield View(centre, width), _spread(low, high, MOST_SLICES)

    count = math.ceil(min(high - low, MOST_SLICES) / 4)
    if width * GROWTH <= 1.05 * (size * spacing)[:2].min():  # not in a crop that is narrower
        yield View(centre, width * GROWTH), _spread(low, high, count)
    if width > geometry.field_of_view:
        yield View(centre, width / GROWTH), _spread(low, high, count)
        third = (outline.stop[Z] - outline.start[Z]) // 3
        middle = _spread(outline.start[Z] + third, outline.stop[Z] - third, math.ceil(count / 2))
        yield from ((View(centre, width / closer), middle) for closer in CLOSE_UPS)


def _spread(low: int, high: int, most: int) -> range:
    """Choose at most `most` indices from `low` to below `high`, evenly and around their middle."""
    step = math.ceil((high - low) / most)
    return range(low + (high - low - 1) % step // 2, high, step)


def mask_volume(volume: sitk.Image, outline: Outline) -> sitk.Image:
    """Give an outline as a volume of 0 and 1 on its scan's voxels, one wider than its box."""
    start, stop = (outline.start - 1).clip(0), np.minimum(outline.stop + 1, volume.GetSize())
    return with_geometry(outline.within(start, stop).astype(np.uint8), volume, start)
