"""Mask pictures and labelme files to the shape that they outline, and nothing more."""

import base64
import io
import json
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from thoraxnet.data.errors import InputError
from thoraxnet.data.pictures import open_picture, reading
from thoraxnet.data.pixels import Mask


def read_mask(path: Path, shape: tuple[int, ...]) -> Mask:
    """The mask of a frame with this shape. Colours and label names can give the class away."""
    size = (shape[1], shape[0])
    with reading(path, "mask"):
        if path.suffix.lower() == ".json":
            return _from_labelme(path, size)
        with open_picture(path) as picture:
            upright = ImageOps.exif_transpose(picture)
            _require_size(upright.size, size)
            return _inside(upright, lossy=picture.format == "JPEG")


def _require_size(found: tuple[int, int], size: tuple[int, int]) -> None:
    if found != size:
        raise InputError(f"it is {found[0]}×{found[1]}, but its image is {size[0]}×{size[1]}")


def _inside(picture: Image.Image, lossy: bool) -> Mask:
    if len(picture.getbands()) == 1 and picture.mode != "P":
        level, opaque = np.asarray(picture), None
    else:
        red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
        level, opaque = np.maximum(np.maximum(red, green), blue), alpha > 0
    # JPEG rings around an edge, so there "not zero" would grow the shape.
    inside = level > level.max() / 2 if lossy else level != 0
    if opaque is None or opaque.all():
        return inside
    return inside & opaque if (inside & opaque).any() else opaque


def _from_labelme(path: Path, size: tuple[int, int]) -> Mask:
    """The union of the shapes that have an area. Lines and points, such as callipers, have none."""
    document = json.loads(path.read_bytes())
    if not isinstance(document, dict) or "shapes" not in document:
        raise InputError("it has no 'shapes', so it is not a labelme file")
    _require_size((document.get("imageWidth", size[0]), document.get("imageHeight", size[1])), size)
    canvas = Image.new("1", size)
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
