"""Image files to 8-bit frames."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.bit_depth import bits_in_use, is_fraction, scaled, scaled_by_maximum
from thoraxnet.data.images.clips import (
    VIDEO_SUFFIXES,
    FrameChoice,
    best_frames,
    check_length,
    video_frames,
)
from thoraxnet.data.images.pixels import MAX_PIXELS, Pixels, check_size, spread
from thoraxnet.data.storage.files import is_dicom, reading

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
OTHER_FORMATS = "DICOM, MP4, AVI, NIfTI, NRRD or MHD"
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm", ".dicom", *VIDEO_SUFFIXES)
DEEP_SUFFIXES = (".png", ".tif", ".tiff")
FRAMES_PER_CLIP = 3
DEPTH_SAMPLE = 64
"""How many of a cohort's files show its bit depth."""

Reading = Literal["displayed", "stored"]
"""`stored` is what models up to version 0.2 were trained on: DICOM without its window and pixel
aspect ratio, and deep images scaled by their brightest pixel."""


def read_frames(
    path: Path, limit: int = FRAMES_PER_CLIP, choice: FrameChoice = "best"
) -> list[Pixels]:
    """Read a file's frames as `numbered_frames` does, without their numbers."""
    return [*numbered_frames(path, limit, choice).values()]


def numbered_frames(
    path: Path,
    limit: int,
    choice: FrameChoice,
    pixels: Reading = "displayed",
    bit_depth: int | None = None,
) -> dict[int, Pixels]:
    """Read a file's frames, upright, as grey (H, W) or RGB (H, W, 3).

    A clip gives at most `limit` of them, under their numbers. A still image's number is -1.
    `bit_depth` is the result of `cohort_bit_depth`.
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
            from thoraxnet.data.images.dicom import open_dicom

            return _chosen(*open_dicom(path, as_displayed=pixels == "displayed"), limit, choice)
        with open_picture(path, OTHER_FORMATS) as picture:
            # Further frames in a JPEG file are previews and depth maps.
            count = getattr(picture, "n_frames", 1) if picture.format in ("TIFF", "PNG") else 1

            def decode(numbers: Sequence[int]) -> Iterator[Pixels]:
                return (_frame(picture, number, pixels, bit_depth) for number in numbers)

            return _chosen(count, decode, limit, choice)


def frame_shape(path: Path) -> tuple[int, ...]:
    """Give the height and width of a file's frames, from its header where it has one."""
    with reading(path, "image"):
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return next(video_frames(path)).shape[:2]
        if is_dicom(path):
            from thoraxnet.data.images.dicom import dicom_shapes

            return dicom_shapes(path)[1]
        with open_picture(path, OTHER_FORMATS) as picture:
            # Pillow would decode a whole PNG file in search of EXIF, and turns a TIFF file itself.
            has_exif = "exif" in picture.info
            on_its_side = has_exif and picture.getexif().get(ExifTags.Base.Orientation, 1) >= 5
            return picture.size if on_its_side else picture.size[::-1]


def cohort_bit_depth(images: Iterable[Path]) -> int | None:
    """Find the bit depth of a cohort's deep PNG and TIFF files, or None if it has none."""
    files = sorted({path for path in images if path.suffix.lower() in DEEP_SUFFIXES})
    depths = []
    for place in spread(len(files), DEPTH_SAMPLE):
        # A file that cannot be read is reported, with its row, when its frames are read.
        with (
            suppress(InputError),
            reading(files[place], "image"),
            open_picture(files[place], OTHER_FORMATS) as picture,
        ):
            if is_deep(picture) and not is_fraction(values := np.asarray(picture)):
                depths.append(bits_in_use(values))
    return int(np.quantile(depths, 0.9, method="higher")) if depths else None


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
    """Open an image with Pillow. `other` names the caller's further formats, for a message."""
    try:
        with Image.open(path, formats=FORMATS) as picture:
            check_size(*picture.size)
            yield picture
    except UnidentifiedImageError as error:
        raise InputError(f"it is not a {', '.join(FORMATS)}, {other} file") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"it is past the limit of {MAX_PIXELS:,} pixels") from error


def _frame(picture: Image.Image, index: int, pixels: Reading, bit_depth: int | None) -> Pixels:
    picture.seek(index)
    upright = ImageOps.exif_transpose(picture)
    if is_deep(upright):
        values = np.asarray(upright)
        return scaled(values, bit_depth) if pixels == "displayed" else scaled_by_maximum(values)
    if upright.has_transparency_data:
        black = Image.new("RGBA", upright.size, "black")
        upright = Image.alpha_composite(black, upright.convert("RGBA"))
    return np.asarray(upright if upright.mode in ("L", "RGB") else upright.convert("RGB"))


def is_deep(picture: Image.Image) -> bool:
    """Tell whether an image has more than 8 bits a pixel."""
    return picture.mode.startswith(("I", "F"))
