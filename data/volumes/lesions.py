"""What a row says of where its lesion lies, before its scan is read."""

from functools import cached_property

import numpy as np

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.masks.grids import box_corners
from thoraxnet.data.masks.volume_masks import MaskReference, mask_reference
from thoraxnet.data.storage.files import volume_suffix
from thoraxnet.data.volumes.volume import SLACK, read_affine

RADIUS = 10
"""In millimetres: how far a lesion with no mask is taken to reach from its centre."""
SAME_STEP = 2e-3
"""As a share of a voxel: how much a mask's voxel may differ in size and direction from a scan's."""


class Lesion:
    """A row's lesion. Its mask is read only when something is asked of it."""

    def __init__(self, row: Row) -> None:
        self.row = row

    @cached_property
    def reference(self) -> MaskReference:
        if self.row.mask is None:
            return MaskReference(np.empty((0, 3)))
        return mask_reference(self.row.mask, self.row.segment)

    @cached_property
    def points(self) -> np.ndarray:
        """Give world points whose box holds the lesion, or none if the row gives it no place."""
        world = self.row.position()
        if len(self.reference.points) or world is None:
            return self.reference.points
        return cube_around(np.array(world))

    @cached_property
    def centre(self) -> np.ndarray | None:
        return (self.points.min(axis=0) + self.points.max(axis=0)) / 2 if len(self.points) else None

    def is_drawn_on(self, affine: np.ndarray) -> bool:
        """Tell whether the mask's voxels are those of a 3×4 affine's grid, in any order of axes."""
        if self.mask_affine is None:
            return False
        shifted = self.mask_affine - affine * (0, 0, 0, 1)
        relative = np.linalg.solve(affine[:, :3], shifted)
        off_grid = np.abs(relative - relative.round()) > (SAME_STEP, SAME_STEP, SAME_STEP, SLACK)
        return bool(not off_grid.any() and np.abs(relative[:, :3].round()).sum() == 3)

    def has_affine(self, affine: np.ndarray) -> bool:
        """Tell whether the mask also starts where that grid does, and has its order of axes."""
        return self.mask_affine is not None and np.allclose(self.mask_affine, affine, atol=0.01)

    @cached_property
    def mask_affine(self) -> np.ndarray | None:
        """Give the 3×4 matrix of the mask's grid, unless it is not a volume's file."""
        mask = self.row.mask
        return read_affine(mask, "mask") if mask and volume_suffix(mask) else None


def cube_around(world: np.ndarray) -> np.ndarray:
    """Give the corners of the box that a lesion with no mask is taken to fill."""
    return box_corners(world - RADIUS, world + RADIUS)
