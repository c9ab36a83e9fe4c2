"""LUNA16's tables of points in scans: candidates, marks, nodules and excluded findings."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.tables.table import as_number, read_table, read_text, write_table

SCAN, COORDINATES = "seriesuid", ("coordX", "coordY", "coordZ")
DIAMETER, PROBABILITY = "diameter_mm", "probability"
NODULES, EXCLUDED = "froc/annotations.csv", "froc/annotations_excluded.csv"
"""Beside a cohort's table, or in a run folder. With the first, a report has a FROC curve."""
SCANS = "froc/seriesuids.csv"
UNMEASURED = 10
"""In millimetres: the diameter of an excluded finding whose own is negative."""


@dataclass(frozen=True)
class Points:
    scans: np.ndarray
    places: np.ndarray
    """(points, 3), in world millimetres."""
    values: np.ndarray
    """Each one's probability, diameter or class."""

    def within(self, scans: Collection[str]) -> Points:
        kept = np.array([scan in scans for scan in self.scans], bool)
        return Points(self.scans[kept], self.places[kept], self.values[kept])

    def hit_by(self, marks: np.ndarray) -> np.ndarray:
        """Tell whether each mark (x, y, z) lies inside each finding, as (findings, marks)."""
        diameters = np.where(self.values < 0, UNMEASURED, self.values)
        squared = np.square(self.places[:, None] - marks).sum(axis=2)
        return squared < (diameters[:, None] / 2) ** 2

    def write(self, path: Path, value: str) -> None:
        columns = (SCAN, *COORDINATES, value)
        cells = zip(self.scans, *self.places.T.tolist(), self.values.tolist(), strict=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_table(path, columns, (dict(zip(columns, row, strict=True)) for row in cells))


def points_of(scans: Iterable[str], numbers: Sequence[Sequence[float]] | np.ndarray) -> Points:
    """Make points from `numbers`, which has a row of x, y, z and the value for each."""
    array = np.reshape(numbers, (-1, 4))
    return Points(np.array([*scans], object), array[:, :3], array[:, 3])


def read_points(path: Path, value: str, may_be_empty: bool = False) -> Points:
    names = [name.lower() for name in (*COORDINATES, value)]
    table = read_table(path, [SCAN, *names], may_be_empty)
    rows = [*table.rows.items()]
    numbers = np.array([[as_number(row[name]) for name in names] for _, row in rows]).reshape(-1, 4)
    problems = [Problem(number, f"{SCAN} is empty") for number, row in rows if not row[SCAN]]
    for place, column in np.argwhere(~np.isfinite(numbers)):
        (number, row), name = rows[place], names[column]
        problems.append(Problem(number, f"{table.spellings[name]} {row[name]!r} is not a number"))
    stop_on(problems, path)
    return points_of((row[SCAN] for _, row in rows), numbers)


def read_scans(path: Path) -> list[str]:
    """Read scans' names: one a line, as the challenge has them, or a `seriesuid` column."""
    text = read_text(path)
    if SCAN in text[:10_000].lower():
        names = [row[SCAN] for row in read_table(path, [SCAN]).rows.values()]
    else:
        names = [line.strip(' \t",;') for line in text.splitlines()]
    if not (scans := [*dict.fromkeys(filter(None, names))]):
        raise InputError(f"{path} names no scan")
    return scans
