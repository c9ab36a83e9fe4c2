"""Frames, masks and boxes as arrays."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from thoraxnet.data.errors import InputError

MAX_PIXELS = 50_000_000
MAX_VOXELS = 1_500_000_000

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels. Right and bottom lie just outside."""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width}×{height} is past the limit of {MAX_PIXELS:,} pixels")


def spread(count: int, limit: int) -> list[int]:
    """Pick the middle frame of each of up to `limit` equal parts of a clip."""
    parts = min(count, limit)
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]


def to_uint8(values: np.ndarray, white: int) -> Pixels:
    if values.dtype == np.uint8 and white == 255:
        return values
    return np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)


def to_grey(frame: Pixels) -> np.ndarray:
    import cv2  # it is slow to import, and reading a table needs this module

    return frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)


def digest_of(content: bytes | np.ndarray) -> bytes:
    return hashlib.sha256(bytes(content)).hexdigest()[:32].encode()


def shared_area(box: Box, other: Box) -> int:
    """Count the pixels that lie in both boxes."""
    sides = np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])
    return int(sides.clip(0).prod())


def bounding_box(mask: Mask, margin: float = 0) -> Box:
    """Find the box around a mask, grown on each side by `margin` times its own extent."""

    def span(axis: int) -> tuple[int, int]:
        first, last = np.flatnonzero(mask.any(axis=1 - axis))[[0, -1]].tolist()
        extra = round(margin * (last + 1 - first))
        return max(0, first - extra), min(mask.shape[axis], last + 1 + extra)

    (left, right), (top, bottom) = span(1), span(0)
    return left, top, right, bottom
