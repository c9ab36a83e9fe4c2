"""One pane of a dual-screen frame: its pixels, and the mask that was drawn on any of the panes."""

from dataclasses import dataclass

import numpy as np

from thoraxnet.data.images.pixels import Box, Mask


@dataclass(frozen=True)
class Pane:
    boxes: tuple[Box, ...]
    """Those of all the frame's panes, from the left."""
    index: int
    frame_shape: tuple[int, int]

    @property
    def box(self) -> Box:
        return self.boxes[self.index]

    @property
    def shape(self) -> tuple[int, int]:
        left, top, right, bottom = self.box
        return bottom - top, right - left

    def cut(self, frame: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(frame[_window(self.box)])

    def paste(self, mask: Mask) -> Mask:
        """Put a mask of this pane in its place on an empty frame."""
        whole = np.zeros(self.frame_shape, bool)
        whole[_window(self.box)] = mask
        return whole

    def areas(self, mask: Mask) -> list[int]:
        """Count the pixels of a frame's mask in each pane."""
        return [int(mask[_window(box)].sum()) for box in self.boxes]

    def share(self, mask: Mask) -> Mask:
        """Give this pane's part of a frame's mask, or the part in the pane that it was drawn on."""
        areas = self.areas(mask)
        drawn_on = self.index if areas[self.index] >= max(areas) / 2 else areas.index(max(areas))
        part = mask[_window(self.boxes[drawn_on])]
        # DICOM's regions may differ in size.
        rows, columns = (
            ((np.arange(wanted) + 0.5) * given / wanted).astype(int)
            for given, wanted in zip(part.shape, self.shape, strict=True)
        )
        return part[rows][:, columns]


def _window(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = box
    return slice(top, bottom), slice(left, right)
