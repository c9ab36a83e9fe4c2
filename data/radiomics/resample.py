"""The lesion and its surroundings on PyRadiomics' grid, which starts at the image's corner."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.masks.volume_masks import Outline
from thoraxnet.data.volumes.volume import region, with_geometry

PULL = 2 - math.sqrt(3)
"""The factor by which a voxel's pull on a B-spline falls with each voxel between them."""
REACH = 24
"""In voxels. Beyond this, the pull is lost in rounding."""
MOST_VOXELS = 200_000_000
ROUNDING, CUT_SHORT, HORIZON = 1e-8, 1e-6, 18
"""How far off ITK's B-spline can be: anywhere, and at the start of an axis with more voxels than
the horizon, where it cuts a sum short."""
MIDWAY = 1e-6
"""In voxels: this near the middle between two, ITK's rounding decides which is the nearest."""

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Patch:
    """A lesion with its surroundings, resampled. Each field is in the order z, y, x."""

    values: np.ndarray
    inside: np.ndarray
    spacing: np.ndarray
    nearest: list[np.ndarray]
    """Along each axis, the image's index that is nearest to each of the patch's."""


def patch_around(image: sitk.Image, outline: Outline, settings: dict[str, Any]) -> Patch:
    spacing, size = np.array(image.GetSpacing()), np.array(image.GetSize())
    wanted, pad = settings["resampledPixelSpacing"], settings["padDistance"]
    low, high = outline.start, outline.stop
    # An axis along which the mask is one voxel thick keeps its spacing.
    new = spacing if wanted is None else np.array(wanted, float)
    new = np.where((new == 0) | (high - low == 1), spacing, new)
    if (np.abs(spacing - new) <= 1e-8 + 1e-5 * new).all():
        pad = pad if wanted or settings["preCrop"] else size
        start, stop = np.maximum(low - pad, 0), np.minimum(high + pad, size)
        nearest = [*map(np.arange, start, stop)][::-1]
        return Patch(
            _voxels(image, start, stop), on_patch(outline, nearest), spacing[::-1], nearest
        )

    ratio = spacing / new
    first = np.maximum(np.floor((low - 0.5) * ratio - pad), 0)
    last = np.minimum(np.ceil((high - 0.5) * ratio + pad), np.ceil(size * ratio) - 1)
    counts = (last - first + 1).astype(int).tolist()
    if math.prod(counts) > MOST_VOXELS:
        raise InputError(f"resampled, it is past the limit of {MOST_VOXELS:,} voxels")
    corner = 0.5 * (new - spacing) / spacing + first / ratio
    places = [corner[axis] + np.arange(counts[axis]) / ratio[axis] for axis in range(3)]
    start = np.maximum(corner.astype(int) - REACH, 0)
    stop = np.minimum(np.array([along[-1] for along in places], int) + REACH, size)
    origin = image.TransformContinuousIndexToPhysicalPoint(corner.tolist())
    grid = Grid(counts, origin, new.tolist(), image.GetDirection())

    nearest = [_nearest(image, grid, axis, places[axis]) for axis in (2, 1, 0)]
    inside, covered = on_patch(outline, nearest), np.zeros(counts[::-1], bool)
    covered[tuple(map(slice, map(np.searchsorted, nearest, size[::-1])))] = True
    if grid.direction.count(0) < 6 and any(len(_midway(along)) for along in places):
        # On oblique axes, ITK's rounding differs from line to line.
        zones = grid.resample(_zones(image, outline, stop), "sitkNearestNeighbor")
        inside, covered = zones == 2, zones > 0

    values, interpolator = None, settings["interpolator"]
    if interpolator == "sitkBSpline":
        along = [places[axis] - start[axis] for axis in (2, 1, 0)]
        values = _b_spline(_voxels(image, start, stop), along, covered)
    if values is None:
        source = region(image, start, stop) if interpolator == "sitkBSpline" else image
        values = grid.resample(source, interpolator) * covered
    return Patch(values, inside, new[::-1], nearest)


def on_patch(outline: Outline, nearest: list[np.ndarray]) -> np.ndarray:
    """Put an outline on the patch whose `nearest` this is."""
    inside = np.zeros([side + 2 for side in outline.inside.shape], bool)
    inside[1:-1, 1:-1, 1:-1] = outline.inside
    for axis in (2, 1, 0):
        inside = inside.take(nearest[axis] - (outline.start[2 - axis] - 1), axis, mode="clip")
    return inside


