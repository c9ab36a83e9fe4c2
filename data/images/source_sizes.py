"""Refuse images that are far larger or smaller than those that a model was trained on."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from thoraxnet.data.errors import Problem, stop_on
from thoraxnet.data.images.frames import Frames

PATCH_SIDE = 100
"""An image whose shorter side is under this many pixels is a patch, and no scanner's screen."""
PATCH_FACTOR, SCREEN_FACTOR = 3, 8
"""How many times larger or smaller an image may be. Scanners' screens differ far more."""


def summarise_sizes(frames: Iterable[Frames]) -> dict[str, int]:
    """Give the range of the images' shorter sides, in pixels, as plain values for a checkpoint.

    It is empty for CT, features and crops to a mask, where an image's size does not matter.
    """
    sides = [side for mode in frames for side in _shorter_sides(mode) if side]
    return {"smallest": min(sides), "largest": max(sides)} if sides else {}


def refuse_unlike_sizes(
    frames: Iterable[Frames], trained_on: Mapping[str, int] | None, table: Path
) -> None:
    """Raise `InputError` for images far outside a model's `summarise_sizes`, if it has one."""
    if not trained_on:
        return
    smallest, largest = trained_on["smallest"], trained_on["largest"]
    span = f"{smallest}" if smallest == largest else f"{smallest} to {largest}"
    problems = []
    for mode in frames:
        for place, side in enumerate(_shorter_sides(mode)):
            if _far_larger(side, largest):
                way_out = (
                    "Cut out the lesion as the training images were cut, or give its box with "
                    "--data.crop '[left,top,right,bottom]'. If it shows the same view in more "
                    "pixels, scale it down first"
                )
            elif side and _far_larger(smallest, side):
                way_out = (
                    "Give the whole image, and no patch of it. If it shows the same view in fewer "
                    "pixels, scale it up first"
                )
            else:
                continue
            row, (width, height) = mode.rows[place], mode.source_sizes[place]
            message = (
                f"image {row.image} gives {width}×{height} pixels, but the model was trained on "
                f"images whose shorter side has {span} pixels. {way_out}"
            )
            problems.append(Problem(row.number, message))
    stop_on(problems, table)


def _shorter_sides(frames: Frames) -> Sequence[int]:
    return [int(side) for side in frames.source_sizes.min(axis=1)]


def _far_larger(side: int, than: int) -> bool:
    return side > than * (PATCH_FACTOR if than < PATCH_SIDE else SCREEN_FACTOR)
