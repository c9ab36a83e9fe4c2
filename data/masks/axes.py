"""A lesion's long and short axis, as RECIST defines them."""

import math

import cv2
import numpy as np
from numpy.typing import ArrayLike


def slice_axes(inside: np.ndarray, spacing: ArrayLike) -> tuple[float, float]:
    """Measure the longest diameter of a slice's mask, and its width across that diameter.

    Both are taken on the line between the inner and the outer pixels. `spacing` is a pixel's width
    and height.
    """
    padded = np.pad(inside, 1)
    between_rows = np.add(np.argwhere(padded[1:] != padded[:-1]), (0.5, 0))
    between_columns = np.add(np.argwhere(padded[:, 1:] != padded[:, :-1]), (0, 0.5))
    edge = np.vstack([between_rows, between_columns])[:, ::-1] * spacing
    hull = cv2.convexHull(edge.astype(np.float32))[:, 0].astype(float)
    chords = (hull[:, None] - hull).reshape(-1, 2)
    x, y = chords[np.linalg.norm(chords, axis=1).argmax()]
    length = math.hypot(x, y)
    return length, min(length, float(np.ptp(hull @ (-y, x))) / length)


def axial_axes(slices: np.ndarray, spacing: ArrayLike) -> tuple[float, float]:
    """Measure both axes in the slice where the lesion is longest."""
    return max(slice_axes(inside, spacing) for inside in slices if inside.any())
