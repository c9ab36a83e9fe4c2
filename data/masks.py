"""Mask pictures and labelme files to the shape that they outline, and nothing more."""

import base64
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageOps

from thoraxnet.data.errors import InputError
from thoraxnet.data.files import reading, volume_suffix
from thoraxnet.data.pictures import open_picture
from thoraxnet.data.pixels import Mask, check_size


def read_mask(path: Path, shape: tuple[int, ...] | None = None, image: Path | None = None) -> Mask:
    """The mask, checked against its frame's shape. Colours and names can give the class away."""
    size = (shape[1], shape[0]) if shape else None
    if volume_suffix(path):
        inside = _from_volume(path, image)
        with reading(path, "mask"):
            _require_size(inside.shape[::-1], size)
        return inside
    with reading(path, "mask"):
        if path.suffix.lower() == ".json":
            return _from_labelme(path, size)
        with open_picture(path, "NIfTI or labelme JSON") as picture:
            upright = ImageOps.exif_transpose(picture)
            _require_size(upright.size, size)
            return _inside(upright, lossy=picture.format == "JPEG")


def _from_volume(path: Path, image: Path | None) -> Mask:
    """As ITK-SNAP saves it: x runs along the picture's stored rows, whatever its EXIF says."""
    import SimpleITK as sitk

    from thoraxnet.data.volumes import read_volume

    planes = sitk.GetArrayFromImage(read_volume(path, "mask")) != 0
    if (outlined := np.count_nonzero(planes.any(axis=(1, 2)))) > 1:
        raise InputError(f"mask {path} outlines {outlined} slices, and a picture has one")
    mask = Image.fromarray(planes.any(axis=0))
    if image and image.suffix.lower() in (".jpg", ".jpeg"):
        with open_picture(image, "or other picture") as picture:
            mask.getexif()[ExifTags.Base.Orientation] = picture.getexif().get(
                ExifTags.Base.Orientation, 1
            )
    return np.asarray(ImageOps.exif_transpose(mask).convert("L")) != 0


def _require_size(found: tuple[int, ...], size: tuple[int, int] | None) -> None:
    if size and found != size:
        raise InputError(f"it is {found[0]}×{found[1]}, but its image is {size[0]}×{size[1]}")


def _inside(picture: Image.Image, lossy: bool) -> Mask:
    if len(picture.getbands()) == 1 and picture.mode != "P":
        level, opaque = np.asarray(picture), np.ones((), bool)
    else:
        red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
        level, opaque = np.maximum(np.maximum(red, green), blue), alpha > 0
        if picture.mode == "P" and opaque.all() and (level.all() or not level.any()):
            level = np.asarray(picture)  # the palette does not show the outside as black
    # JPEG rings around an edge, so there "not zero" would grow the shape.
    inside = level > level.max() / 2 if lossy else level != 0
    if not opaque.all():
        return inside & opaque if (inside & opaque).any() else opaque
    if inside.all() and level.min() < level.max():
        raise InputError("no pixel is 0 or black, so nothing is outside; save its outside as 0")
    return inside


def _from_labelme(path: Path, size: tuple[int, int] | None) -> Mask:
    """The union of the shapes that have an area. Lines and points, such as callipers, have none."""
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or "shapes" not in document:
        raise InputError("it has no 'shapes', so it is not a labelme file")
    if "imageWidth" in document:
        width, height = document["imageWidth"], document["imageHeight"]
        _require_size((width, height), size)
    else:
        width, height = size or _extent(document["shapes"])
    check_size(width, height)
    canvas = Image.new("1", (width, height))
    draw = ImageDraw.Draw(canvas)
    for shape in document["shapes"]:
        kind = shape.get("shape_type") or "polygon"
        points = [(x, y) for x, y in shape["points"]]
        if kind in ("polygon", "oriented_rectangle"):
            draw.polygon(points, fill=1)
        elif kind == "rectangle":
            xs, ys = zip(*points, strict=True)
            draw.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1)
        elif kind == "circle":
            draw.circle(points[0], math.dist(*points), fill=1)
        elif kind == "mask":
            patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
            corner = (int(points[0][0]), int(points[0][1]))
            draw.bitmap(corner, Image.fromarray(_inside(patch, lossy=False)), fill=1)
        elif kind not in ("line", "linestrip", "point", "points"):
            raise InputError(f"its shape {kind!r} is not a polygon, rectangle, circle or mask")
    return np.asarray(canvas.convert("L")) != 0


def _extent(shapes: list[dict[str, Any]]) -> tuple[int, int]:
    """Room for the shapes, circles too, of a file from before labelme stored the picture's size."""
    side = 2 * math.ceil(max((max(map(max, shape["points"])) for shape in shapes), default=0)) + 1
    return side, side
