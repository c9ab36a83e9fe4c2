"""Boxes around lesions: read from a cohort's cells, and drawn as rectangles."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Box, Mask, bounding_box, shared_area
from thoraxnet.data.storage.files import is_dicom, reading
from thoraxnet.data.tables.table import GAPS, as_number

BOX = ("left", "top", "right", "bottom")
OVERSHOOT, OVERSHOOT_PIXELS = 0.15, 2
"""How far a box may reach outside its image: as a share of its own side, or in pixels."""


def parse_box(cells: Sequence[str]) -> Box | None:
    """Read the left, top, right and bottom edges, to the nearest pixel. Empty cells are no box."""
    if all(cell.lower() in GAPS for cell in cells):
        return None
    edges = [*map(as_number, cells)]
    given = f"the box (left, top, right, bottom) is {', '.join(cells)!r}"
    if len(edges) != len(BOX) or not all(map(math.isfinite, edges)):
        raise InputError(f"{given}; give four numbers of pixels, or none")
    if 0 < max(edges) <= 1:
        raise InputError(f"{given}; give pixels, and not shares of the image's width and height")
    left, top, right, bottom = map(round, edges)
    if left >= right or top >= bottom:
        raise InputError(
            f"{given}, but left must be less than right, and top less than bottom. They are "
            "counted from the image's top left corner, and are not a width or a height"
        )
    return left, top, right, bottom


def box_mask(box: Box, shape: tuple[int, ...], image: Path) -> Mask:
    """Fill a box on a frame of this `shape`. A box on a DICOM file counts its stored pixels."""
    width, height = stored_size(image) if is_dicom(image) else (shape[1], shape[0])
    if not fits_image(box, (width, height)):
        raise InputError(
            f"the box (left, top, right, bottom) is {', '.join(map(str, box))!r}, which "
            f"reaches outside the {width}×{height} pixels of image {image}"
        )
    scale = np.tile((shape[1] / width, shape[0] / height), 2)
    return rectangle(tuple(np.rint(box * scale).astype(int).tolist()), shape)


def stored_box(mask: Mask, image: Path) -> Box:
    """Find the box around a frame's mask, in the stored pixels that `box_mask` counts."""
    width, height = stored_size(image) if is_dicom(image) else mask.shape[::-1]
    edges = bounding_box(mask) * np.tile((width / mask.shape[1], height / mask.shape[0]), 2)
    return math.floor(edges[0]), math.floor(edges[1]), math.ceil(edges[2]), math.ceil(edges[3])


def stored_size(image: Path) -> tuple[int, int]:
    """Give the width and height that a box is counted in: those of the file, turned upright."""
    from thoraxnet.data.images.reading import frame_shape  # a cohort of volumes needs no decoder

    with reading(image, "image"):
        if is_dicom(image):
            from thoraxnet.data.images.dicom import dicom_shapes

            height, width = dicom_shapes(image)[0]
            return width, height
    height, width = frame_shape(image)
    return width, height


def fits_image(edges: Sequence[float], size: tuple[int, int]) -> bool:
    """Tell whether a box lies on an image of this width and height, or only just over its edge."""
    for start, stop, side in zip(edges[:2], edges[2:], size, strict=True):
        too_far = max(-start, stop - side) > max(OVERSHOOT * (stop - start), OVERSHOOT_PIXELS)
        if too_far or (start < stop and (stop <= 0 or start >= side)):
            return False
    return True


def overlap_of(box: Box, other: Box) -> float:
    """Give the area that two boxes share, over that of their union."""
    shared = shared_area(box, other)
    return shared / (shared_area(box, box) + shared_area(other, other) - shared)


def rectangle(box: Box, shape: tuple[int, ...]) -> Mask:
    """Make a mask that is true in the part of a box that lies on the frame."""
    left, top, right, bottom = (max(edge, 0) for edge in box)
    inside = np.zeros(shape[:2], bool)
    inside[top:bottom, left:right] = True
    return inside
