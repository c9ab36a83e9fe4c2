"""A row's lesion in a 2D image, as its outline or its filled box, on the row's own pane."""

from contextlib import suppress

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.boxes import box_mask
from thoraxnet.data.images.pixels import Mask
from thoraxnet.data.images.reading import frame_shape
from thoraxnet.data.masks.image_masks import read_mask

IN_ONE_PANE = 0.7
"""The least share of a box that lies in one pane of a dual-screen frame."""


def outline_of(row: Row, shape: tuple[int, ...] | None = None) -> Mask:
    """Read a row's mask. `shape` is that of its frame, where the caller has read it."""
    assert row.mask
    if row.pane is None:
        return read_mask(row.mask, shape, row.image, row.segment)
    try:
        return row.pane.share(read_mask(row.mask, row.pane.frame_shape, row.image, row.segment))
    except InputError:
        with suppress(InputError):  # it may have been drawn on a pane that was cut out
            return read_mask(row.mask, row.pane.shape, None, row.segment)
        raise


def filled_box_of(row: Row, shape: tuple[int, ...] | None = None) -> Mask:
    """Fill a row's box. `shape` is that of its frame, where the caller has read it."""
    assert row.box
    if row.pane is None:
        return box_mask(row.box, shape or frame_shape(row.image), row.image)
    filled = box_mask(row.box, row.pane.frame_shape, row.image)
    if max(row.pane.areas(filled)) < IN_ONE_PANE * filled.sum():
        raise InputError(
            f"the box (left, top, right, bottom) is {', '.join(map(str, row.box))!r}, which lies "
            f"in no single pane of image {row.image}; draw it on one pane, and it serves the others"
        )
    return row.pane.share(filled)
