"""Winograd's transforms of a map's tiles, for a filter of 3×3 (Lavin and Gray, 2016).

A convolution is a product of polynomials. So it can be found from their values at a few points,
with one multiplication for each point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from torch import Tensor

from thoraxnet.common.training.fast.kernels import Shape, in_lanes, shape_of, zeros
from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH, add_to, load, store, times

POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2)
"""These keep the rounding errors small. Infinity is one more."""
STEPS = range(2, len(POINTS))
"""How many pixels across a tile of the output may have."""

type Kernel = Callable[[np.ndarray, np.ndarray, Shape], None]


@dataclass(frozen=True)
class Transform:
    """Goes between maps (images, rows, columns, channels) and cells (points, tiles, channels)."""

    spreading: Kernel
    gathering: Kernel

    def spread(self, maps: Tensor, cells: Tensor) -> None:
        """Write each tile's transform into `cells`."""
        self.spreading(in_lanes(maps), in_lanes(cells), shape_of(maps))

    def gather(self, cells: Tensor, maps: Tensor) -> None:
        """Add to `maps` the transpose of `spread`."""
        self.gathering(in_lanes(maps), in_lanes(cells), shape_of(maps))


@cache
def transforms(step: int) -> tuple[Transform, Transform, Transform]:
    """Give the transforms of the input, the filter and the output, for tiles `step` apart."""
    points = np.array(POINTS[: step + 1])

    def values(terms: int) -> np.ndarray:
        """The matrix that turns a polynomial's coefficients into its values at the points."""
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    of_input = np.linalg.inv(values(step + 2)).T.round(12)
    scales = np.array([[row[row != 0][-1]] for row in of_input])  # moved over, they leave more ones
    return (
        _transform(of_input / scales, step, border=1),
        _transform(values(3) * scales, 3, border=0),
        _transform(values(step), step, border=0),
    )


def _transform(values: np.ndarray, step: int, border: int) -> Transform:
    """Make the kernels for `matrix @ tile @ matrix.T`, with the matrix compiled in."""
    points, side = values.shape
    matrix, transposed = (tuple(map(tuple, own.tolist())) for own in (values, values.T))

    @kernel
    def spreading(maps: np.ndarray, cells: np.ndarray, shape: Shape) -> None:
        images, height, width, blocks = shape
        column = np.empty((side, WIDTH), np.float32)
        half = np.empty((points * side, WIDTH), np.float32)
        cell, plane = 0, len(cells) // points**2
        for image in range(images):
            for top in range(-border, height - border, step):
                for left in range(-border, width - border, step):
                    corner = ((image * height + top) * width + left) * blocks
                    for first in range(corner, corner + blocks):
                        for j in range(side):
                            for i in range(side):
                                inside = 0 <= top + i < height and 0 <= left + j < width
                                place = first + (i * width + j) * blocks
                                store(column, i, load(maps, place) if inside else zeros())
                            found = times(matrix, column, 0, 1)
                            for i in range(points):
                                store(half, i * side + j, found[i])
                        for i in range(points):
                            found = times(matrix, half, i * side, 1)
                            for j in range(points):
                                store(cells, (i * points + j) * plane + cell, found[j])
                        cell += 1

    @kernel
    def gathering(maps: np.ndarray, cells: np.ndarray, shape: Shape) -> None:
        images, height, width, blocks = shape
        half = np.empty((side * points, WIDTH), np.float32)
        cell, plane = 0, len(cells) // points**2
        for image in range(images):
            for top in range(-border, height - border, step):
                for left in range(-border, width - border, step):
                    corner = ((image * height + top) * width + left) * blocks
                    for first in range(corner, corner + blocks):
                        for j in range(points):
                            found = times(transposed, cells, j * plane + cell, points * plane)
                            for i in range(side):
                                store(half, i * points + j, found[i])
                        for i in range(max(0, -top), min(side, height - top)):
                            found = times(transposed, half, i * points, 1)
                            for j in range(side):
                                if 0 <= left + j < width:
                                    add_to(maps, first + (i * width + j) * blocks, found[j])
                        cell += 1

    return Transform(spreading, gathering)
