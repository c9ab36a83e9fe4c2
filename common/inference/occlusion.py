"""Map the evidence in an image by hiding one place at a time, and scoring it again.

It needs no gradients and no knowledge of the network. The mask stays as it is throughout, so the
map shows what the image adds to the score, and never the outline.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices

GRID = 6
"""This many places are hidden along each side."""
AT_ONCE = 16
METHOD = (
    f"The map shows how far the score moved when each of {GRID**2} places of the image was hidden "
    "in turn, while any outline stayed as it was."
)

LogOdds = Callable[[Inputs, list[BatchIndices]], np.ndarray]


def occlusion_maps(log_odds: LogOdds, inputs: Inputs, case: BatchIndices) -> np.ndarray:
    """Give (modes, size, size): how far one case's log-odds fall when each place is hidden."""
    size = inputs.spec.size
    maps = np.zeros((len(inputs.frames), size, size), np.float32)
    for column, (mode, frames) in enumerate(inputs.frames.items()):
        if not (slot := case.slots[0, column]):
            continue
        square = np.asarray(frames.pixels()[slot])
        squares = np.stack([square, *_hidden(square, frames.channels)])
        # Slot 0 holds the square as it is, and each row has a slot after that.
        changed = replace(frames, stored=squares, rows=[frames.rows[slot - 1]] * GRID**2)
        slots = np.repeat(case.slots, len(squares), axis=0)
        slots[:, column] = np.arange(len(squares))
        batches = [
            BatchIndices(np.repeat(case.cases, len(some)), some, np.zeros(len(some), int))
            for some in np.split(slots, range(AT_ONCE, len(slots), AT_ONCE))
        ]
        found = log_odds(replace(inputs, frames=inputs.frames | {mode: changed}), batches)
        falls = (found[0] - found[1:]).reshape(GRID, GRID).astype(np.float32)
        maps[column] = cv2.resize(falls, (size, size), interpolation=cv2.INTER_LINEAR)
    return maps


def _hidden(square: np.ndarray, channels: int) -> list[np.ndarray]:
    """Fade each place, row by row, into the image's mean colour. A hard edge would be evidence."""
    image, mask = square[..., :channels], square[..., channels:]
    cells = (np.arange(len(square)) + 0.5) * GRID / len(square)
    # A place is wholly hidden in the middle of its cell, and not at all in the middle of the next.
    bands = [(1.5 - 1.5 * np.abs(cells - cell - 0.5)).clip(0, 1) for cell in range(GRID)]
    to_mean = image.mean(axis=(0, 1)) - image
    faded = (
        image + np.outer(down, across)[..., None] * to_mean for down in bands for across in bands
    )
    return [np.dstack([one.round().astype(np.uint8), mask]) for one in faded]
