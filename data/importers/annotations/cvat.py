"""The XML of "CVAT for images". A box turns about its centre, and a mask's runs follow the rows of
its own box."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Mask
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import (
    Annotated,
    Drawn,
    Shape,
    Size,
    ellipse,
    filled,
    mask_shape,
    polygon_shape,
    reading_part,
    run_length_mask,
    turned_box_shape,
)
from thoraxnet.data.tables.table import read_text

OUTLINES = ("polygon", "ellipse", "mask")


def read_export(export: ExportFolder) -> Iterator[Annotated]:
    for file in export.files(".xml"):
        with reading_part(file):
            document = fromstring(read_text(file).lstrip())
            if document.find("track") is not None:
                raise InputError("it holds tracks of a video; export as 'CVAT for images'")
        for image in document.findall("image") if document.tag == "annotations" else ():
            with reading_part(f"{file}, image {image.get('name')!r}"):
                said = (int(image.get("width", 0)), int(image.get("height", 0)))
                name = f"{image.get('subset', '')}/{image.attrib['name']}"
                entry, size = export.image(name, file, said)
                objects = [
                    Drawn(parts[0].attrib["label"], _shape(parts, size), _attributes(parts))
                    for parts in _objects(image)
                ]
                tags = image.findall("tag")
                about = {"tag": "|".join(tag.attrib["label"] for tag in tags)} | _attributes(tags)
            yield Annotated(entry, objects, about)


def _objects(image: Element) -> list[list[Element]]:
    """List each object's parts. Outlines that are grouped, and have one label, are one object."""
    parts = defaultdict(list)
    for place, element in enumerate(image):
        if element.tag != "tag":
            group = int(element.get("group_id", 0)) if element.tag in OUTLINES else 0
            parts[(group, element.get("label")) if group else place].append(element)
    return [*parts.values()]


def _attributes(elements: list[Element]) -> dict[str, str]:
    found = (attribute for element in elements for attribute in element.findall("attribute"))
    return {attribute.attrib["name"]: attribute.text or "" for attribute in found}


def _shape(parts: list[Element], size: Size) -> Shape | None:
    first = parts[0]
    if first.tag == "box":
        return turned_box_shape(_numbers(first, "xtl", "ytl", "xbr", "ybr"), _degrees(first), size)
    if first.tag not in OUTLINES:
        return None
    if first.tag != "mask" and len(parts) == 1:
        return polygon_shape([_polygon(first)], size)
    masks = [_mask(p, size) if p.tag == "mask" else filled([_polygon(p)], size) for p in parts]
    return mask_shape(np.logical_or.reduce(masks))


def _polygon(element: Element) -> np.ndarray:
    if element.tag == "ellipse":
        centre, radii = _numbers(element, "cx", "cy"), _numbers(element, "rx", "ry")
        return ellipse(centre, radii, _degrees(element))
    return np.array([pair.split(",") for pair in element.attrib["points"].split(";")], float)


def _mask(element: Element, size: Size) -> Mask:
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    if not (0 <= left <= size[0] - width and 0 <= top <= size[1] - height):
        raise InputError(f"a mask reaches outside the image's {size[0]}×{size[1]} pixels")
    runs = [*map(int, element.attrib["rle"].split(","))]
    inside = run_length_mask(runs, width * height).reshape(height, width)
    return np.pad(inside, ((top, size[1] - top - height), (left, size[0] - left - width)))


def _numbers(element: Element, *names: str) -> list[float]:
    return [float(element.attrib[name]) for name in names]


def _degrees(element: Element) -> float:
    return float(element.get("rotation", 0))
