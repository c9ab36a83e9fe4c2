"""How the cases were scanned: the columns of the report's table, and the subgroups by them."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.subgroups import GAP, as_categories, as_measurement, levels
from thoraxnet.data.cohort.cases import ACQUISITION
from thoraxnet.data.errors import InputError

MOST_LISTED = 10
"""Rarer kernels and manufacturers share a row."""


def acquisition_columns(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Pick the columns that say how each case was scanned."""
    return {name: _with_rare_joined(columns[name]) for name in ACQUISITION if name in columns}


def acquisition_subgroups(table: Predictions) -> list[str]:
    """Name the acquisition columns that divide the cases. Of two that do so alike, the later."""
    by_division = {}
    for name in filter(table.columns.__contains__, ACQUISITION):
        with suppress(InputError):  # nobody asked for it, so an unfit column stops nothing
            found = dict(levels(table.columns[name], name))
            if len(found.keys() - {GAP}) > 1:
                by_division[frozenset(rows.tobytes() for rows in found.values())] = name
    return [*by_division.values()]


def _with_rare_joined(cells: np.ndarray) -> np.ndarray:
    if as_measurement(cells) is not None:
        return cells
    categories = as_categories(cells)
    listed = [level for level, _ in Counter(sorted(categories)).most_common(MOST_LISTED)]
    return np.where(np.isin(categories, [*listed, GAP]), cells, "other")
