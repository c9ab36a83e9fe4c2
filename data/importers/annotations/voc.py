"""Pascal VOC XML, a file for each image. It counts pixels from 1, and a box includes its edges."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import (
    Annotated,
    Drawn,
    Size,
    polygon_shape,
    reading_part,
    turned_box_shape,
)
from thoraxnet.data.tables.table import read_text


def read_export(export: ExportFolder) -> Iterator[Annotated]:
    for file in export.files(".xml"):
        with reading_part(file):
            document = fromstring(read_text(file).lstrip())
            if document.tag != "annotation":
                continue
            # The name inside goes stale when an image and its file are renamed together.
            name = file.relative_to(export.root).as_posix()
            if not export.has_image(name):
                name = document.findtext("filename") or name
            width, height = (
                float(document.findtext(f"size/{n}") or 0) for n in ("width", "height")
            )
            entry, size = export.image(name, file, (int(width), int(height)))
            objects = [_object(element, size) for element in document.findall("object")]
        yield Annotated(entry, objects)


def _object(element: Element, size: Size) -> Drawn:
    attributes = {
        found.findtext("name", ""): found.findtext("value", "")
        for found in element.findall("attributes/attribute")
    }
    category = element.findtext("name", "")
    if corners := [float(found.text or "") for found in element.findall("polygon/*")]:
        # Roboflow adds polygons, as x1, y1, x2 and so on.
        return Drawn(category, polygon_shape([np.subtract(corners, 1)], size), attributes)
    edges = {found.tag: float(found.text or "") for found in element.findall("bndbox/*")}
    box = (edges["xmin"] - 1, edges["ymin"] - 1, edges["xmax"], edges["ymax"])
    degrees = float(attributes.get("rotation") or 0)  # CVAT adds it
    return Drawn(category, turned_box_shape(box, degrees, size), attributes)
