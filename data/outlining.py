"""From a segmenter's squares back to masks at the pictures' own size. No torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from thoraxnet.data.cohort import Row
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.geometry import apply_geometry, channels_of, undo_geometry
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.pictures import read_frames
from thoraxnet.data.pixels import Mask, Pixels

Outliner = Callable[[np.ndarray], np.ndarray]
"""From squares (frames, size, size, 3) to probabilities (frames, size, size)."""


@dataclass(frozen=True)
class Outlined:
    row: Row
    picture: Pixels
    probability: np.ndarray
    """At the picture's size. That of a clip is the mean over its chosen frames."""

    @property
    def mask(self) -> Mask:
        """Every picture shows a lesion. So where no pixel reaches 0.5, the likeliest ones count."""
        top = self.probability.max()
        return self.probability > (0.5 if top > 0.5 else top / 2)


def outline_rows(rows: Sequence[Row], recipe: Recipe, outliner: Outliner) -> Iterator[Outlined]:
    prepared = in_parallel(partial(_squares, recipe), rows, "Outlining")
    for row, (frames, squares) in zip(rows, prepared, strict=True):
        maps = zip(outliner(squares), frames, strict=True)
        whole = [undo_geometry(own, frame, recipe.geometry) for own, frame in maps]
        yield Outlined(row, frames[0], np.mean(whole, axis=0))


def _squares(recipe: Recipe, row: Row) -> tuple[list[Pixels], np.ndarray]:
    frames = read_frames(row.image, recipe.frames_per_clip, recipe.frame_choice)
    squares = [
        apply_geometry(own, None, recipe.geometry, channels_of(row.mode))[0] for own in frames
    ]
    return frames, np.stack([own if own.shape[2] == 3 else cv2.merge([own] * 3) for own in squares])
