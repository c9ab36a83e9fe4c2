"""Feature tables: a row for each case, and a column for each feature."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import orjson

from thoraxnet.data.cohort.cases import OWN_COLUMNS
from thoraxnet.data.errors import InputError, Problem, listing, stop_on
from thoraxnet.data.radiomics.names import DIAGNOSTICS, FEATURE
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.tables.table import GAPS, as_number, guarded, read_table


def write_features(path: Path, cases: Sequence[str], names: list[str], values: np.ndarray) -> None:
    """Write a CSV file with `case` and then the features. NaN becomes an empty cell."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(map(guarded, ["case", *names]))
        first_cell = csv.writer(file, lineterminator="")
        for case, row in zip(cases, values, strict=True):
            first_cell.writerow([guarded(case), ""])
            # orjson finds the same shortest digits as `repr`, ten times as fast.
            file.write(orjson.dumps(row.tolist())[1:-1].decode().replace("null", "") + "\n")


def read_features(
    path: Path, not_features: Collection[str]
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the features' names, and each case's values. An empty cell is NaN.

    If any column has a name like PyRadiomics', only such columns are features.
    """
    table = read_table(path, ["case"])
    names = [name for name in table.columns if not name.startswith(DIAGNOSTICS)]
    others = [name for name in names if name not in {*OWN_COLUMNS, "synthetic", *not_features}]
    names = [name for name in names if FEATURE.fullmatch(name)] or others
    if not names:
        raise InputError(f"{path} has no column of features, only {listing(table.columns)}")
    values, problems = {}, []
    counts = Counter(row["case"] for row in table.rows.values())
    for number, row in table.rows.items():
        if counts[row["case"]] > 1 or not row["case"]:
            problems.append(Problem(number, f"case {row['case']!r} is empty, or comes twice"))
        numbers = np.array([as_number(row[name]) for name in names])
        odd = (names[place] for place in np.flatnonzero(~np.isfinite(numbers)))
        if name := next((name for name in odd if row[name].lower() not in GAPS), None):
            problems.append(Problem(number, f"{name} is {row[name]!r}, which is not a number"))
        values[unicodedata.normalize("NFC", row["case"])] = numbers
    stop_on(problems, path)
    return [table.spellings[name] for name in names], values
