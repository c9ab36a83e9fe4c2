"""COCO JSON. A box is x, y, width and height, and a mask's runs go down the columns."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import (
    Annotated,
    Drawn,
    Shape,
    Size,
    mask_shape,
    polygon_shape,
    reading_part,
    run_length_mask,
    turned_box_shape,
)
from thoraxnet.data.tables.table import read_text

Record = dict[str, Any]


def read_export(export: ExportFolder) -> Iterator[Annotated]:
    for file in export.files(".json"):
        with reading_part(file):
            document = json.loads(read_text(file))
            if not (isinstance(document, dict) and "images" in document):
                continue
            names = {str(c["id"]): str(c["name"] or "") for c in document.get("categories", ())}
            images = {str(image["id"]): image for image in document["images"]}
            if len(images) < len(document["images"]):
                raise InputError("several of its images have the same id")
            on_image = defaultdict(list)
            for annotation in document.get("annotations", ()):
                if (image_id := str(annotation["image_id"])) not in images:
                    raise InputError(
                        f"an annotation is on image {image_id}, which it does not list"
                    )
                on_image[image_id].append(annotation)
        for image_id, image in images.items():
            with reading_part(f"{file}, image {image.get('file_name', image_id)!r}"):
                said = (int(image.get("width") or 0), int(image.get("height") or 0))
                entry, size = export.image(image["file_name"], file, said)
                objects = [_object(annotation, names, size) for annotation in on_image[image_id]]
            about = {name: str(cell) for name, cell in image.items() if "patient" in name.lower()}
            yield Annotated(entry, objects, about)


def _object(annotation: Record, names: dict[str, str], size: Size) -> Drawn:
    category = str(annotation["category_id"])
    attributes = {name: str(value) for name, value in (annotation.get("attributes") or {}).items()}
    return Drawn(names.get(category, f"class {category}"), _shape(annotation, size), attributes)


def _shape(annotation: Record, size: Size) -> Shape | None:
    outline = annotation.get("segmentation")
    if isinstance(outline, dict):
        return _from_runs(outline, size)
    if outline and any(outline):
        return polygon_shape(outline if isinstance(outline[0], list) else [outline], size)
    x, y, width, height = map(float, annotation["bbox"])
    degrees = float((annotation.get("attributes") or {}).get("rotation", 0))  # CVAT adds it
    return turned_box_shape((x, y, x + width, y + height), degrees, size)


def _from_runs(outline: Record, size: Size) -> Shape | None:
    height, width = outline["size"]
    if (width, height) != size:
        raise InputError(f"its mask is {width}×{height}, but the image is {size[0]}×{size[1]}")
    if isinstance(outline["counts"], list):
        runs = run_length_mask(outline["counts"], width * height)
        return mask_shape(runs.reshape(width, height).T)
    mask = coco_mask.decode([outline])[..., 0]
    # The decoder leaves the pixels after the last run as they were in memory.
    if coco_mask.encode(np.asfortranarray(mask))["counts"].decode() != outline["counts"]:
        raise InputError("its mask is damaged")
    return mask_shape(mask > 0)
