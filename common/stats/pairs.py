"""Compare scorers of the same cases."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from thoraxnet.common.stats.delong import auc, paired_test
from thoraxnet.common.stats.predictions import Predictions, groups, linked_patients, texts
from thoraxnet.common.stats.rates import rates
from thoraxnet.data.errors import InputError, listing

Pair = tuple[Predictions, Predictions]


def aligned(tables: Sequence[Predictions]) -> list[Predictions]:
    """Give tables of the same cases the same patients and copy groups, or refuse them.

    A table that names no patients takes them from one that does.
    """
    first = next((table for table in tables if (table.patient != table.case).any()), tables[0])
    labels = dict(zip(first.case, first.label, strict=True))
    patients = dict(zip(first.case, first.patient, strict=True))
    result = []
    for table in tables:
        cases = set(table.case)
        sides = ((first, labels.keys() - cases), (table, cases - labels.keys()))
        if faults := [f"only {t.name!r} has {listing(sorted(only))}" for t, only in sides if only]:
            raise InputError(f"the tables must hold the same cases, but {'; '.join(faults)}")
        patient = np.array([patients[case] for case in table.case], dtype=object)
        differing = {
            "labels": table.label != [labels[case] for case in table.case],
            "patients": (table.patient != patient) & (table.patient != table.case).any(),
        }
        for what, rows in differing.items():
            if rows.any():
                raise InputError(
                    f"{first.name!r} and {table.name!r} give different {what} to "
                    f"{listing(sorted(set(table.case[rows])))}"
                )
        result.append(replace(table, patient=patient))
    return _with_shared_copy_groups(result)


def _with_shared_copy_groups(tables: Sequence[Predictions]) -> list[Predictions]:
    """Link in every table the patients whom any of the tables links."""
    names = [
        np.where(table.copy_group == "", "", f"{number}/" + table.copy_group)
        for number, table in enumerate(tables)
    ]
    linked = linked_patients(np.concatenate([t.patient for t in tables]), np.concatenate(names))
    shares = np.split(linked, np.cumsum([len(table.case) for table in tables])[:-1])
    return [replace(t, copy_group=share) for t, share in zip(tables, shares, strict=True)]


def ranked_alike(tables: Sequence[Predictions]) -> list[Predictions]:
    """Put scorers on one footing, so that each has the same AUC alone as in any of its tests.

    If the cross-validated ones share their folds, the others are ranked within those folds too.
    If they do not, the folds of each are pooled.
    """
    models = [table for table in tables if table.cross_validated]
    if not models:
        return [*tables]
    if all(_same_folds(models[0], model) for model in models[1:]):
        return [_in_folds_of(models[0], table) for table in tables]
    return [replace(table, pooled=table.has_folds) for table in tables]


def compare_pairs(pairs: Sequence[Pair], *, as_given: bool = False) -> list[dict[str, Any]]:
    """Test each pair, and correct each kind of test over all the pairs by Holm's method.

    Each pair is first `ranked_alike`, unless it is to be tested `as_given`.
    """
    results = []
    for whole_a, whole_b in pairs:
        a, b = whole_a.on_cases_of(whole_b), whole_b.on_cases_of(whole_a)
        if not as_given:
            a, b = ranked_alike([a, b])
        first, second = auc(a), auc(b)
        result = {"a": a.name, "b": b.name, "auc_a": first.value, "auc_b": second.value}
        result |= paired_test(first, second) | {"kappa": kappa(a, b), "cases": a.count(a.cases)}
        if a.pooled or b.pooled:
            result["ranked"] = "with the folds pooled"
        elif a.borrowed_folds or b.borrowed_folds:
            result["ranked"] = "within the same folds"
        elif len(first.by_cell) > 1 and _same_folds(a, b):
            gaps = np.array([first.by_cell[cell] - second.by_cell[cell] for cell in first.by_cell])
            result["p_corrected_t"] = corrected_t(gaps, folds=len(set(a.fold)))
            result["p_wilcoxon"] = wilcoxon(gaps)
        results.append(result)
    for name in ("p", "p_corrected_t", "p_wilcoxon"):
        tested = [result for result in results if result.get(name) is not None]
        for result, adjusted in zip(tested, holm([r[name] for r in tested]), strict=True):
            result[f"{name}_holm"] = adjusted
    return results


def _in_folds_of(model: Predictions, other: Predictions) -> Predictions:
    """Rank `other` within the model's folds if it has none of its own.

    Where folds are sites, ranking within them and across them are different tasks, and a model
    would otherwise differ from a copy of its own scores.
    """
    if other.has_folds:
        return other
    rows, folds, repeats = [], [], []
    for name, members in groups(model.passes):
        fold_of = dict(zip(model.case[members], model.fold[members], strict=True))
        shared = np.flatnonzero([case in fold_of for case in other.case])
        rows.append(shared)
        folds += [fold_of[case] for case in other.case[shared]]
        repeats += [f"{name}/{cell}" for cell in other.cells[shared]]
    repeated = other.where(np.concatenate(rows))
    return replace(repeated, fold=texts(folds), repeat=texts(repeats), borrowed_folds=True)


def _same_folds(a: Predictions, b: Predictions) -> bool:
    shared = (a.on_cases_of(b), b.on_cases_of(a))
    held = [set(zip(table.cells, table.case, strict=True)) for table in shared if any(table.fold)]
    return len(held) == 2 and len(set(a.fold)) > 1 and held[0] == held[1]


def rate_gaps(a: Predictions, b: Predictions, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Subtract b's rates from a's in each fold that defines them. Both have the same rows."""
    folds = [(rates(a.where(rows)), rates(b.where(rows))) for _, rows in groups(a.cells)]
    values = {name: [(x[name]["value"], y[name]["value"]) for x, y in folds] for name in names}
    return {
        name: np.array([x - y for x, y in both if x is not None and y is not None])
        for name, both in values.items()
    }


def holm(values: Sequence[Any]) -> list[float]:
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(np.sort(values) * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1).tolist()


def corrected_t(differences: np.ndarray, folds: int) -> float | None:
    """Return the p of Nadeau and Bengio's t-test, which allows for shared training data."""
    variance = differences.var(ddof=1) * (1 / len(differences) + 1 / (folds - 1))
    if variance < 1e-24:
        return 1.0 if abs(differences.mean()) < 1e-12 else None
    t = abs(differences.mean()) / math.sqrt(variance)
    return float(2 * scipy.special.stdtr(len(differences) - 1, -t))


def wilcoxon(differences: np.ndarray) -> float:
    """Return the p of Wilcoxon's signed-rank test.

    It is exact below 50 pairs with no ties or zeros, and else normal with a continuity correction.
    """
    rounded = differences.round(12)  # AUCs are fractions, and rounding error would break ties
    if not rounded.any():
        return 1.0
    exact = len(rounded) < 50 and rounded.all() and len(set(np.abs(rounded))) == len(rounded)
    method = "exact" if exact else "asymptotic"
    return float(scipy.stats.wilcoxon(rounded, correction=True, method=method).pvalue)


def kappa(a: Predictions, b: Predictions) -> float | None:
    """Compute Cohen's kappa of the calls, with repeats over every pairing of a case's calls."""
    a, b = a.on_cases_of(b), b.on_cases_of(a)
    if not (a.has_threshold and b.has_threshold and len(a.case)):
        return None
    first, second = (np.bincount(table.cases, table.weights * table.called) for table in (a, b))
    disagree = (first + second - 2 * first * second).mean()
    by_chance = first.mean() + second.mean() - 2 * first.mean() * second.mean()
    return float(1 - disagree / by_chance) if by_chance > 1e-12 else None
