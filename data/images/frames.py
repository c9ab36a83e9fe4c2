"""What a model reads of a cohort's rows, stacked for indexing."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.images.cropping import Recipe


@dataclass(frozen=True)
class Frames:
    """The frames of one mode, with what is known of each.

    Slot 0 is blank, and frame `i` is in slot `i + 1`. A row of features is a 1×1 frame.
    """

    stored: Path | np.ndarray
    size: int
    channels: int
    masks: bool
    rows: list[Row]
    """The row of each frame."""
    digests: np.ndarray
    """Of each frame."""
    print_rows: list[Row]
    prints: np.ndarray
    """The fingerprints of the images or scans that the frames come from, with a row of each."""
    padded: np.ndarray | None = None
    """The share of each frame that lies outside its scan."""
    numbers: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Each frame's place in its clip, and -1 for one that is from no clip."""
    source_sizes: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    """The width and height of the image that each frame was cut from; 0 for CT."""
    textures: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """Of the image that each frame was cut from; NaN for CT."""
    shapes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """Of each frame's outline on that image; NaN if none was read, and for CT."""
    rectangles: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    """Whether each of those outlines is an upright rectangle."""
    undivided: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    """Whether each frame was cut from an image that shows two panes, and was taken as one."""
    recipe: Recipe | None = None
    """How the frames were cut from their files."""

    def undivided_rows(self) -> list[Row]:
        return [self.rows[place] for place in np.flatnonzero(self.undivided)]

    def pixels(self) -> np.ndarray:
        """Give (slots, size, size, channels). Any masks are one more channel, of 0 and 1."""
        shape = (len(self.rows) + 1, self.size, self.size, self.channels + self.masks)
        if isinstance(self.stored, Path):
            return np.memmap(self.stored, np.uint8, "c", shape=shape)
        return self.stored.reshape(shape)
