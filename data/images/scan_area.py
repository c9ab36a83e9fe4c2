"""Find the scan in an ultrasound screenshot, among the scanner's text, scales and borders."""

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Box, Mask, Pixels, bounding_box

WORKING_SIDE = 256
BLACK = 4
"""The brightest level that counts as an empty screen."""
THINNEST = 11
"""In working pixels. Text, rulers and colour bars are thinner than this, and a scan is not."""
SMALLEST = 0.1
"""As a share of the frame. Anything smaller is an echo in a dark scan of unknown extent."""


def isolate_scan(frame: Pixels, outline: np.ndarray | None = None) -> tuple[np.ndarray, Box]:
    """Return the frame, black outside the scan's outline, and the box to crop it to.

    `outline` is the frame's `scan_outline`, if the caller has it already.
    """
    height, width = frame.shape[:2]
    outline = scan_outline(frame) if outline is None else outline
    inside = cv2.resize(outline, (width, height), interpolation=cv2.INTER_LINEAR) > 127
    box = bounding_box(inside) if outline.mean() >= 255 * SMALLEST else (0, 0, width, height)
    return cv2.copyTo(frame, inside.view(np.uint8)), box


def scan_outline(frame: Pixels) -> np.ndarray:
    """Return a small image that is 255 on the scan, or everywhere if no scan stands out.

    The outline is convex, so that fluid and shadows inside it stay, however dark they are.
    """
    height, width = frame.shape[:2]
    level = frame if frame.ndim == 2 else np.maximum.reduce(cv2.split(frame))
    shrink = min(1.0, WORKING_SIDE / max(height, width))
    size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
    small = cv2.resize(level, size, interpolation=cv2.INTER_NEAREST_EXACT)

    lit = (cv2.medianBlur(small, 3) > BLACK) & ~_panels(small)
    thinnest = max(3, round(THINNEST * max(size) / WORKING_SIDE)) | 1
    solid = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, _square(thinnest))
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(solid)
    areas = stats[1:, cv2.CC_STAT_AREA]
    if count == 1:
        return np.full_like(small, 255)

    # A shadow can cut a scan in two, and a split screen shows two.
    large = np.isin(pieces, 1 + np.flatnonzero(areas >= areas.max() / 4))
    # Take back the tips that the opening cut off.
    scan = cv2.dilate(large.astype(np.uint8), _square(thinnest // 2 | 1)) * lit
    borders, _ = cv2.findContours(scan, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.fillConvexPoly(np.zeros_like(small), cv2.convexHull(np.concatenate(borders)), 255)


def _square(side: int) -> Pixels:
    return np.ones((side, side), np.uint8)


def _panels(level: np.ndarray) -> Mask:
    """Find areas of one colour at the frame's edge: title bars, and grey or white borders."""
    flat = (cv2.morphologyEx(level, cv2.MORPH_GRADIENT, _square(3)) <= 1) & (level > BLACK)
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(flat.astype(np.uint8))
    at_edge = np.zeros(count, bool)
    at_edge[np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])] = True
    at_edge[0] = False
    # Smooth, dark tissue is flat too, but only in specks.
    wide = stats[:, cv2.CC_STAT_AREA] >= level.size / 200
    panels = np.isin(pieces, np.flatnonzero(at_edge & wide))
    return cv2.dilate(panels.astype(np.uint8), _square(3)) > 0
