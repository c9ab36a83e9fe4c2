"""The one eigenvalue that the maximal correlation coefficient needs, by Lanczos' method.

A nodule has 143 small, sparse matrices. Those of one image go side by side, one to a lane.

Haralick's Q is the square of P, which is the co-occurrence matrix with each row divided by its sum.
P is symmetric where each grey level is weighted by its share, and its largest eigenvalue, 1,
belongs to the constant vector. The coefficient is the root of Q's largest among the other vectors.
"""

import math

import numpy as np

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import (
    WIDTH,
    Lanes,
    any_lane,
    filled,
    load,
    square_root,
    store,
    where,
)

HALVINGS = 40
SETTLED = 1e-11
"""The search ends once a round of steps adds less than this in every lane."""
STEPS_A_ROUND = 4
EXHAUSTED = 1e-24
"""The squared length below which a new vector is only rounding error."""

Triangle = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The filled cells of a lower triangle: where each row ends, their columns, and their counts."""


@kernel
def maximal_correlation(triangle: Triangle, margin: np.ndarray, pairs: Lanes) -> Lanes:
    """Compute the coefficient of the matrix that is `triangle` plus its transpose."""
    size = len(margin)
    vector, previous = np.zeros((size, WIDTH)), np.zeros((size, WIDTH))
    half, following = np.zeros((size, WIDTH)), np.zeros((size, WIDTH))
    shares, inverses = np.zeros((size, WIDTH)), np.zeros((size, WIDTH))
    for i in range(size):
        row = load(margin, i)
        store(shares, i, where(row, row / pairs, 0.0))
        store(inverses, i, where(row, 1 / row, 0.0))
        # The answer is often near a ramp. The sines give every other vector a share, since no
        # sum of them with whole-number weights is 0.
        store(vector, i, 4 * i / size + math.sin((i + 1) ** 2) / 2)
    _normalise(vector, shares)

    most = (size + 2) * STEPS_A_ROUND
    diagonal, squares = np.empty((most, WIDTH)), np.empty((most, WIDTH))
    found = length = filled(0.0)
    for step in range(most):
        _multiply(triangle, inverses, vector, half)
        _multiply(triangle, inverses, half, following)
        along = filled(0.0)
        for i in range(size):
            along += load(shares, i) * load(half, i) * load(half, i)
        for i in range(size):
            known = along * load(vector, i) + length * load(previous, i)
            store(previous, i, load(following, i) - known)
        store(diagonal, step, along)
        store(squares, step, length * length)
        vector, previous = previous, vector
        length = _normalise(vector, shares)
        if (step + 1) % STEPS_A_ROUND == 0:
            if not any_lane(_exceeds(diagonal, squares, step + 1, found + SETTLED)):
                break
            found, width = filled(0.0), 1.0
            for _ in range(HALVINGS):
                width /= 2
                found += width * _exceeds(diagonal, squares, step + 1, found + width)
    return found


@kernel
def _multiply(
    triangle: Triangle, inverses: np.ndarray, vector: np.ndarray, product: np.ndarray
) -> None:
    """Multiply a vector by P."""
    ends, columns, counts = triangle
    start = np.uint32(0)
    for i in range(len(ends)):
        own, total = load(vector, i), filled(0.0)
        store(product, i, 0.0)
        for cell in range(start, ends[i]):
            count, j = load(counts, cell), columns[np.uint32(cell)]
            total += count * load(vector, j)
            store(product, j, load(product, j) + count * own)
        store(product, i, load(product, i) + total)
        start = ends[i]
    for i in range(len(ends)):
        store(product, i, load(product, i) * load(inverses, i))


@kernel
def _normalise(vector: np.ndarray, shares: np.ndarray) -> Lanes:
    """Give a vector a weighted mean of 0 and a length of 1. Return the length that it had."""
    mean = squared = filled(0.0)
    for i in range(len(vector)):
        mean += load(shares, i) * load(vector, i)
    for i in range(len(vector)):
        off = load(vector, i) - mean
        squared += load(shares, i) * off * off
    length = where(squared > EXHAUSTED, square_root(squared), 0.0)
    scale = where(length, 1 / length, 0.0)
    for i in range(len(vector)):
        store(vector, i, where(load(shares, i), (load(vector, i) - mean) * scale, 0.0))
    return length


@kernel
def _exceeds(diagonal: np.ndarray, squares: np.ndarray, size: int, root: Lanes) -> Lanes:
    """Tell whether a tridiagonal matrix has an eigenvalue above the square of `root`.

    By Sturm's theorem, it does if that bound less the matrix has a negative pivot.
    """
    bound, pivot, least = root * root, filled(1.0), filled(1.0)
    for i in range(size):
        pivot = bound - load(diagonal, i) - load(squares, i) / pivot
        least = where(pivot < least, pivot, least)
    return least < 0.0
