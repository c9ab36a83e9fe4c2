"""Read the mask of a 2D image as the shape that it outlines, and nothing more."""

import filecmp
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Mask
from thoraxnet.data.images.reading import frame_shape, open_picture
from thoraxnet.data.masks.colours import image_labels
from thoraxnet.data.masks.labelme import labelme_segments, read_labelme
from thoraxnet.data.masks.segments import cells_for
from thoraxnet.data.masks.values import LabelMap
from thoraxnet.data.storage.files import is_dicom, reading, volume_suffix

LEAST_RESCALING = 1.1
"""A mask that is nearer its image's size than this was more likely trimmed or padded."""


def read_mask(
    path: Path, shape: tuple[int, ...] | None = None, image: Path | None = None, segment: str = ""
) -> Mask:
    """Read the `segment` of a mask, fitted to the `shape` of its frame or else to its `image`.

    Colours and names can give the class away, so only the shape is returned.
    """
    if image and not image.is_file():
        image = None
    if image and not shape:
        shape = frame_shape(image)
    on_stored_rows = _from_volume(path, segment) if volume_suffix(path) else None
    with reading(path, "mask"):
        if image and filecmp.cmp(path, image, shallow=False):
            raise InputError("it is the image itself; name the file that outlines the lesion")
        if on_stored_rows is not None:
            inside = _turned_like(image, on_stored_rows)
        elif path.suffix.lower() == ".json":
            inside = read_labelme(path, shape, segment)
        else:
            labels, mask_shape = _from_image(path)
            inside = np.zeros(mask_shape, bool)
            inside[labels.box] = labels.inside(segment)
        return _fitted(inside, (shape[0], shape[1]), image) if shape else inside


def mask_segments(path: Path) -> list[str]:
    """List the `mask_segment` cells that pick a mask's segments. One segment needs none."""
    if volume_suffix(path):
        from thoraxnet.data.masks.volume_masks import volume_segments

        return cells_for(volume_segments(path))
    with reading(path, "mask"):
        if path.suffix.lower() == ".json":
            return cells_for(labelme_segments(path))
        return cells_for(_from_image(path)[0].segments)


def _from_image(path: Path) -> tuple[LabelMap, tuple[int, int]]:
    with open_picture(path, "NIfTI or labelme JSON") as picture:
        upright = ImageOps.exif_transpose(picture)
        return image_labels(upright, lossy=picture.format == "JPEG"), upright.size[::-1]


def _from_volume(path: Path, segment: str) -> Mask:
    from thoraxnet.data.masks.volume_masks import read_on_its_grid

    mask, outline = read_on_its_grid(path, segment)
    planes = np.zeros(mask.GetSize()[::-1], bool)
    planes[outline.box] = outline.inside
    if (outlined := np.count_nonzero(planes.any(axis=(1, 2)))) > 1:
        raise InputError(f"mask {path} outlines {outlined} slices, and its image has one")
    return np.asarray(planes.any(axis=0))


def _turned_like(image: Path | None, stored: Mask) -> Mask:
    """Turn a mask that lies on a JPEG's stored rows, as ITK-SNAP's do, upright with the JPEG."""
    if not image or image.suffix.lower() not in (".jpg", ".jpeg"):
        return stored
    mask, tag = Image.fromarray(stored), ExifTags.Base.Orientation
    with open_picture(image, "or other image") as picture:
        mask.getexif()[tag] = picture.getexif().get(tag, 1)
    return np.asarray(ImageOps.exif_transpose(mask).convert("L")) != 0


def _fitted(inside: Mask, shape: tuple[int, int], image: Path | None) -> Mask:
    """Scale a mask to its frame, where it can only be the whole frame at another size."""
    if inside.shape == shape:
        return inside
    grids = [shape]
    if image and is_dicom(image):
        from thoraxnet.data.images.dicom import dicom_shapes

        grids += dicom_shapes(image)
    if not any(inside.shape == grid or _is_rescaled(inside, grid) for grid in grids):
        raise InputError(
            f"it is {inside.shape[1]}×{inside.shape[0]}, but its image is {shape[1]}×{shape[0]}; "
            "save it at the size of its image"
        )
    method = cv2.INTER_AREA if inside.size > shape[0] * shape[1] else cv2.INTER_LINEAR
    return cv2.resize(inside * np.uint8(255), shape[::-1], interpolation=method) > 127


def _is_rescaled(inside: Mask, shape: tuple[int, int]) -> bool:
    """Tell whether a mask has an image's proportions, and is no close crop of its lesion."""
    down, across = np.divide(inside.shape, shape)
    in_proportion = abs(down - across) < (1 / shape[0] + 1 / shape[1]) / 2
    spans = all(inside.any(axis=axis).mean() > 0.8 for axis in (0, 1))
    return in_proportion and max(down, 1 / down) >= LEAST_RESCALING and not spans
