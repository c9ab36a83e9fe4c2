"""Picture files to 8-bit frames."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from thoraxnet.data.clips import (
    VIDEO_SUFFIXES,
    FrameChoice,
    best_frames,
    check_length,
    video_frames,
)
from thoraxnet.data.errors import InputError
from thoraxnet.data.files import is_dicom, reading
from thoraxnet.data.pixels import MAX_PIXELS, Pixels, check_size, spread, to_uint8

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom", *VIDEO_SUFFIXES)
FRAMES_PER_CLIP = 3


def read_frames(
    path: Path, limit: int = FRAMES_PER_CLIP, choice: FrameChoice = "best"
) -> list[Pixels]:
    return [*numbered_frames(path, limit, choice).values()]


def numbered_frames(path: Path, limit: int, choice: FrameChoice) -> dict[int, Pixels]:
    """A file's frames, upright, as grey (H, W) or RGB (H, W, 3).

    A clip gives at most `limit` of them, under their numbers. A still picture's number is -1.
    """
    with reading(path, "image"):
        if path.suffix.lower() in VIDEO_SUFFIXES:
            frames = video_frames(path)
            chosen = (
                best_frames(frames, limit)
                if choice == "best"
                else spread(sum(1 for _ in frames), limit)
            )
            again = itertools.islice(video_frames(path), chosen[-1] + 1)
            return {number: frame for number, frame in enumerate(again) if number in chosen}
        if is_dicom(path):
            from thoraxnet.data.dicom import open_dicom

            return _chosen(*open_dicom(path), limit, choice)
        with open_picture(path, "DICOM, MP4, AVI, NIfTI, NRRD or MHD") as picture:
            # Further frames in a JPEG file are previews and depth maps.
            count = getattr(picture, "n_frames", 1) if picture.format in ("TIFF", "PNG") else 1
            return _chosen(
                count, lambda numbers: (_frame(picture, n) for n in numbers), limit, choice
            )


def _chosen(
    count: int, decode: Callable[[Sequence[int]], Iterator[Pixels]], limit: int, choice: FrameChoice
) -> dict[int, Pixels]:
    check_length(count)
    if count == 1:
        return {-1: next(decode([0]))}
    evenly = choice == "even" or count <= limit
    numbers = spread(count, limit) if evenly else best_frames(decode(range(count)), limit)
    return dict(zip(numbers, decode(numbers), strict=True))


@contextmanager
def open_picture(path: Path, other: str) -> Iterator[Image.Image]:
    """`other` names the formats that the caller reads beside these."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            check_size(*picture.size)
            yield picture
    except UnidentifiedImageError as error:
        raise InputError(f"it is not a {', '.join(FORMATS)}, {other} file") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"it is past the limit of {MAX_PIXELS:,} pixels") from error


def _frame(picture: Image.Image, index: int) -> Pixels:
    picture.seek(index)
    upright = ImageOps.exif_transpose(picture)
    if upright.mode.startswith(("I", "F")):
        return _from_deep(np.asarray(upright))
    if upright.has_transparency_data:
        black = Image.new("RGBA", upright.size, "black")
        upright = Image.alpha_composite(black, upright.convert("RGBA"))
    return np.asarray(upright if upright.mode in ("L", "RGB") else upright.convert("RGB"))


def _from_deep(values: np.ndarray) -> Pixels:
    """Such files do not say how many of their bits are in use: take the fewest that fit."""
    low, high = values.min(), values.max()
    if not 0 <= low <= high < 1 << 16:
        raise InputError(f"its values run from {low} to {high}, outside 0 to 65535")
    if values.dtype.kind == "f" and high <= 1:
        return to_uint8(values, 1)
    return to_uint8(values, next(2**n - 1 for n in (8, 10, 12, 14, 16) if high < 2**n))
