"""From a position in a CT scan to a 3D mask, with a segmenter of 2D squares. No torch.

First the view grows and moves until it holds the lesion. Then the segmenter outlines the axial,
coronal and sagittal planes, and they vote. The last two show where the lesion ends above and
below, and that what is round in one slice is a vessel.
"""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.images.outlining import Outliner
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.volumes.views import (
    FULLEST,
    GROWTH,
    View,
    X,
    Y,
    Z,
    stacked,
    unstacked,
    width_for,
)
from thoraxnet.data.volumes.volume import region

LARGEST = 150.0
"""In millimetres: the view grows no further than a lesion of this size needs."""
MOST_MOVES = 12
SETTLED = 0.08
"""As a share of its width: a view that moves less than this has found its lesion's middle."""
MARGIN = 0.1
"""As a share of the view's width: how far around the lesion's first box the planes vote."""
REACH = 3.0
"""In millimetres: how far beside its lesion a position may lie."""
AXIAL_VOTE = 0.5
"""Readers draw on axial slices, and the segmenter learned on them. The others share the rest."""
FAINTEST = 0.05
"""No lower probability counts as inside. With none above it, the mask is one voxel."""
AT_ONCE = 32


@dataclass(frozen=True)
class OutlinedLesion:
    outline: Outline
    """Never empty."""
    probability: np.ndarray
    """(z, y, x), in a box around the outline."""
    start: np.ndarray
    """The scan's index (x, y, z) of that box's first voxel."""


@dataclass(frozen=True)
class ScanOutliner:
    """Outlines lesions in one upright scan, with a segmenter and the geometry of its training."""

    volume: sitk.Image
    geometry: Geometry
    segmenter: Outliner

    def at(self, position: np.ndarray, diameter: float = 0) -> OutlinedLesion:
        """Outline the lesion at a continuous index. A rough `diameter` in mm saves some steps."""
        position = np.clip(position, 0, self._size - 1)
        view, low, high = self._find(position, diameter)
        margin = np.maximum(MARGIN * view.width / self._spacing, 1)
        start = np.floor(low - margin).clip(0, self._size - 1).astype(int)
        stop = np.ceil(high + margin + 1).clip(start + 1, self._size).astype(int)
        probability = self._vote(view, start, stop)
        found = outline_of(_part_at(probability, (position - start)[::-1], self._spacing[::-1]))
        return OutlinedLesion(Outline(found.inside, found.start + start), probability, start)

    @property
    def _size(self) -> np.ndarray:
        return np.array(self.volume.GetSize())

    @property
    def _spacing(self) -> np.ndarray:
        return np.array(self.volume.GetSpacing())

    def _find(self, position: np.ndarray, diameter: float) -> tuple[View, np.ndarray, np.ndarray]:
        """Find the view that holds the lesion, and the corners of the lesion's box as indices."""
        view = View(position, width_for(min(diameter, LARGEST) / GROWTH, self.geometry))
        for _ in range(MOST_MOVES):
            low, high = self._box(view)
            middle, extents = (low + high) / 2, (high - low) * self._spacing
            moved = np.abs((middle - view.centre) * self._spacing).max()
            if extents.max() > FULLEST * view.width and FULLEST * view.width < LARGEST:
                view = View(middle, view.width * GROWTH)
            elif moved > max(SETTLED * view.width, self._spacing[Z] / 2):
                view = View(middle, view.width)
            else:
                break
        return View(middle, view.width), np.minimum(low, position), np.maximum(high, position)

    def _box(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the lesion's box from the three planes through the view's centre."""
        side = self.geometry.image_size
        pixel = view.width / side
        planes = [self._planes(view, axis, view.nearest(self.volume, axis)) for axis in (X, Y, Z)]
        maps = self._segment(np.concatenate([*map(stacked, planes, (X, Y, Z))]))
        ends = np.full((3, 3, 2), np.nan)
        for axis, found in zip((X, Y, Z), maps, strict=True):
            inside = _part_at(found, np.full(2, (side - 1) / 2), np.full(2, pixel))
            across = [other for other in (Z, Y, X) if other != axis]
            for other, places in zip(across, inside.nonzero(), strict=True):
                ends[axis, other] = places.min(), places.max() + 1
        ends[:Z, :Z] = np.nan  # the axial plane alone gives x and y
        offsets = (np.nanmean(ends, axis=0) - side / 2).T * pixel / self._spacing
        low, high = (view.centre + offsets).clip(-0.5, self._size - 0.5)
        return low, high

    def _vote(self, view: View, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Give each voxel of a box its mean probability in the three directions."""
        box, pixel = region(self.volume, start, stop), view.width / self.geometry.image_size
        votes = {Z: 1.0}
        if self._size[Z] * self._spacing[Z] >= THIN * view.width:
            votes = {Z: AXIAL_VOTE, Y: (1 - AXIAL_VOTE) / 2, X: (1 - AXIAL_VOTE) / 2}
        probability = np.zeros((stop - start)[::-1], np.float32)
        for axis, vote in votes.items():
            step = max(1, math.floor(pixel / self._spacing[axis] + 0.5))
            planes = self._planes(view, axis, range(start[axis], stop[axis], step))
            maps = unstacked(self._segment(stacked(planes, axis)), axis, planes)
            probability += vote * sitk.GetArrayFromImage(sitk.Resample(maps, box))
        return probability

    def _planes(self, view: View, axis: int, indices: range) -> sitk.Image:
        geometry = self.geometry
        return view.planes(self.volume, axis, indices, geometry.image_size, geometry.window[0])

    def _segment(self, planes: np.ndarray) -> np.ndarray:
        squares = np.repeat(self.geometry.levels(planes)[..., None], 3, axis=-1)
        batches = np.split(squares, range(AT_ONCE, len(squares), AT_ONCE))
        return np.concatenate([*map(self.segmenter, batches)])


THIN = 0.0


def _part_at(probability: np.ndarray, place: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Give the connected part of a map at a place, or the nearest within reach. It is never empty.

    The map is cut at 0.5, or at half its peak around the place if it is lower there.
    """
    place = np.clip(place, 0, np.subtract(probability.shape, 1))
    reach = np.ceil(REACH / spacing)
    first = (place.round() - reach).clip(0).astype(int)
    near = tuple(map(slice, first, (place.round() + reach + 1).astype(int)))
    distances = np.linalg.norm(
        (np.stack(np.indices(probability[near].shape), axis=-1) + first - place) * spacing, axis=-1
    )
    within = distances <= max(REACH, distances.min())
    peak = probability[near][within].max()
    inside = probability >= (0.5 if peak >= 0.5 else max(peak / 2, FAINTEST))
    nearest = np.where(inside[near] & within, distances, distances + 1e6).argmin()
    seed = tuple(first + np.unravel_index(nearest, distances.shape))
    inside[seed] = True
    parts = sitk.GetArrayFromImage(
        sitk.ConnectedComponent(sitk.GetImageFromArray(inside.astype(np.uint8)))
    )
    return parts == parts[seed]
