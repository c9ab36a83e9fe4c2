"""Feature tables: a row for each case, and a column for each feature."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import OWN_COLUMNS
from thoraxnet.data.errors import InputError, Problem, listing, stop_on
from thoraxnet.data.radiomics.names import DIAGNOSTICS, FEATURE
from thoraxnet.data.tables.table import as_number, read_table, write_table

GAPS = {"", "na", "n/a", "nan", "#n/a"}


def write_features(path: Path, cases: Sequence[str], names: list[str], values: np.ndarray) -> None:
    """Write a CSV file with `case` and then the features. NaN becomes an empty cell."""
    columns = ["case", *names]
    rows = (
        dict(zip(columns, [case, *(v if v == v else "" for v in row.tolist())], strict=True))
        for case, row in zip(cases, values, strict=True)
    )
    write_table(path, columns, rows)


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
