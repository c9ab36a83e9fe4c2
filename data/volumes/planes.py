"""From a place in a CT scan to the square that a network sees, at a fixed size in millimetres."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.geometry import WIDEST_VIEW, Geometry
from thoraxnet.data.masks.volume_masks import Outline, read_outline
from thoraxnet.data.volumes.hounsfield import WIDEST_CROP
from thoraxnet.data.volumes.positions import misplaced_in_air, require_inside_mask
from thoraxnet.data.volumes.scans import Group, read_scans
from thoraxnet.data.volumes.volume import X, Y, Z, locate, upright

PLANES = {
    "axial": [(Z, 0)],
    "adjacent": [(Z, -1), (Z, 0), (Z, 1)],
    "orthogonal": [(Z, 0), (Y, 0), (X, 0)],
}
"""For each channel: the axis that its plane cuts, and how many slices from the centre."""
GROWN_SHARE = 0.7
"""The share of a square's width that a lesion spans, once the square has grown to hold it."""


def scans_for(rows: Sequence[Row], geometry: Geometry) -> Iterator[Group]:
    """Read the volumes that a network's squares are cut from, each with its rows.

    A window that starts at 0 or above is not one of Hounsfield units, so any values may serve.
    """
    depth = geometry.field_of_view / 2 if geometry.planes == "orthogonal" else 0
    return read_scans(rows, hounsfield=geometry.window[0] < 0, depth=depth)


class Scan:
    """A volume to cut squares from, with its axes turned as DICOM's run however it was stored."""

    def __init__(self, volume: sitk.Image, geometry: Geometry) -> None:
        self.image, self.geometry = upright(volume), geometry
        self.voxels = sitk.GetArrayViewFromImage(self.image)
        self.size, self.spacing = np.array(self.image.GetSize()), np.array(self.image.GetSpacing())

    def places(self, rows: Sequence[Row]) -> Iterator[tuple[np.ndarray, Outline | None] | str]:
        """Yield each row's centre, as a continuous index, with its mask; or what is wrong."""
        in_air = misplaced_in_air(self.image, rows)
        for row in rows:
            try:
                outline = read_outline(row.mask, self.image, row.segment) if row.mask else None
                require_inside_mask(self.image, row.position(), outline)
                centre = self._centre(row.position(), outline)
                yield in_air.get(row.number) or (centre, outline)
            except InputError as error:
                yield str(error)

    def _centre(self, world: tuple[float, ...] | None, outline: Outline | None) -> np.ndarray:
        """Take the position, or else the middle of the mask's box, or else that of a crop."""
        if world is not None:
            return locate(self.image, world, self.geometry.field_of_view / 2)
        if outline is not None and outline.inside.size:
            return outline.middle
        width = (self.size * self.spacing)[:2].max()
        if width > max(WIDEST_CROP, 2 * self.geometry.field_of_view):
            raise InputError(
                f"its scan is {width:.0f} mm wide, and nothing says where the nodule is; give x, y "
                "and z in a cohort, or a mask that is not empty"
            )
        return (self.size - 1) / 2

    def cut(self, centre: np.ndarray, outline: Outline | None, *, with_mask: bool) -> np.ndarray:
        """Cut what a network is given: the square, and on request its mask as one more channel."""
        scan = self.widened_for(outline)
        square = scan.square(centre)
        return np.dstack([square, scan.mask(centre, outline)]) if with_mask else square

    def widened_for(self, outline: Outline | None) -> Scan:
        """Give this scan with a field of view that holds the lesion, if the view may grow."""
        if outline is None or not self.geometry.grow_view:
            return self
        extent = float(((outline.stop - outline.start) * self.spacing)[:2].max())
        width = min(max(self.geometry.field_of_view, extent / GROWN_SHARE), WIDEST_VIEW)
        return Scan(self.image, replace(self.geometry, field_of_view=width))

    def square(self, centre: np.ndarray) -> np.ndarray:
        """Cut (size, size, channels), from 0 to 255 over the window, and 0 outside the scan."""
        low = self.geometry.window[0]
        planes = [self._plane(self.voxels, centre, *p, low) for p in PLANES[self.geometry.planes]]
        return self.geometry.levels(np.dstack(planes))

    def mask(self, centre: np.ndarray, outline: Outline | None) -> np.ndarray:
        """Cut the mask's square on the axial plane."""
        if outline is None or not outline.inside.size:
            return np.zeros((self.geometry.image_size,) * 2, bool)
        inside = np.pad(outline.inside, 1)
        return self._plane(inside, centre - outline.start + 1, Z, 0, 0) > 0.5

    def padded(self, centre: np.ndarray) -> float:
        """Measure the share of what is read that lies outside the scan."""
        half = self.geometry.field_of_view / 2 / self.spacing
        half[Z] = {"axial": 0.01, "adjacent": 1.5}.get(self.geometry.planes, half[Z])
        covered = np.minimum(centre + half, self.size - 0.5) - np.maximum(centre - half, -0.5)
        return round(float(1 - (covered.clip(0) / (2 * half)).prod()), 4)

    def _plane(
        self, voxels: np.ndarray, centre: np.ndarray, axis: int, offset: int, outside: float
    ) -> np.ndarray:
        """Read the nearest stored plane, resampled bilinearly."""
        side, view = self.geometry.image_size, voxels.T
        nearest = math.floor(centre[axis] + 0.5) + offset
        others = [other for other in (X, Y, Z) if other != axis]
        step = self.geometry.field_of_view / side / self.spacing[others]
        first = centre[others] - step * (side - 1) / 2
        left, top = np.maximum(first.astype(int) - 1, 0).tolist()
        right, bottom = np.maximum((first + step * side).astype(int) + 2, 0).tolist()
        part = np.moveaxis(view, axis, 0)[:, left:right, top:bottom]
        if not (part.size and 0 <= nearest < len(part)):
            return np.full((side, side), outside, np.float32)
        part = part[nearest].T.astype(np.float32, "C")
        matrix = np.array([[step[0], 0, first[0] - left], [0, step[1], first[1] - top]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(part, matrix, (side, side), flags=flags, borderValue=[outside])
