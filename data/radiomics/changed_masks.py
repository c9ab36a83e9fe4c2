"""The small changes of a mask under which a stable feature keeps its value."""

import numpy as np

from thoraxnet.data.masks.volume_masks import Outline, outline_of

CHANGES = ("grown", "shrunk", "moved")
"""Each is by one pixel and within the slices, as readers draw."""
IN_PLANE = np.array([[[0, 1, 0], [1, 1, 1], [0, 1, 0]]], bool)
ROOM = np.array([1, 1, 0])


def changed_outlines(outline: Outline, size: tuple[int, ...]) -> list[Outline]:
    """Make the outlines of `CHANGES`, in an image of this size (x, y, z). One may be empty."""
    from scipy import ndimage  # it is slow to import

    start, stop = outline.start - ROOM, outline.stop + ROOM
    inside = outline.within(start, stop)
    grown = ndimage.binary_dilation(inside, IN_PLANE)
    shrunk = ndimage.binary_erosion(inside, IN_PLANE)
    moved = np.roll(inside, 1, axis=2)
    first, last = np.maximum(start, 0), np.minimum(stop, size)
    in_image = tuple(map(slice, first - start, last - start))[::-1]
    return [outline_of(changed[in_image], first) for changed in (grown, shrunk, moved)]
