"""Divide cases by a column of the cohort."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from thoraxnet.common.stats.predictions import Predictions, groups, texts
from thoraxnet.common.stats.scores import numbers
from thoraxnet.data.cohort.ratings import by_reader
from thoraxnet.data.errors import InputError

MOST_LEVELS = 30
FEW_NUMBERS = 6
"""A column with no more distinct numbers than this holds categories, such as a stage."""
MISSING = {"", "na", "n/a", "nan", "none", "null", "-", "?", "unknown", "not available"}
GAP = "missing"
"""The category of an empty cell."""


def is_missing(cells: np.ndarray) -> np.ndarray:
    return np.array([cell.lower() in MISSING for cell in cells], bool)


def median_of_lists(cells: np.ndarray) -> np.ndarray:
    """Replace each list of numbers, such as the ratings `1|4|1|1`, by its median.

    The median of whole grades is rounded up, as it is for `--data.task`.
    """
    medians = {}
    for cell in set(cells):
        parts = [part.strip() for part in by_reader(cell)]
        if len(parts) > 1 and np.isfinite(values := numbers(parts)).all():
            median = float(np.median(values))
            medians[cell] = f"{median if (values % 1).any() else math.ceil(median):.12g}"
    return texts(medians.get(cell, cell) for cell in cells) if medians else cells


def as_measurement(cells: np.ndarray) -> np.ndarray | None:
    """Return the column's numbers, with NaN for all else, or None if it holds categories."""
    found = np.isfinite(numbers(list(set(cells))))
    return numbers(cells) if found.sum() > FEW_NUMBERS and found.mean() > 0.5 else None


def require_numbers(name: str, cells: np.ndarray) -> np.ndarray:
    """Read a column of numbers and gaps, and refuse other text, such as `>89` among ages."""
    values = numbers(cells)
    if (text := np.isnan(values) & ~is_missing(cells)).any():
        raise InputError(
            f"the column {name!r} must hold numbers or empty cells, but has {cells[text][0]!r}"
        )
    return values


def as_categories(cells: np.ndarray) -> np.ndarray:
    """Read categories, with `F` and `f` as one under the first spelling in alphabetical order."""
    spellings = {cell.lower(): cell for cell in sorted(set(cells), reverse=True)}
    spellings |= dict.fromkeys(MISSING - {"none"}, GAP)
    return np.array([spellings[cell.lower()] for cell in cells], dtype=object)


def few_categories(asked_by: str, cells: np.ndarray) -> np.ndarray:
    categories = as_categories(cells)
    if len(set(categories)) > MOST_LEVELS:
        raise InputError(f"{asked_by} has over {MOST_LEVELS} different values")
    return categories


def parse_subgroup(request: str) -> tuple[str, np.ndarray]:
    """Split a request such as `age` or `age:50:70` into its column and its cuts."""
    column, *cuts = request.split(":")
    if np.isnan(values := numbers(cuts)).any():
        raise InputError(f"--subgroups {request!r} needs numbers after each colon, as age:50:70")
    return column.strip().lower(), np.unique(values)


def levels(cells: np.ndarray, request: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each level's name and rows. Measurements are cut where asked, or else into thirds."""
    (column, cuts), cells = parse_subgroup(request), median_of_lists(cells)
    if not len(cuts) and as_measurement(cells) is None:
        yield from groups(few_categories(f"--subgroups {column!r}", cells))
        return
    values = require_numbers(column, cells)
    if not len(cuts):
        cuts = np.unique([float(f"{cut:.3g}") for cut in np.nanquantile(values, [1 / 3, 2 / 3])])
    names = [
        f"under {cuts[0]:g}",
        *(f"{low:g} to under {high:g}" for low, high in pairwise(cuts)),
        f"{cuts[-1]:g} or more",
        GAP,
    ]
    level = np.where(np.isnan(values), len(names) - 1, np.searchsorted(cuts, values, "right"))
    for number in np.unique(level):
        yield names[number], np.flatnonzero(level == number)


def subgroups(table: Predictions, request: str) -> list[Predictions]:
    cells = table.columns[parse_subgroup(request)[0]]
    return [table.where(rows, name) for name, rows in levels(cells, request)]
