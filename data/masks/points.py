"""3D Slicer's point lists, .mrk.json and .fcsv, as positions in DICOM's millimetres."""

import csv
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.data.cohort.cases import POSITION, Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.segments import Segment, choose
from thoraxnet.data.storage.files import reading
from thoraxnet.data.tables.table import read_text

SUFFIXES = (".mrk.json", ".fcsv")
SIGNS = {"LPS": (1, 1, 1), "1": (1, 1, 1), "RAS": (-1, -1, 1), "0": (-1, -1, 1)}
"""What turns each coordinate system into LPS. Before version 4.11, Slicer numbered them."""
FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label"

Point = tuple[float, ...]


def is_point_list(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def at_marked_point(row: Row) -> Row:
    """Turn a point list in a row's `mask` into its x, y and z. Any other row stays as it is.

    So does one that does not say which of several points it means: `predict` takes each.
    """
    if not (row.mask and is_point_list(row.mask)):
        return row
    points = read_points(row.mask)
    if len(points) > 1 and not row.segment:
        return row
    try:
        first, *others = choose([*points], row.segment)
    except InputError as error:
        raise InputError(f"point list {row.mask} cannot be used: {error}") from error
    if others:
        raise InputError(f"{row.segment!r} means several points of {row.mask}; give each a row")
    if (given := row.position()) and math.dist(given, points[first]) > 1:
        raise InputError(f"x, y and z are {given}, but {row.mask} marks {points[first]}; keep one")
    position = dict(zip(POSITION, map(str, points[first]), strict=True))
    return replace(row, mask=None, cells=row.cells | position)


def read_points(path: Path) -> dict[Segment, Point]:
    """Give each point's position. Its segment has its label, and its place in the list from 1."""
    with reading(path, "point list"):
        text = read_text(path)
        points = _from_fcsv(text) if path.suffix.lower() == ".fcsv" else _from_json(text)
        if not points:
            raise InputError("it holds no point")
    return {Segment(number, label): point for number, (label, point) in enumerate(points, start=1)}


def _from_json(text: str) -> list[tuple[str, Point]]:
    """List the labelled points. A line across a nodule, or a box, stands for its middle."""
    document = json.loads(text)
    if not isinstance(document, dict) or "markups" not in document:
        raise InputError("it has no 'markups', so it is not from 3D Slicer")
    points = []
    for markup in document["markups"]:
        system, kind = markup.get("coordinateSystem", "LPS"), markup.get("type", "Fiducial")
        if (unit := markup.get("coordinateUnits", "mm")) != "mm" and unit[0] != "mm":
            raise InputError(f"its unit is {unit!r}, but must be mm")
        placed = [
            (point.get("label") or "", _in_lps(point["position"], system))
            for point in markup.get("controlPoints", [])
            if point.get("positionStatus", "defined") == "defined"
        ]
        if kind == "Fiducial":
            points += placed
        elif kind == "ROI":
            points.append((markup.get("name", ""), _in_lps(markup["center"], system)))
        elif kind == "Line" and len(placed) == 2:
            middle = tuple((a + b) / 2 for a, b in zip(placed[0][1], placed[1][1], strict=True))
            points.append((markup.get("name", ""), middle))
        else:
            raise InputError(f"it holds a {kind}; mark each lesion with a point, a line or an ROI")
    return points


def _from_fcsv(text: str) -> list[tuple[str, Point]]:
    """List the labelled points. A file that names no system is from when Slicer had only RAS."""
    lines = [line for line in text.splitlines() if line.strip()]
    comments = (line[1:].partition("=") for line in lines if line.startswith("#"))
    header = {key.strip().lower(): value.strip() for key, _, value in comments}
    columns = header.get("columns", FCSV_COLUMNS).split(",")
    system = header.get("coordinatesystem", "RAS").rstrip(",")
    return [
        (row.get("label") or "", _in_lps([row[axis] for axis in "xyz"], system))
        for row in csv.DictReader((line for line in lines if not line.startswith("#")), columns)
    ]


def _in_lps(position: Sequence[float | str], system: str) -> Point:
    if system not in SIGNS:
        raise InputError(f"its coordinate system is {system!r}, but must be LPS or RAS")
    point = tuple(sign * float(value) for sign, value in zip(SIGNS[system], position, strict=True))
    if not all(map(math.isfinite, point)):
        raise InputError(f"the position {position} is not three numbers")
    return point
