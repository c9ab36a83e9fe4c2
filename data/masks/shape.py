"""The shape of an outline in a plane, whatever its size and position."""

import math

import cv2
import numpy as np

from thoraxnet.data.images.pixels import Mask, bounding_box

SHAPE = ("solidity", "circularity", "roundness", "height_to_width")
SIDE = 128
"""Outlines are measured at this length, so that their pixels do not tell their size."""


def is_rectangle(mask: Mask | None) -> bool:
    """Tell whether a mask fills the box around it, and so is a box that was saved as a mask."""
    if mask is None or not mask.any():
        return False
    left, top, right, bottom = bounding_box(mask)
    return bool(mask[top:bottom, left:right].mean() > 0.99)


def shape_of(mask: Mask | None) -> np.ndarray:
    """Give the measures of `SHAPE` for a mask's largest piece, or NaN if there is none.

    Solidity is the share of its convex hull that it fills. Circularity is 4π × area / perimeter².
    Roundness is its short axis over its long one. Height to width is a logarithm.
    """
    if mask is None or not mask.any():
        return np.full(len(SHAPE), np.nan, np.float32)
    left, top, right, bottom = bounding_box(mask)
    part = np.pad(mask[top:bottom, left:right], 1).astype(np.float32)
    zoom = SIDE / max(part.shape)
    size = [max(3, round(zoom * side)) for side in part.shape[::-1]]
    scaled = cv2.resize(part, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    inside = (scaled >= scaled.max() / 2).view(np.uint8)
    pieces, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = max(pieces, key=cv2.contourArea)
    moments = cv2.moments(outline)
    if not (area := moments["m00"]):  # a line
        return shape_of(None)
    across, skew, down = moments["mu20"], moments["mu11"], moments["mu02"]
    short, long = np.linalg.eigvalsh([[across, skew], [skew, down]])
    # Following each pixel's corner would make a circle's perimeter 5% too long.
    perimeter = cv2.arcLength(cv2.approxPolyDP(outline, 1, closed=True), closed=True)
    measures = (
        area / cv2.contourArea(cv2.convexHull(outline)),
        4 * math.pi * area / perimeter**2,
        math.sqrt(short / long),
        math.log(down / across) / 2,
    )
    return np.array(measures, np.float32)
