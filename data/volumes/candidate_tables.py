"""Read the positions that another detector, or a reader, proposes in some scans."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.errors import InputError, Problem, listing, stop_on
from thoraxnet.data.importers.luna16.tables import COORDINATES, SCAN
from thoraxnet.data.masks.points import is_point_list, read_points
from thoraxnet.data.tables.table import MissingColumns, Table, as_number, read_table
from thoraxnet.data.volumes.whole_scans import ScanFile, stem_of

NAMING = (SCAN, "scan", "patient")
"""The columns that may say which scan a row is in. The first that a table has counts."""


def read_candidates(path: Path, scans: Sequence[ScanFile]) -> dict[str, np.ndarray]:
    """Give the positions (n, 3) in each of these scans, by its name. Other scans' are passed over.

    A table has LUNA16's columns or a cohort's. For one scan, a point list of Slicer's will do too.
    """
    named = {"": [*read_points(path).values()]} if is_point_list(path) else _by_name(path)
    if [*named] == [""]:
        if len(scans) > 1:
            raise InputError(
                f"{path} must say which scan each position is in, in a column {SCAN} or patient"
            )
        return {scans[0].name: np.array(named[""])}
    aliases = [[*map(_composed, (s.name, s.series, stem_of(s.image), s.patient))] for s in scans]
    uses = Counter(alias for of_scan in aliases for alias in set(of_scan))
    found = {}
    for scan, of_scan in zip(scans, aliases, strict=True):
        matches = [alias for alias in of_scan if alias and alias in named]
        if matches and matches[0] != of_scan[0] and uses[matches[0]] > 1:
            raise InputError(
                f"{path} names {matches[0]!r}, which fits several scans; name one as {scan.name!r}"
            )
        found[scan.name] = np.reshape(named[matches[0]] if matches else [], (-1, 3))
    if not any(map(len, found.values())):
        raise InputError(
            f"{path} has none of the scans: it names {listing([*named])}, and they are "
            f"{listing([*found])}"
        )
    return found


def _composed(name: str) -> str:
    """Spell accents one way, since macOS stores them apart from their letters in file names."""
    return unicodedata.normalize("NFC", name)


def _by_name(path: Path) -> dict[str, list[tuple[float, ...]]]:
    table, axes = _read(path)
    column = next((name for name in NAMING if name in table.columns), "")
    named, problems = defaultdict(list), []
    for number, row in table.rows.items():
        cells = [row[axis] for axis in axes]
        if not np.isfinite(world := tuple(map(as_number, cells))).all():
            problems.append(Problem(number, f"the position {listing(cells)} is not three numbers"))
        if column and not row[column]:
            problems.append(Problem(number, f"{column} is empty"))
        named[_composed(row.get(column, ""))].append(world)
    stop_on(problems, path)
    return named


def _read(path: Path) -> tuple[Table, Sequence[str]]:
    """Read a table, and give the names of its three coordinates."""
    for axes in ([name.lower() for name in COORDINATES], POSITION):
        try:
            return read_table(path, axes, text=NAMING), axes
        except MissingColumns as error:
            lacking = error
    raise InputError(f"{lacking}. LUNA16's {listing(COORDINATES)} will do too")
