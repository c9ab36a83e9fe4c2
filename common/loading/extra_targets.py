"""Other columns of the cohort, as targets that only training sees. No torch."""

from collections.abc import Mapping, Sequence

import numpy as np

from thoraxnet.data.table import as_number
from thoraxnet.data.tasks import by_reader


def names_in(setting: list[str] | str | None) -> list[str]:
    names = setting.split(",") if isinstance(setting, str) else setting or []
    return [name.strip().lower() for name in names if name.strip()]


def read_targets(columns: Mapping[str, np.ndarray], names: Sequence[str], cases: int) -> np.ndarray:
    """(cases, names). Several readers' `4|5|5` give their mean, and anything else NaN."""
    cells = (columns.get(name, [""] * cases) for name in names)
    means = [[np.mean([*map(as_number, by_reader(c) or [""])]) for c in own] for own in cells]
    return np.reshape(means, (len(names), cases)).T


def standardised(targets: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Training cases get their ranks as z-scores, which no outlier upsets. Others get NaN."""
    scores = np.full(targets.shape, np.nan, np.float32)
    for column, values in enumerate(targets[training].T):
        known = np.isfinite(values)
        if len(np.unique(values[known])) > 1:
            ordered = np.sort(values[known])
            ranks = np.add(*(np.searchsorted(ordered, values[known], s) for s in ("left", "right")))
            scores[training[known], column] = (ranks - ranks.mean()) / ranks.std()
    return scores
