"""Find the panes of a dual-screen frame from its pixels: equal scans that lie side by side."""

from dataclasses import dataclass

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Box, Pixels, to_grey

WORKING_ROWS, NARROWEST = 96, 16
FLAT = 2
"""In grey levels. A column that varies by no more, over three quarters of it, holds no scan."""
COLOURED = 40
"""A pixel has colour if its red, green and blue differ by more than this."""
LEEWAY = 0.2
"""How far a pane's edge may be from where equal panes would put it, as a share of its width."""
SAME_ANATOMY = 0.3
"""The correlation of two panes' edges above which they show one view."""


@dataclass(frozen=True)
class _Division:
    """A scan's columns divided into panes, with the signs that they really are panes."""

    boxes: list[Box]
    has_gutter: bool
    has_clean_gutter: bool
    has_seam: bool
    same_anatomy: bool
    one_in_colour: bool


def find_panes(frame: Pixels, count: int) -> list[Box]:
    """Divide a frame that is said to have `count` panes. It has none if nothing bears that out.

    The boxes have one size, and a place in the body has the same coordinates in each.
    """
    found = _divide(frame, count)
    if found and (found.has_gutter or found.has_seam or found.same_anatomy or found.one_in_colour):
        return found.boxes
    return []


def shows_two_panes(frame: Pixels) -> bool:
    """Tell whether a frame is clearly a dual screen. A scan's shadow or colour box is none."""
    if not (found := _divide(frame, 2, needs_gutter_or_colour=True)):
        return False
    touching = found.one_in_colour and (found.same_anatomy or found.has_seam)
    return bool(found.has_clean_gutter or touching)


def has_colour(pixels: Pixels) -> np.ndarray:
    """Mark the pixels that are not grey."""
    if pixels.ndim == 2:
        return np.zeros(pixels.shape, bool)
    bands = cv2.split(pixels)
    return np.asarray(np.maximum.reduce(bands) - np.minimum.reduce(bands) > COLOURED)


def _divide(frame: Pixels, count: int, *, needs_gutter_or_colour: bool = False) -> _Division | None:
    height, width = frame.shape[:2]
    rows = np.ascontiguousarray(frame[:: max(1, height // WORKING_ROWS)])
    grey = to_grey(rows).astype(np.float32)
    colour = has_colour(rows).mean(axis=0)
    runs = _runs((_variation(grey, 0.75) > FLAT) | (colour > 0.25))
    # Rulers and colour bars are narrow.
    runs = runs[np.ptp(runs, axis=1) >= np.ptp(runs, axis=1).max(initial=0) / 4]
    if not len(runs) or runs[-1, 1] - runs[0, 0] < count * NARROWEST:
        return None
    start, stop = int(runs[0, 0]), int(runs[-1, 1])

    even = (stop - start) / count
    gaps = [(int(a), int(b)) for a, b in zip(runs[:-1, 1], runs[1:, 0], strict=True)]
    near = [gap for gap in gaps if _distance(start + even, gap) <= LEEWAY * even]
    gutter = min(near, key=lambda gap: _distance(start + even, gap), default=None)
    if needs_gutter_or_colour and not (gutter or colour.any()):  # most frames end here, quickly
        return None
    gap = gutter[1] - gutter[0] if gutter else 0
    expected = round((stop - start + gap) / count)
    matched = _matching_shift(grey, start, expected - gap, expected)
    shift = matched or expected
    cut = round((start + stop) / 2 - (count / 2 - 1) * shift)
    cut = min(max(cut, gutter[0]), gutter[1]) if gutter else cut

    # Each pane loses what one of them would have outside the frame.
    left, right = max(cut - shift, 0), min(cut, width - (count - 1) * shift)
    if right - left < NARROWEST:
        return None
    less, more = sorted((colour[start:cut].mean(), colour[cut : cut + shift].mean()))
    steps = np.median(np.abs(np.diff(grey[_scan_rows(grey[:, start:stop])], axis=1)), axis=0)
    return _Division(
        boxes=[(left + n * shift, 0, right + n * shift, height) for n in range(count)],
        has_gutter=gutter is not None,
        has_clean_gutter=gutter is not None and _is_clean(grey, start, gutter, stop),
        has_seam=steps[cut - 3 : cut + 2].max() > 2 * np.quantile(steps[start:stop], 0.9) + 1,
        same_anatomy=matched is not None,
        one_in_colour=bool(more > 0.05 and less < more / 10),
    )


def _variation(grey: np.ndarray, share: float) -> np.ndarray:
    """Measure how far this share of each column's pixels lies from the column's median."""
    return np.asarray(np.quantile(np.abs(grey - np.median(grey, axis=0)), share, axis=0))


def _runs(marked: np.ndarray) -> np.ndarray:
    """Give the start and the stop of each run of true values."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def _distance(column: float, gap: tuple[int, int]) -> float:
    return max(gap[0] - column, column - gap[1], 0)


def _matching_shift(grey: np.ndarray, start: int, width: int, expected: int) -> int | None:
    """Find how far to the right the first pane's anatomy is repeated, if it is."""
    reach = max(2, round(LEEWAY * width))
    edges = np.tanh(np.diff(cv2.GaussianBlur(grey, (5, 1), 1), axis=1) / 4)
    edges = np.pad(edges, ((0, 0), (0, expected + reach)))
    first = start + expected - reach
    if width < NARROWEST:
        return None
    likeness = cv2.matchTemplate(
        edges[:, first : first + width + 2 * reach],
        edges[:, start : start + width],
        cv2.TM_CCORR_NORMED,
    )[0]
    return expected - reach + int(likeness.argmax()) if likeness.max() > SAME_ANATOMY else None


def _scan_rows(grey: np.ndarray) -> slice:
    """Find the longest run of rows with texture. Lines of text make short ones."""
    runs = _runs((np.diff(grey, axis=1) != 0).mean(axis=1) > 0.1)
    return slice(*runs[np.ptp(runs, axis=1).argmax()]) if len(runs) else slice(None)


def _is_clean(grey: np.ndarray, start: int, gutter: tuple[int, int], stop: int) -> bool:
    """Tell whether a gap parts two equal scans from top to bottom. A shadow spares the skin."""
    narrow, wide = sorted((gutter[0] - start, stop - gutter[1]))
    between = grey[_scan_rows(grey[:, start:stop]), slice(*gutter)]
    fills_frame = narrow >= grey.shape[1] / 5
    return fills_frame and narrow > 0.9 * wide and _variation(between, 0.99).min() <= 4 * FLAT
