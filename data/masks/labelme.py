"""Read the shapes of a labelme file. Shapes that share a label are one segment."""

import base64
import io
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Mask, check_size
from thoraxnet.data.masks.segments import Segment, choose
from thoraxnet.data.tables.table import decodings

ENCODINGS = ("utf_8", "utf_16", "gb18030", "cp932", "cp949", "cp950", "cp1252", "cp1251", "cp1250")
"""On Windows, labelme saves in the system's code page, and does not say which that is."""
WITH_AREA = ("polygon", "oriented_rectangle", "rectangle", "circle", "mask")
WITHOUT_AREA = ("line", "linestrip", "point", "points")
ERASERS = ("_background_", "__ignore__")
"""labelme's own labels for a hole in the shapes drawn before it."""

Shape = dict[str, Any]


def labelme_segments(path: Path) -> list[Segment]:
    """List the labels that have an area. Lines and points, such as callipers, have none."""
    return _segments(_document(path, ""))


def read_labelme(path: Path, shape: tuple[int, ...] | None, segment: str) -> Mask:
    """Draw a segment at the size that the file names, or else at its image's `shape`."""
    document = _document(path, segment)
    chosen = {one.name for one in choose(_segments(document), segment)}
    if document.get("imageWidth"):
        width, height = int(document["imageWidth"]), int(document["imageHeight"])
    else:
        width, height = (shape[1], shape[0]) if shape else _extent(document["shapes"])
    check_size(width, height)
    canvas = Image.new("1", (width, height))
    for area in _areas(document):
        if _label(area) in chosen or _label(area) in ERASERS:
            _draw(ImageDraw.Draw(canvas), area, fill=int(_label(area) in chosen))
    return np.asarray(canvas.convert("L")) != 0


def _document(path: Path, segment: str) -> dict[str, Any]:
    """Parse the file. The code page changes only its labels, so one that has `segment` is best."""
    documents = []
    for text in decodings(path.read_bytes(), ENCODINGS):
        with suppress(json.JSONDecodeError):
            documents.append(json.loads(text))
    if not (documents and isinstance(documents[0], dict) and "shapes" in documents[0]):
        raise InputError("it is not a labelme file, which is valid JSON with 'shapes'")
    wanted = {part.strip().casefold() for part in (segment, *segment.split("+"))}
    return max(documents, key=lambda document: len(wanted & {*map(_label, document["shapes"])}))


def _segments(document: dict[str, Any]) -> list[Segment]:
    labels = sorted({*map(_label, _areas(document))} - {*ERASERS})
    if all(label.isdecimal() for label in labels):
        return [Segment(int(label), label) for label in labels]
    return [Segment(number, label) for number, label in enumerate(labels, start=1)]


def _areas(document: dict[str, Any]) -> list[Shape]:
    for kind in map(_kind, document["shapes"]):
        if kind not in (*WITH_AREA, *WITHOUT_AREA):
            raise InputError(f"its shape {kind!r} is not a polygon, rectangle, circle or mask")
    return [shape for shape in document["shapes"] if _kind(shape) in WITH_AREA]


def _kind(shape: Shape) -> str:
    return str(shape.get("shape_type") or "polygon")


def _label(shape: Shape) -> str:
    return str(shape.get("label", "")).strip().casefold()


def _draw(draw: ImageDraw.ImageDraw, shape: Shape, fill: int) -> None:
    points = [(x, y) for x, y in shape["points"]]
    if not all(isinstance(n, int | float) and math.isfinite(n) for point in points for n in point):
        raise InputError(f"a point of its shape {_label(shape)!r} is not a pair of numbers")
    if _kind(shape) == "rectangle":
        xs, ys = zip(*points, strict=True)
        draw.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=fill)
    elif _kind(shape) == "circle":
        draw.circle(points[0], math.dist(*points), fill=fill)
    elif _kind(shape) == "mask":
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        inside = Image.fromarray(np.asarray(patch.convert("L")) != 0)
        draw.bitmap((int(points[0][0]), int(points[0][1])), inside, fill=fill)
    else:
        draw.polygon(points, fill=fill)


def _extent(shapes: list[Shape]) -> tuple[int, int]:
    """Find room for the shapes, circles too, of a file from before labelme stored a size."""
    side = 2 * math.ceil(max((max(map(max, shape["points"])) for shape in shapes), default=0)) + 1
    return side, side
