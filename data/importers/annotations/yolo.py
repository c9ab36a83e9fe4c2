"""YOLO text, a file for each image. A line is a class's number, and then a box's centre, width and
height, or a polygon's corners. All are shares of the image's width and height."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import (
    Annotated,
    Drawn,
    Size,
    box_shape,
    polygon_shape,
    reading_part,
)
from thoraxnet.data.storage.files import files_under
from thoraxnet.data.tables.table import read_text

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
OBJECT = re.compile(r"\d+(\s+[-\d.e]+){4}")
SETTINGS = (".yaml", ".yml")


def read_export(export: ExportFolder) -> Iterator[Annotated]:
    files = files_under(export.root)
    names = _class_names(files)
    # In the pose format, key points such as callipers follow each box, and look like a polygon.
    has_key_points = any("kpt_shape" in _settings_in(file) for file in files)
    if export.source.suffix.lower() not in SETTINGS:
        files = export.files(".txt")
    for file in files:
        if file.suffix.lower() != ".txt" or file.name.lower() in NAME_LISTS:
            continue
        parts = file.relative_to(export.root).parts
        name = "/".join("images" if part == "labels" else part for part in parts)
        lines = _lines(file)
        if not (export.has_image(name) or any(map(OBJECT.match, lines))):
            continue  # a list of images, or a note
        with reading_part(file):
            entry, size = export.image(name, file)
        objects = []
        for number, line in enumerate(lines, start=1):
            with reading_part(f"{file}, line {number}"):
                if line:
                    words = line.split()
                    objects.append(_object(words[:5] if has_key_points else words, names, size))
        yield Annotated(entry, objects)


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file).splitlines()] if file.stat().st_size else []


def _class_names(files: list[Path]) -> dict[int, str]:
    """Read the classes from `data.yaml`, `classes.txt` or the like. All such files must agree."""
    found = {}
    for file in files:
        with reading_part(file):
            if file.name.lower() in NAME_LISTS:
                found[file] = dict(enumerate(filter(None, _lines(file))))
            elif isinstance(names := _settings_in(file).get("names"), list | dict) and names:
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                found[file] = {int(number): str(name) for number, name in pairs}
    first = next(iter(found.values()), {})
    if any(names != first for names in found.values()):
        raise InputError(f"{listing([*map(str, found)])} name different classes; keep one")
    return first


def _settings_in(file: Path) -> dict[str, object]:
    if file.suffix.lower() not in SETTINGS:
        return {}
    try:
        # This loader leaves a class such as `no` or `01` as text.
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"it is not valid YAML: {error}") from error
    return settings if isinstance(settings, dict) else {}


def _object(words: list[str], names: dict[int, str], size: Size) -> Drawn:
    number, *values = map(float, words)
    values = values[: len(values) // 2 * 2]  # without a detector's confidence, or a track's number
    if not number.is_integer() or (names and number not in names):
        raise InputError(f"its class is {words[0]!r}, but the classes are numbered {[*names]}")
    if len(values) < 4 or not all(-0.2 <= value <= 1.2 for value in values):
        raise InputError(
            f"it is {' '.join(words[:9])!r}, but must be a class and then a box or a polygon, as "
            "shares of the image from 0 to 1"
        )
    category = names.get(int(number), f"class {int(number)}")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) > 2:
        return Drawn(category, polygon_shape([points], size))
    centre, extent = points
    return Drawn(category, box_shape([centre - extent / 2, centre + extent / 2], size))
