"""From a position in a CT scan to a 3D mask, with a segmenter of 2D squares. No torch.

First a view moves, grows or shrinks until it holds the lesion. Then the segmenter outlines the
axial, coronal and sagittal planes, and they vote. The last two show where the lesion ends above
and below, and that what is round in one slice is a vessel.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.images.outlining import Outliner
from thoraxnet.data.masks.volume_masks import Outline, box_around, outline_of
from thoraxnet.data.volumes.positions import NEAR, distance_to_box
from thoraxnet.data.volumes.views import GROWTH, View, stacked, unstacked, width_for
from thoraxnet.data.volumes.volume import X, Y, Z, region

WIDEST = 200.0
"""In millimetres: a view that is wider grows no further."""
WIDER_STARTS = (2, 4)
"""A narrow view takes a mass's lobe for a nodule, so the search also starts this much wider."""
LARGER, SHARED = 1.4, 0.2
"""What a wider start finds must be this much longer than the first find, and hold this of it."""
AGREED, DISPUTED = 0.6, 0.3
"""The agreement that a wider find must have, and that below which the first counts for nothing."""
MOST_MOVES = 10
SETTLED = 0.08
"""As a share of its width: a view that moves less than this has found its lesion's middle."""
MARGIN = 0.1
"""As a share of the view's width: how far around the lesion's first box the planes vote."""
REACH = 3.0
"""In millimetres: how far beside its lesion a position may lie."""
VOTES = {Z: 0.5, Y: 0.25, X: 0.25}
"""Readers draw on axial slices, so those count most. Alone they are still no majority."""
FAINTEST = 0.05
"""No lower probability counts as inside. With none above it, the mask is a speck."""
AT_ONCE = 32


@dataclass(frozen=True)
class OutlinedLesion:
    """The mask that a segmenter gives a position, and how sure it is."""

    outline: Outline
    """Never empty."""
    probability: np.ndarray
    """(z, y, x), in a box around the outline."""
    start: np.ndarray
    """The scan's index (x, y, z) of that box's first voxel."""
    agreement: float
    """The mean Dice between the three directions' masks."""

    @property
    def is_speck(self) -> bool:
        """Whether no lesion was found, so that the outline only marks the position."""
        inside = self.outline.within(self.start, self.start + self.probability.shape[::-1])
        return not (self.probability[inside] > FAINTEST).any()


