"""Label Studio's JSON or JSON-MIN. Coordinates are percentages of the image's width and height. A
rectangle turns about its top left corner, and an ellipse's x and y are its centre."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Mask
from thoraxnet.data.images.reading import SUFFIXES
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import (
    Annotated,
    Drawn,
    Shape,
    Size,
    box_shape,
    corners_of,
    ellipse,
    mask_shape,
    polygon_shape,
    reading_part,
    turned,
)
from thoraxnet.data.tables.table import read_text

Record = dict[str, Any]
ANSWERS = ("choices", "text", "number", "rating")
ORIGINAL_SIZE = ("original_width", "original_height")
GEOMETRY = {"x", "points", "rle", "imageDataURL", "vertices"}


def read_export(export: ExportFolder) -> Iterator[Annotated]:
    for file in export.files(".json"):
        with reading_part(file):
            document = json.loads(read_text(file))
        for task in document if isinstance(document, list) else [document]:
            if not (isinstance(task, dict) and ("data" in task or "annotation_id" in task)):
                continue
            with reading_part(f"{file}, task {task.get('id')}"):
                fields, regions = task.get("data", task), _regions(task)
                about = {k: str(v) for k, v in fields.items() if _is_worth_keeping(k, v)}
                drawn_on = defaultdict(list)
                for region in regions:
                    if GEOMETRY & region.keys():
                        drawn_on[_image_name(fields, region.get("to_name"))].append(region)
                    else:
                        about |= region["answers"]
                found = []
                for name, drawn in (drawn_on or {_image_name(fields, ""): []}).items():
                    with reading_part(f"image {name!r}"):
                        first = drawn[0] if drawn else {}
                        width, height = (int(first.get(side) or 0) for side in ORIGINAL_SIZE)
                        entry, size = export.image(name, file, (width, height))
                        found.append(Annotated(entry, [_object(r, size) for r in drawn], about))
            yield from found


def _is_worth_keeping(name: str, value: object) -> bool:
    """Tell whether one of a task's own fields names the patient, or may name the diagnosis."""
    is_plain = isinstance(value, str | int)
    return is_plain and any(word in name.lower() for word in ("patient", "label", "diag", "choice"))


def _regions(task: Record) -> list[Record]:
    """Gather a task's results by region, since a shape, its label and its answers share an id."""
    if "data" not in task:  # JSON-MIN has each tool's regions under the tool's name
        lists = (value for value in task.values() if isinstance(value, list))
        return [r | {"answers": {}} for found in lists for r in found if isinstance(r, dict)]
    done = [found for found in task.get("annotations", ()) if not found.get("was_cancelled")]
    done = [found for found in done if found.get("ground_truth")] or done
    if len(done) > 1:
        raise InputError(
            f"it has {len(done)} annotations; mark one as the ground truth, or delete the others"
        )
    regions: dict[object, Record] = defaultdict(lambda: {"answers": {}})
    for place, result in enumerate(done[0]["result"] if done else ()):
        region, value = regions[result.get("id", place)], result.get("value", {})
        region |= {name: cell for name, cell in result.items() if name != "value"} | value
        for answer in filter(value.__contains__, ANSWERS):
            region["answers"][result["from_name"]] = "|".join(map(str, np.ravel(value[answer])))
    return [*regions.values()]


def _image_name(fields: Record, shown_as: str | None) -> str:
    """Find the path in the address of a task's image. No address is ever opened."""
    paths = {}
    for name, value in fields.items():
        if isinstance(value, str):
            address = urlsplit(value)
            path = parse_qs(address.query).get("d", [unquote(address.path)])[0]
            if path.lower().endswith(SUFFIXES):
                paths[name] = path
    if shown_as in paths or len(paths) == 1 or (paths and shown_as == ""):
        return paths.get(shown_as or "", next(iter(paths.values())))
    if paths:
        raise InputError(f"it has several images, and none is in a field named {shown_as!r}")
    raise InputError("it names no image file")


def _object(region: Record, size: Size) -> Drawn:
    labels = [word for name, words in region.items() if name.endswith("labels") for word in words]
    return Drawn("|".join(labels), _shape(region, size), region["answers"])


def _shape(region: Record, size: Size) -> Shape | None:
    scale, degrees = np.divide(size, 100), region.get("rotation", 0)
    if "rle" in region:
        return mask_shape(_brush(region["rle"], size))
    if "points" in region:
        return polygon_shape([np.array(region["points"], float) * scale], size)
    if "x" not in region:
        raise InputError("only rectangles, polygons, ellipses and brush masks are read")
    start = scale * (region["x"], region["y"])
    if "radiusX" in region:
        radii = scale * (region["radiusX"], region["radiusY"])
        return polygon_shape([ellipse(start, radii, degrees)], size)
    if "height" not in region:  # a key point
        return None
    stop = start + scale * (region["width"], region["height"])
    return box_shape(turned(corners_of(*start, *stop), start, degrees), size)


def _brush(packed: list[int], size: Size) -> Mask:
    """Unpack a brush's RGBA pixels, whose alpha is the mask.

    The bits hold a count, the width of a value and four widths for a run's length. Each run then
    says whether it repeats one value, which of those widths it uses, its length and its values.
    """
    bits = io.StringIO("".join(f"{byte:08b}" for byte in bytes(packed)))

    def take(count: int) -> int:
        return int(bits.read(count), 2)

    if (total := take(32)) != 4 * size[0] * size[1]:
        raise InputError(f"its brush mask has {total // 4:,} pixels, and not {size[0]}×{size[1]}")
    value_width, length_widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values, done = np.zeros(total, np.uint8), 0
    while done < total:
        repeats, length = take(1), take(length_widths[take(2)]) + 1
        values[done : done + length] = [take(value_width) for _ in range(1 if repeats else length)]
        done += length
    alpha = values[3::4].reshape(size[::-1])
    return np.asarray(alpha > alpha.max() / 2)
