"""From a segmenter's squares back to masks at the pictures' own size. No torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import apply_geometry, channels_of, undo_geometry
from thoraxnet.data.images.pixels import Mask, Pixels
from thoraxnet.data.parallel import in_parallel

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
        """Cut the probability at 0.5, or lower if no pixel reaches it. Each image has a lesion."""
        top = self.probability.max()
        return self.probability > (0.5 if top > 0.5 else top / 2)


def outline_rows(rows: Sequence[Row], recipe: Recipe, outliner: Outliner) -> Iterator[Outlined]:
    prepared = in_parallel(partial(_squares, recipe), rows, "Outlining")
    for row, (frames, squares) in zip(rows, prepared, strict=True):
        maps = zip(outliner(squares), frames, strict=True)
        whole = [undo_geometry(square, frame, recipe.geometry) for square, frame in maps]
        yield Outlined(row, frames[0], np.mean(whole, axis=0))


def _squares(recipe: Recipe, row: Row) -> tuple[list[Pixels], np.ndarray]:
    frames = [*recipe.frames_of(row.image).values()]
    squares = [
        apply_geometry(frame, None, recipe.geometry, channels_of(row.mode))[0] for frame in frames
    ]
    return frames, np.stack(
        [square if square.shape[2] == 3 else cv2.merge([square] * 3) for square in squares]
    )