class ScanOutliner:
    """Outlines lesions in one upright scan, with a segmenter and the geometry of its training."""

    def __init__(self, volume: sitk.Image, geometry: Geometry, segmenter: Outliner) -> None:
        self.volume, self.geometry, self.segmenter = volume, geometry, segmenter
        self.size, self.spacing = np.array(volume.GetSize()), np.array(volume.GetSpacing())

    def at(self, position: np.ndarray) -> OutlinedLesion:
        """Outline the lesion at a continuous index."""
        position, narrowest = np.clip(position, 0, self.size - 1), self.geometry.field_of_view
        view, extents = self._find(View(position, narrowest))
        found = self._outline(view, extents, position)
        if view.width > WIDEST and found.agreement < DISPUTED:  # no edge, as in the heart
            found = self._speck(position)
        for factor in WIDER_STARTS:
            view, extents = self._find(View(position, factor * narrowest))
            length = ((found.outline.stop - found.outline.start) * self.spacing).max()
            beside = (np.abs(position - view.centre) * self.spacing - extents / 2).max()
            if extents.max() > LARGER * length and beside < view.width * MARGIN:
                larger = self._outline(view, extents, position)
                if _replaces(larger, found):
                    found = larger
        return found

    def _speck(self, position: np.ndarray) -> OutlinedLesion:
        """Mark the pixels around a position where no lesion was found."""
        nearest = position.round().astype(int)
        start, stop = (
            (nearest - (1, 1, 0)).clip(0),
            np.minimum(np.add(nearest, (2, 2, 1)), self.size),
        )
        inside = np.ones((stop - start)[::-1], bool)
        return OutlinedLesion(Outline(inside, start), np.zeros(inside.shape, np.float32), start, 0)

    def _find(self, view: View) -> tuple[View, np.ndarray]:
        """Move and resize a view until it suits its lesion. Give that one's extents in mm too."""
        has_grown = False
        for _ in range(MOST_MOVES):
            middle, extents = self._box(view)
            moved = np.abs((middle - view.centre) * self.spacing).max()
            steps = round(math.log(width_for(extents.max(), self.geometry) / view.width, GROWTH))
            if steps > 0 and view.width < WIDEST:
                view, has_grown = View(middle, view.width * GROWTH), True
            elif moved > max(SETTLED * view.width, self.spacing[Z] / 2):
                view = View(middle, view.width)
            elif steps < 0 and not has_grown:
                view = View(middle, view.width * GROWTH**steps)
            else:
                break
        return View(middle, view.width), extents

    def _box(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Estimate the middle and the extents of the lesion's box from three central planes."""
        side = self.geometry.image_size
        pixel = view.width / side
        planes = [self._planes(view, axis, view.nearest(self.volume, axis)) for axis in (X, Y, Z)]
        maps = self._segment(np.concatenate([*map(stacked, planes, (X, Y, Z))]))
        ends, trust = np.zeros((3, 3, 2)), np.zeros((3, 3, 1))
        for axis, found in zip((X, Y, Z), maps, strict=True):
            inside = _part_at(found, np.full(2, (side - 1) / 2), np.full(2, pixel))
            across = [other for other in (Z, Y, X) if other != axis]
            for other, places in zip(across, inside.nonzero(), strict=True):
                ends[axis, other] = places.min(), places.max() + 1
            # A plane that only grazes the lesion has next to no say.
            trust[axis, across] = 1 if found[inside].max() >= 0.5 else 1e-6
        trust[:Z, :Z] *= 1e-3  # the axial plane gives x and y, if it shows the lesion
        offsets = ((ends * trust).sum(axis=0) / trust.sum(axis=0) - side / 2).T * pixel
        low, high = (view.centre + offsets / self.spacing).clip(-0.5, self.size - 0.5)
        return (low + high) / 2, (high - low) * self.spacing

    def _outline(self, view: View, extents: np.ndarray, position: np.ndarray) -> OutlinedLesion:
        """Let the planes vote in and around the lesion's box, and keep the part that is it."""
        half = (extents / 2 + np.maximum(MARGIN * view.width, self.spacing)) / self.spacing
        start = np.floor(np.minimum(view.centre - half, position - 1)).clip(0).astype(int)
        stop = (
            np.ceil(np.maximum(view.centre + half, position + 1) + 1).clip(1, self.size).astype(int)
        )
        votes = VOTES if self.size[Z] > 1 else {Z: 1.0}
        maps = [self._map(view, axis, start, stop) for axis in votes]
        probability = np.tensordot(np.array([*votes.values()], np.float32), maps, 1)
        for seed in (view.centre, position):  # the view may have slid to a neighbour
            inside = _part_at(probability, (seed - start)[::-1], self.spacing[::-1])
            outline = outline_of(_with_area(inside), start)
            if inside.sum() > 1 and distance_to_box(self.volume, position, outline) < NEAR:
                break
        pairs = [*combinations((each > 0.5 for each in maps), 2)]
        dice = [2 * (a & b).sum() / max(1, int(a.sum() + b.sum())) for a, b in pairs]
        return OutlinedLesion(outline, probability, start, float(np.mean(dice)) if dice else 0.0)

    def _map(self, view: View, axis: int, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Give each voxel of a box its probability in the planes across one axis."""
        step = max(1, round(view.width / self.geometry.image_size / self.spacing[axis]))
        planes = self._planes(view, axis, range(start[axis], stop[axis], step))
        maps = unstacked(self._segment(stacked(planes, axis)), axis, planes)
        return sitk.GetArrayFromImage(sitk.Resample(maps, region(self.volume, start, stop)))

    def _planes(self, view: View, axis: int, indices: range) -> sitk.Image:
        geometry = self.geometry
        return view.planes(self.volume, axis, indices, geometry.image_size, geometry.window[0])

    def _segment(self, planes: np.ndarray) -> np.ndarray:
        squares = np.repeat(self.geometry.levels(planes)[..., None], 3, axis=-1)
        batches = np.split(squares, range(AT_ONCE, len(squares), AT_ONCE))
        return np.concatenate([*map(self.segmenter, batches)])


def _replaces(larger: OutlinedLesion, smaller: OutlinedLesion) -> bool:
    """Tell whether the smaller is a lobe or a fringe of the larger, and no lesion beside it."""
    first, second = larger.outline, smaller.outline
    box = box_around([first, second])
    shared = (first.within(*box) & second.within(*box)).sum() / second.inside.sum()
    return larger.agreement >= AGREED and (shared >= SHARED or smaller.agreement < DISPUTED)


def _with_area(inside: np.ndarray) -> np.ndarray:
    """Widen a mask that is a point or a line by one pixel, since that has no radiomic features."""
    if min(outline_of(inside).inside.shape[1:]) > 1:
        return inside
    return np.stack([cv2.dilate(plane, np.ones((3, 3))) for plane in inside.astype(np.uint8)])


def _part_at(probability: np.ndarray, place: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Give the connected part of a map at a place, or the nearest within reach. It is never empty.

    The map is cut at 0.5, or at half its peak around the place if it is lower there.
    """
    place = np.clip(place, 0, np.subtract(probability.shape, 1))
    reach = np.ceil(REACH / spacing)
    first = (place.round() - reach).clip(0).astype(int)
    near = tuple(map(slice, first, (place.round() + reach + 1).astype(int)))
    offsets = np.moveaxis(np.indices(probability[near].shape), 0, -1) + first - place
    distances = np.linalg.norm(offsets * spacing, axis=-1)
    within = distances <= max(REACH, distances.min())
    peak = probability[near][within].max()
    inside = probability > (0.5 if peak > 0.5 else max(peak / 2, FAINTEST))
    nearest = np.where(inside[near] & within, distances, distances + 1e6).argmin()
    seed = tuple(first + np.unravel_index(nearest, distances.shape))
    inside[seed] = True
    parts = sitk.ConnectedComponent(sitk.GetImageFromArray(inside.astype(np.uint8)))
    numbers = sitk.GetArrayViewFromImage(parts)
    return numbers == numbers[seed]
