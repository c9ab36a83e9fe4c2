"""ITK's Laplacian of Gaussian, computed only in a box.

ITK's recursive filter is linear, so along each axis it is a matrix, of which a box needs few rows.
"""

import math
from functools import lru_cache

import numpy as np

from thoraxnet.data.radiomics.resample import Box, along_axis

POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
SECOND_DERIVATIVE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
"""At a distance d in sigmas, each curve is the real part of these weights times exp(POLES * d).

The numbers are Farnebäck and Westin's (2006), which ITK uses.
"""
REACH = 32
"""In sigmas. Beyond it, the curves are lost in rounding."""
LONGEST_KEPT = 64
"""In voxels. Small lesions need the same few matrices again and again."""


def laplacian(values: np.ndarray, spacing: np.ndarray, sigma: float, box: Box) -> np.ndarray:
    """Filter an array of (z, y, x), which is taken to go on as at its edges."""
    smooth, second, sources = [], [], []
    for size, step, side in zip(values.shape, spacing.tolist(), box, strict=True):
        reach = math.ceil(REACH * sigma / step)
        start, stop = max(side.start - reach, 0), min(side.stop + reach, size)
        make = _kept_matrices if stop - start <= LONGEST_KEPT else _matrices
        matrices = make(sigma, step, stop - start, side.start - start, side.stop - start)
        smooth.append(matrices[0])
        second.append(matrices[1])
        sources.append(slice(start, stop))
    source = values[tuple(sources)].astype(np.float64)
    total: np.ndarray = np.zeros((), np.float32)
    # ITK rounds to single precision after each pass, so the order of the passes shows.
    for axis in (2, 1, 0):
        part = along_axis(second[axis], source, axis).astype(np.float32)
        for other in (2, 1, 0):
            if other != axis:
                part = along_axis(smooth[other], part.astype(np.float64), other).astype(np.float32)
        total = (total + part * (1 / spacing[axis] ** 2)).astype(np.float32)
    return total


def _matrices(sigma: float, step: float, size: int, first: int, stop: int) -> np.ndarray:
    """Return the Gaussian's and the second derivative's matrix, for the rows `first` to `stop`."""
    distances = np.arange(max(size, math.ceil(REACH * sigma / step)) + 1)
    waves = np.exp(np.outer(distances * (step / sigma), POLES))
    gaussian, second = (waves @ GAUSSIAN).real, (waves @ SECOND_DERIVATIVE).real
    gaussian /= 2 * gaussian.sum() - gaussian[0]
    second -= (2 * second.sum() - second[0]) * gaussian  # a constant has no curvature
    curves = np.array([gaussian, second * (sigma**2 / (second @ distances**2))])

    places = distances[:size]
    matrices = curves[:, np.abs(places[first:stop, None] - places)]
    beyond = np.cumsum(curves[:, :0:-1], axis=1)[:, ::-1][:, :size]
    matrices[:, :, 0] += beyond[:, first:stop]
    matrices[:, :, -1] += beyond[:, ::-1][:, first:stop]
    return np.ascontiguousarray(matrices)


_kept_matrices = lru_cache(maxsize=1024)(_matrices)
