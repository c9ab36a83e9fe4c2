"""From a segmenter's squares back to masks at the images' own size. No torch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.images.boxes import BOX, rectangle, stored_box
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import apply_geometry, channels_of, undo_geometry
from thoraxnet.data.images.pixels import Box, Mask, Pixels, bounding_box
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.storage.atomic import replacing

Outliner = Callable[[np.ndarray], np.ndarray]
"""From squares (frames, size, size, 3) to probabilities (frames, size, size)."""


@dataclass(frozen=True)
class Outlined:
    """A row's image, with the segmenter's probability that each pixel is in the lesion."""

    row: Row
    picture: Pixels
    probability: np.ndarray
    """At the image's size. That of a clip is the mean over its chosen frames."""
    boxes: bool = False
    """Whether the segmenter has learned boxes, so that the shape of its mask means nothing."""

    @cached_property
    def inside(self) -> Mask:
        """Cut the probability at 0.5, or lower if no pixel reaches it. Each image has a lesion."""
        top = self.probability.max()
        return self.probability > (0.5 if top > 0.5 else top / 2)

    @cached_property
    def main_region(self) -> Mask:
        """The connected region that holds the most probability."""
        _, regions = cv2.connectedComponents(self.inside.astype(np.uint8))
        labels = regions[self.inside].astype(int)
        held = np.bincount(labels, self.probability[self.inside], minlength=1)
        return np.asarray(regions == held.argmax())

    @property
    def mask(self) -> Mask:
        if self.boxes:
            return rectangle(bounding_box(self.main_region), self.probability.shape)
        return self.inside

    @property
    def box(self) -> Box:
        return stored_box(self._on_frame(self.main_region), self.row.image)

    def as_one_lesion(self) -> Outlined:
        """Drop all but the main region. A speck elsewhere would widen a classifier's crop."""
        return replace(self, probability=self.probability * self.main_region)

    def box_cells(self) -> dict[str, str]:
        return dict(zip(BOX, map(str, self.box), strict=True))

    def save(self, path: Path) -> None:
        with replacing(path) as temporary:
            Image.fromarray(self._on_frame(self.mask) * np.uint8(255)).save(temporary, "PNG")

    def _on_frame(self, mask: Mask) -> Mask:
        return self.row.pane.paste(mask) if self.row.pane else mask


def outline_rows(rows: Sequence[Row], recipe: Recipe, outliner: Outliner) -> Iterator[Outlined]:
    prepared = in_parallel(partial(_squares, recipe), rows, "Outlining")
    for row, (frames, squares) in zip(rows, prepared, strict=True):
        maps = zip(outliner(squares), frames, strict=True)
        whole = [undo_geometry(square, frame, recipe.geometry) for square, frame in maps]
        yield Outlined(row, frames[0], np.mean(whole, axis=0), recipe.boxes)


def _squares(recipe: Recipe, row: Row) -> tuple[list[Pixels], np.ndarray]:
    frames = [*map(row.view, recipe.frames_of(row.image).values())]
    squares = [
        apply_geometry(frame, None, recipe.geometry, channels_of(row.mode))[0] for frame in frames
    ]
    return frames, np.stack(
        [square if square.shape[2] == 3 else cv2.merge([square] * 3) for square in squares]
    )
