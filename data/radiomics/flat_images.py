"""A 2D image and its mask as a volume of one slice, which is how the engines take them."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageOps

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.reading import (
    DEEP_SUFFIXES,
    OTHER_FORMATS,
    is_deep,
    numbered_frames,
    open_picture,
)
from thoraxnet.data.images.scale import pixel_spacing
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.masks.volume_masks import Outline, outline_of
from thoraxnet.data.storage.files import reading


def read_as_slice(row: Row) -> sitk.Image:
    """Read a row's image as grey levels. Where nothing gives a pixel's size, it is 1, as in ITK."""
    image = sitk.GetImageFromArray(_grey_levels(row.image)[None])
    image.SetSpacing((*(pixel_spacing(row) or (1, 1)), 1))
    return image


def read_slice_outline(mask: Path, image: sitk.Image, source: Path, segment: str) -> Outline:
    """Read the mask of the slice that `read_as_slice` made of the file `source`."""
    return outline_of(read_mask(mask, image.GetSize()[1::-1], source, segment)[None])


def _grey_levels(path: Path) -> np.ndarray:
    """Read a still image's brightness. One of more than 8 bits keeps its stored values."""
    frames = numbered_frames(path, 2, "even")
    if len(frames) > 1:
        raise InputError(f"image {path} is a clip; save the outlined frame as an image")
    (frame,) = frames.values()
    if frame.ndim == 3:
        return np.asarray(Image.fromarray(frame).convert("L"))
    if path.suffix.lower() in DEEP_SUFFIXES:
        with reading(path, "image"), open_picture(path, OTHER_FORMATS) as picture:
            if is_deep(picture):
                stored = np.asarray(ImageOps.exif_transpose(picture))
                return stored.astype(stored.dtype.newbyteorder("="))
    return frame
