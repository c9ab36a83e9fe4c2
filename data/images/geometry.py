"""From a frame to the square that a network sees. Training and prediction both come here."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from thoraxnet.data.errors import InputError, require
from thoraxnet.data.images.pixels import Box, Mask, Pixels, bounding_box
from thoraxnet.data.images.scan_area import isolate_scan

MIN_SIZE, MAX_SIZE = 16, 2048
WIDEST_VIEW = 1000

Crop = Literal["scan", "none"] | Box
Square = Literal["centre", "whole", "stretched"]
Planes = Literal["axial", "adjacent", "orthogonal"]


@dataclass(frozen=True)
class Geometry:
    """How an image, or a place in a CT scan, is cropped and scaled to a square."""

    image_size: int = 224
    crop: Crop = "scan"
    roi: bool = False
    roi_margin: float = 0.0
    square: Square = "centre"
    # The rest is for CT, whose squares `planes.py` cuts.
    field_of_view: float = 48.0
    planes: Planes = "axial"
    window: tuple[float, float] = (-1000.0, 400.0)
    grow_view: bool = False

    def __post_init__(self) -> None:
        view = self.field_of_view
        require(
            1 <= view <= WIDEST_VIEW, "data.field_of_view", view, f"1 to {WIDEST_VIEW} millimetres"
        )
        require(self.window[0] < self.window[1], "data.window", self.window, "[lowest, highest]")
        size = self.image_size
        require(MIN_SIZE <= size <= MAX_SIZE, "data.image_size", size, f"{MIN_SIZE} to {MAX_SIZE}")
        require(0 <= self.roi_margin <= 10, "data.roi_margin", self.roi_margin, "0 to 10")
        if not isinstance(self.crop, str):
            left, top, right, bottom = self.crop
            in_order = 0 <= left < right and 0 <= top < bottom
            require(in_order, "data.crop", self.crop, "scan, none or [left, top, right, bottom]")

    def levels(self, hounsfield: np.ndarray) -> np.ndarray:
        """Map Hounsfield units to 0..255 over the window."""
        low, high = self.window
        levels = (hounsfield - low) * (255 / (high - low))
        return np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)


def channels_of(mode: str) -> int:
    """Count a mode's channels. Grey scale has one, so that no coloured mark reaches a network."""
    return 1 if mode == "gray" else 3


def apply_geometry(
    frame: Pixels,
    mask: Mask | None,
    geometry: Geometry,
    channels: int,
    outline: np.ndarray | None = None,
) -> tuple[Pixels, Mask | None]:
    """Crop a frame, make it square and scale it to (size, size, channels), and its mask likewise.

    `outline` is the frame's `scan_outline`, if the caller has it already.
    """
    frame, box = _cropped(frame, mask, geometry, outline)
    square = _scaled(frame, box, geometry.image_size)
    if square.ndim == 3 and channels == 1:
        square = cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)
    elif square.ndim == 2 and channels == 3:
        square = cv2.cvtColor(square, cv2.COLOR_GRAY2RGB)
    if mask is not None:
        mask = _scaled(mask * np.uint8(255), box, geometry.image_size) > 127
    return np.atleast_3d(square), mask


def square_box(frame: Pixels, mask: Mask | None, geometry: Geometry) -> Box:
    """Give the part of a frame that becomes the square. It may reach outside the frame."""
    return _cropped(frame, mask, geometry)[1]


def undo_geometry(
    square: np.ndarray, frame: Pixels, geometry: Geometry, mask: Mask | None = None
) -> np.ndarray:
    """Bring a map of the square back to the frame's size, with 0 where the network did not look."""
    left, top, right, bottom = square_box(frame, mask, geometry)
    part = cv2.resize(square, (right - left, bottom - top), interpolation=cv2.INTER_LINEAR)
    return _cut(part, (-left, -top, frame.shape[1] - left, frame.shape[0] - top))


def _cropped(
    frame: Pixels, mask: Mask | None, geometry: Geometry, outline: np.ndarray | None = None
) -> tuple[Pixels, Box]:
    """Give the frame, black where the network must not look, and the box of its square."""
    height, width = frame.shape[:2]
    box = (0, 0, width, height)
    if geometry.roi:
        if mask is None or not mask.any():
            found = "has no mask" if mask is None else "has an empty mask"
            raise InputError(
                f"this row {found}, and the image is cropped to its lesion (--data.roi); fill in "
                "the `mask` column, or the box columns left, top, right and bottom"
            )
        box = bounding_box(mask, geometry.roi_margin)
    elif geometry.crop == "scan":
        frame, box = isolate_scan(frame, outline)
    elif geometry.crop != "none":
        box = geometry.crop
        if box[2] > width or box[3] > height:
            raise InputError(f"--data.crop {list(box)} does not fit its {width}×{height} image")
        if geometry.square == "whole":  # what the user left out stays out
            frame = _cut(_cut(frame, box), (-box[0], -box[1], width - box[0], height - box[1]))
    if geometry.square == "stretched":
        return frame, box
    left, top, right, bottom = box
    side = (min if geometry.square == "centre" else max)(right - left, bottom - top)
    left, top = (left + right - side) // 2, (top + bottom - side) // 2
    return frame, (left, top, left + side, top + side)


def _cut(pixels: np.ndarray, box: Box) -> np.ndarray:
    """Cut out a box, with black where it reaches outside the image."""
    left, top, right, bottom = box
    beyond = np.maximum(0, (-top, bottom - pixels.shape[0], -left, right - pixels.shape[1]))
    part = pixels[max(top, 0) : bottom, max(left, 0) : right]
    return (
        np.pad(part, np.append(beyond, (0, 0)).reshape(3, 2)[: part.ndim]) if beyond.any() else part
    )


def _scaled(pixels: np.ndarray, box: Box, size: int) -> np.ndarray:
    part = _cut(pixels, box)
    method = cv2.INTER_AREA if max(part.shape[:2]) > size else cv2.INTER_LINEAR
    return cv2.resize(part, (size, size), interpolation=method)
