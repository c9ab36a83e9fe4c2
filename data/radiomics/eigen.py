"""The one eigenvalue that the maximal correlation coefficient needs.

A nodule has 143 small matrices. LAPACK finds all their eigenvalues, and took a third of its time.
"""

import math

import numpy as np

from thoraxnet.data.radiomics.kernel import kernel

TRIALS, ROUNDS = 16, 10
"""Each round narrows the interval by that many trials, which run side by side: to 1e-12 in all."""


@kernel
def largest_magnitude(matrix: np.ndarray) -> float:
    """Return the largest absolute eigenvalue of a symmetric matrix, which is overwritten.

    Its eigenvalues must lie from -1 to 1.
    """
    diagonal, squares = _tridiagonal(matrix)
    low, width = 0.0, 1.0
    bounds, pivots = np.empty(2 * TRIALS), np.empty(2 * TRIALS)
    below = np.empty(2 * TRIALS, np.int64)
    for _ in range(ROUNDS):
        width /= TRIALS
        for k in range(TRIALS):
            bounds[k], bounds[TRIALS + k] = low + (k + 1) * width, -low - (k + 1) * width
        pivots[:], below[:] = 1, 0
        # Sturm: the matrix less a bound has a negative pivot for each eigenvalue below it.
        for i in range(len(diagonal)):
            for k in range(2 * TRIALS):
                pivot = diagonal[i] - bounds[k] - squares[i] / pivots[k]
                pivots[k] = pivot if abs(pivot) > 1e-100 else -1e-100
                below[k] += pivots[k] < 0
        passed = 0
        for k in range(TRIALS):
            passed += below[k] < len(diagonal) or below[TRIALS + k] > 0
        low += passed * width
    return min(low, 1.0)


@kernel
def _tridiagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reduce by Householder's method to a diagonal, and the square of the entry before each."""
    size = len(matrix)
    diagonal, squares, image = np.empty(size), np.zeros(size), np.empty(size)
    for last in range(size - 1, -1, -1):
        mirror, length = matrix[last], 0.0
        for j in range(last):
            length += mirror[j] * mirror[j]
        diagonal[last], squares[last] = mirror[last], length
        if last < 2 or length < 1e-200:
            continue
        root = math.copysign(math.sqrt(length), mirror[last - 1])
        scale, along = 1 / (length + root * mirror[last - 1]), 0.0
        mirror[last - 1] += root
        image[:] = 0
        for i in range(last):  # row by row, so that the CPU can take several sums at once
            row, factor = matrix[i], mirror[i] * scale
            for j in range(last):
                image[j] += factor * row[j]
        for i in range(last):
            along += image[i] * mirror[i]
        for i in range(last):
            image[i] -= along * scale / 2 * mirror[i]
        for i in range(last):
            row, factor, other = matrix[i], mirror[i], image[i]
            for j in range(last):
                row[j] -= factor * image[j] + other * mirror[j]
    return diagonal, squares