def along_axis(matrix: np.ndarray, values: np.ndarray, axis: int) -> np.ndarray:
    """Multiply each line along an axis of a 3D array by a matrix."""
    depth, height, width = values.shape
    if axis == 0:
        return (matrix @ values.reshape(depth, -1)).reshape(-1, height, width)
    if axis == 1:
        return matrix @ values
    return (values.reshape(-1, width) @ matrix.T).reshape(depth, height, -1)


@dataclass(frozen=True)
class Grid:
    """The patch's geometry, as ITK takes it."""

    size: list[int]
    origin: tuple[float, ...]
    spacing: list[float]
    direction: tuple[float, ...]

    def resample(self, image: sitk.Image, interpolator: str) -> np.ndarray:
        method = getattr(sitk, interpolator)
        geometry = self.origin, self.spacing, self.direction
        moved = sitk.Resample(image, self.size, sitk.Transform(), method, *geometry)
        return sitk.GetArrayFromImage(moved)

    def point(self, axis: int, index: int) -> list[float]:
        """Give the world position of a voxel on one of the grid's three edges."""
        step = self.spacing[axis]
        return [
            at + way * step * index
            for at, way in zip(self.origin, self.direction[axis::3], strict=True)
        ]


def _voxels(image: sitk.Image, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    return sitk.GetArrayViewFromImage(image)[tuple(map(slice, start, stop))[::-1]].copy()


def _midway(places: np.ndarray) -> list[int]:
    return (np.abs(places % 1 - 0.5) < MIDWAY).nonzero()[0].tolist()


def _nearest(image: sitk.Image, grid: Grid, axis: int, places: np.ndarray) -> np.ndarray:
    """Find the voxel that ITK takes for each place along an axis."""

    def by_itk(index: int) -> float:
        return image.TransformPhysicalPointToContinuousIndex(grid.point(axis, index))[axis]

    nearest, count = np.floor(places + 0.5).astype(int), len(places)
    for index in _midway(places):
        if axis == 0:  # it maps only the two ends of a line
            place = by_itk(0) + index / count * (by_itk(count) - by_itk(0))
        else:
            place = by_itk(index)
        nearest[index] = math.floor(place + 0.5)
    return nearest


def _zones(image: sitk.Image, outline: Outline, stop: np.ndarray) -> sitk.Image:
    """Make an image of 1, with 2 in the mask. It keeps the corner, from which ITK counts."""
    zones = np.ones(stop[::-1], np.uint8)
    zones[outline.box] += outline.inside
    return with_geometry(zones, image)


def _b_spline(
    source: np.ndarray, places: list[np.ndarray], covered: np.ndarray
) -> np.ndarray | None:
    """Interpolate by one matrix product for each axis, where ITK takes 64 terms a voxel.

    None if ITK has to decide: it cuts off the fraction, so where a value is a whole number its
    rounding error shows. On two slices ITK's own result is wrong.
    """
    values, error = source.astype(np.float64), np.array(ROUNDING)
    for axis in (2, 1, 0):
        size = source.shape[axis]
        values = along_axis(_splines(places[axis], size) @ _coefficients(size), values, axis)
        if size > HORIZON:
            near_start = CUT_SHORT * PULL ** np.maximum(places[axis] - 1, 0)
            error = error + near_start.reshape(-1, *[1] * (2 - axis))
    values *= covered
    whole = np.rint(values)
    if (ties := (np.abs(values - whole) < error) & covered).any():
        if 2 not in source.shape:
            return None
        values[ties] = whole[ties]
    if source.dtype.kind in "iu":
        limits = np.iinfo(source.dtype)
        values = values.clip(float(limits.min), float(limits.max))
    return values.astype(source.dtype)


@lru_cache(maxsize=64)
def _coefficients(size: int) -> np.ndarray:
    """Return the matrix that turns a line's values into the weights of its splines."""
    return np.linalg.inv(_splines(np.arange(float(size)), size))


@kernel
def _splines(places: np.ndarray, size: int) -> np.ndarray:
    """Return each voxel's cubic B-spline at each place, as (places, size), with mirrored edges."""
    heights, period = np.zeros((len(places), size)), max(1, 2 * size - 2)
    for row, place in enumerate(places):
        for tap in range(math.floor(place) - 1, math.floor(place) + 3):
            gap = abs(place - tap)
            height = ((2 - gap) ** 3 - 4 * max(1 - gap, 0.0) ** 3) / 6
            heights[row, min(tap % period, -tap % period)] += height
    return heights
