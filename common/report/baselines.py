"""The baselines that a model must clear: size, short axis, the outline's shape and shortcuts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import SHAPE_SCORE, SHORTCUT, RunFolder
from thoraxnet.common.stats.clinical import COMBINED
from thoraxnet.common.stats.pairs import Pair, compare_pairs
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import once_each
from thoraxnet.common.stats.subgroups import is_missing, numbers, require_numbers
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE, SIZE_UNIT

REVERSED = ", reversed"
"""It ends the name under which a baseline is shown, if it was tested in reverse."""
METHODS = {
    SIZE: "Lesion size alone served as a baseline, with larger lesions taken as more suspicious.",
    SHORT_AXIS: "The short axis alone served as another baseline.",
    SHAPE_SCORE: (
        "The baseline “outline shape alone” was a ridge logistic regression on measures of the "
        "outline that do not depend on its size, such as how round and how compact it is. It was "
        "fitted on the training cases."
    ),
    SHORTCUT: (
        "To check for confounding, a shortcut model (“shortcuts alone”) was fitted that could not "
        "see the lesion. It used boosted decision stumps on how each case was acquired and "
        "stored, and never scored a patient whom it had been fitted on."
    ),
}


def describe_baseline(name: str, run: RunFolder | None) -> str:
    """Describe a baseline for the methods."""
    definitions = {SIZE: size_definition(run), SHORT_AXIS: _short_axis_definition(run)}
    return f"{METHODS[name]} {definitions.get(name, '')}".strip()


def size_definition(run: RunFolder | None) -> str:
    """Say what lesion size is, as far as a run tells."""
    if run is None:
        return ""
    if run.about.cohort.get("gives_size"):
        return "Lesion size was taken from the cohort table."
    if not _is_ct(run):
        unit = "millimetres" if run.about.cohort.get(SIZE_UNIT) == "mm" else "pixels"
        size = f"Lesion size is the diameter, in {unit}, of a circle with the area of the lesion."
        if run.about.cohort.get("has_only_boxes"):
            return f"{size} A lesion with only a box was taken as the ellipse that fills it."
        return size
    return "Lesion size is the equivalent diameter of the lesion's mask, in millimetres."


def _short_axis_definition(run: RunFolder | None) -> str:
    if run is None:
        return ""
    if run.about.cohort.get("gives_short_axis"):
        return "It was taken from the cohort table."
    where = " in an axial slice" if _is_ct(run) else ""
    return f"It is the lesion's width across its longest diameter{where}."


def _is_ct(run: RunFolder) -> bool:
    """Tell scans from 2D images. In earlier releases, radiomics read only scans."""
    about = run.about
    return about.inputs == "ct" or (
        about.inputs == "features" and about.cohort.get("has_volumes", True)
    )


def baselines_in(table: Predictions) -> list[Predictions]:
    """Return each baseline that the table has a column for, on the cases that have a value."""
    # A case has one size, but each fold fits its own models of the shape and the shortcuts.
    found = [_column_alone(once_each(table), SIZE)]
    if SHORT_AXIS in table.columns and _is_numeric(table.columns[SHORT_AXIS]):
        found.append(_column_alone(once_each(table), SHORT_AXIS))
    found += [_column_alone(table, column) for column in (SHAPE_SCORE, SHORTCUT)]
    return [baseline for baseline in found if baseline]


def _is_numeric(cells: np.ndarray) -> bool:
    """Tell whether a column is no list of categories, such as `<10` and `≥10`."""
    return bool((np.isfinite(numbers(cells)) | is_missing(cells)).all())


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
    tests = compare_pairs(pairs, as_given=True)
    backwards = [t["b"] != COMBINED and t["auc_b"] is not None and t["auc_b"] < 0.5 for t in tests]
    if not any(backwards):
        return tests
    retests = compare_pairs(
        [
            (model, replace(baseline, score=-baseline.score) if reverse else baseline)
            for (model, baseline), reverse in zip(pairs, backwards, strict=True)
        ],
        as_given=True,
    )
    for retest, test, reverse in zip(retests, tests, backwards, strict=True):
        if reverse:
            retest |= {"reversed": True, "kappa": test["kappa"]}
    return retests


def as_tested(
    baselines: Sequence[Predictions], tests: Sequence[Mapping[str, Any]]
) -> list[Predictions]:
    """Reverse those that were tested in reverse, so that a page shows one AUC for each."""
    backwards = {test["b"] for test in tests if test.get("reversed")}
    return [_reversed(one) if one.name in backwards else one for one in baselines]


def _reversed(table: Predictions) -> Predictions:
    uncut = replace(table, threshold=table.threshold * np.nan, probabilities=False)
    return replace(uncut, name=table.name + REVERSED, score=-table.score)
