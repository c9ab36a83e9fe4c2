"""The baselines that a model must clear: lesion size, the outline's shape, and shortcuts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import SHAPE_SCORE, SHORTCUT
from thoraxnet.common.stats.clinical import COMBINED
from thoraxnet.common.stats.pairs import Pair, compare_pairs
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import once_each
from thoraxnet.common.stats.subgroups import require_numbers
from thoraxnet.data.cohort.sizes import SIZE, SIZE_FROM_MASKS

METHODS = {
    SIZE: f"Lesion size alone takes larger as positive. {SIZE_FROM_MASKS}",
    SHAPE_SCORE: (
        "Outline shape alone is a ridge logistic regression on measures of the outline that do not "
        "depend on its size, such as how round and how compact it is. It was fitted on the "
        "training cases."
    ),
    SHORTCUT: (
        "Shortcuts alone is a model of boosted stumps on what is not the lesion: frame size, file "
        "format, spacing, scanner, missing modes and masks, padding, burnt-in marks, and a table's "
        "columns that number the rows or restate the label. It was fitted on the training cases "
        "or, in a cohort that holds none, cross-fitted by patient."
    ),
}


def baselines_in(table: Predictions) -> list[Predictions]:
    """Return each baseline that the table has a column for, on the cases that have a value."""
    # A case has one size, but each fold fits its own models of the shape and the shortcuts.
    found = [_column_alone(once_each(table), SIZE)]
    found += [_column_alone(table, column) for column in (SHAPE_SCORE, SHORTCUT)]
    return [baseline for baseline in found if baseline]


def _column_alone(table: Predictions, column: str) -> Predictions | None:
    if column not in table.columns:
        return None
    values = require_numbers(column, table.columns[column])
    alone = replace(table, name=column, score=values, threshold=values * np.nan)
    known = np.isfinite(values)
    return replace(alone, probabilities=False).where(known) if known.any() else None


def separation(area: float | None) -> float:
    """Return how well an AUC separates the classes in either direction: 0.02 gives 0.98."""
    return 0 if area is None else max(area, 1 - area)


def compare_with_baselines(pairs: Sequence[Pair]) -> list[dict[str, Any]]:
    """Test each scorer against a baseline, taking the baseline in its better direction.

    One with an AUC below 0.5 is reversed, and its entry then has `reversed` and the higher AUC.
    """
    tests = compare_pairs(pairs)
    backwards = [t["b"] != COMBINED and t["auc_b"] is not None and t["auc_b"] < 0.5 for t in tests]
    if not any(backwards):
        return tests
    retests = compare_pairs(
        [
            (model, replace(baseline, score=-baseline.score) if reverse else baseline)
            for (model, baseline), reverse in zip(pairs, backwards, strict=True)
        ]
    )
    for retest, test, reverse in zip(retests, tests, backwards, strict=True):
        if reverse:
            retest |= {"reversed": True, "kappa": test["kappa"]}
    return retests
