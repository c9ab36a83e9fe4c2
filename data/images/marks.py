"""Measure what was drawn over an image: callipers, text, boxes and colour.

Echoes are level streaks with soft ends. A drawn mark is narrow, and has two sharp sides that run
upright or slanting. Each trait counts the pixels of such marks' left sides.
"""

from functools import reduce

import cv2
import numpy as np

LONGEST_SIDE = 1024
"""A larger frame is shrunk first, which also makes its wide marks narrow."""
WIDEST_MARK, WIDEST_DARK_MARK, SHORTEST_LINE = 11, 4, 41
"""In pixels. A longer stroke is the side of a box or a ruler."""
AREA = 9
"""In pixels. What holds a square of this side is tissue, and no mark."""
CONTRAST, SPECK_CONTRAST = 45, 90
"""In grey levels, from one pixel to the next. A dot needs more, since it has no length."""
EMPTY_SCREEN, BLACK_INK, COLOURED, TINTED = 4, 20, 50, 3
"""In grey levels. Colour is the gap between a pixel's brightest and darkest band."""
RUNS = (np.ones((3, 1), np.uint8), np.eye(3, dtype=np.uint8), np.eye(3, dtype=np.uint8)[::-1])
RIM = 0.12
"""The share of each side where scanners put their own scales and logos."""


def mark_traits(frame: np.ndarray) -> dict[str, float]:
    """Count the pixels of each kind of mark, and say whether the frame has colour."""
    shrink = -(-max(frame.shape[:2]) // LONGEST_SIDE)
    if 1 < shrink < min(frame.shape[:2]):
        frame = cv2.resize(frame, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    bands = tuple(cv2.split(frame))
    # White, yellow, green and cyan marks are bright in the green band, and Doppler flow is not.
    return _grey_marks(bands[len(bands) // 2]) | _colours(bands)


def _grey_marks(level: np.ndarray) -> dict[str, float]:
    # The tip of a bright lesion is narrow too, but no brighter than the wide area next to it.
    areas = cv2.dilate(cv2.erode(level, _box(AREA, AREA)), _box(3 * AREA, 3 * AREA))
    sharpness = cv2.min(_sharpness(level, WIDEST_MARK), cv2.subtract(level, areas))
    sides = sharpness > CONTRAST
    lines = cv2.morphologyEx(sides.view(np.uint8), cv2.MORPH_OPEN, _box(SHORTEST_LINE, 1))
    sides &= cv2.dilate(lines, _box(3, 5)) == 0
    strokes, on_scan = _in_runs(sides), areas > EMPTY_SCREEN
    in_middle = np.count_nonzero(_middle(strokes & on_scan))
    ink = (level < BLACK_INK) & (_sharpness(~level, WIDEST_DARK_MARK) > CONTRAST)
    return {
        "marks": float(in_middle),
        "rim_marks": float(np.count_nonzero(strokes & on_scan) - in_middle),
        "dots": float(np.count_nonzero(_middle(sides & (sharpness > SPECK_CONTRAST)))),
        "dark_marks": float(np.count_nonzero(_middle(_in_runs(ink)))),
        "lines": float(np.count_nonzero(lines)),
        "text": float(np.count_nonzero(strokes & ~on_scan)),
    }


def _colours(bands: tuple[np.ndarray, ...]) -> dict[str, float]:
    """Say whether there are areas of colour. How much there is may be a sign of the lesion."""
    traits = {"coloured_marks": 0.0, "colour": 0.0, "tint": 0.0}
    if len(bands) == 1:
        return traits
    red, green, blue = bands
    chroma = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    traits["tint"] = float(np.mean(chroma[::4, ::4] > TINTED) > 0.25)
    coloured = (chroma > COLOURED).view(np.uint8)
    if coloured.any():
        areas = cv2.erode(coloured, _box(5, 5))
        near_areas = cv2.dilate(areas, _box(15, 15))
        traits["colour"] = float(_middle(areas).any())
        traits["coloured_marks"] = float(np.count_nonzero(coloured > near_areas))
    return traits


def _sharpness(level: np.ndarray, widest: int) -> np.ndarray:
    """Return the lesser of each pixel's rise from its left, and the steepest fall soon after it."""
    wider = cv2.copyMakeBorder(level, 0, 0, 1, 1, cv2.BORDER_REPLICATE)
    rise, fall = cv2.subtract(level, wider[:, :-2]), cv2.subtract(level, wider[:, 2:])
    return cv2.min(rise, cv2.dilate(fall, _box(1, widest), anchor=(0, 0)))


def _in_runs(sides: np.ndarray) -> np.ndarray:
    """Keep the pixels that lie in an upright or slanting row of three."""
    return np.asarray(reduce(cv2.max, [cv2.erode(sides.view(np.uint8), run) for run in RUNS]), bool)


def _middle(pixels: np.ndarray) -> np.ndarray:
    top, left = (int(RIM * side) for side in pixels.shape)
    return pixels[top : len(pixels) - top, left : pixels.shape[1] - left]


def _box(height: int, width: int) -> np.ndarray:
    return np.ones((height, width), np.uint8)
