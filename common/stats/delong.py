"""The AUC, DeLong's variance and the paired test, for any design.

Each patient has an influence on the AUC: the sum, over all their rows, of DeLong's placement
values less their mean. The variance is the sum of the squared influences. For one row a patient
that is DeLong's variance. For several cases a patient it is Obuchowski's. A repeat adds to a
patient's influence, and never adds a patient. The patients of one copy group count as one.

DeLong's variance takes the model as fixed. In cross-validation it is not, which `excess_variance`
allows for.
"""

import math
from dataclasses import dataclass

import numpy as np

from thoraxnet.common.stats.estimate import Estimate, Z, between, undefined, wald
from thoraxnet.common.stats.predictions import Predictions, groups

EXCESS_BY_AUC = {0.65: 1.2, 0.85: 0.14}
"""What cross-validation adds to a variance, as a share of it. Linear between, and level beyond."""


@dataclass(frozen=True)
class Auc:
    by_cell: dict[str, float]
    influence: np.ndarray | None
    """None where a class is down to one patient, whose spread cannot be known."""
    fewest: int
    """The patients of the rarer class."""
    left_out: int
    """The cells with one class."""
    cross_validated: bool
    """Whether each fold's scores came from a model that learned from the other folds."""

    @property
    def value(self) -> float | None:
        return float(np.mean(list(self.by_cell.values()))) if self.by_cell else None

    @property
    def excess_variance(self) -> float:
        """The share by which a variance must grow, because folds train on each other's cases.

        Two patients in different folds each help to score the other. Whatever a model learned by
        chance thus enters the estimate twice, and a fixed model's variance counts it once. That
        part is the whole variance on noise, which about doubles, and fades as the signal takes
        over. A table does not show the part itself, so the AUC stands in for it, by a rule that
        benchmarks/coverage.py checks.
        """
        if not self.cross_validated:
            return 0.0
        area = 0.5 if self.value is None else self.value
        return float(np.interp(area, [*EXCESS_BY_AUC], [*EXCESS_BY_AUC.values()]))

    @property
    def fixed_variance(self) -> float:
        """DeLong's variance, or NaN where there is none."""
        return math.nan if self.influence is None else float(self.influence @ self.influence)

    @property
    def variance(self) -> float:
        return self.fixed_variance * (1 + self.excess_variance)

    @property
    def why_undefined(self) -> str:
        if self.value is None:
            return "only one class" + (" in each fold" if self.left_out > 1 else "")
        return "a class has only one patient" if self.influence is None else ""


def auc(table: Predictions, pooled: bool = False) -> Auc:
    """Compute the mean of the AUCs within folds or, `pooled`, within passes over all the cases."""
    by_cell, left_out = {}, 0
    placed: list[tuple[np.ndarray, np.ndarray]] = []
    for cell, rows in groups(table.passes if pooled else table.cells):
        sides = rows[table.label[rows] == 1], rows[table.label[rows] == 0]
        if not all(map(len, sides)):
            left_out += 1
            continue
        positives, negatives = (table.score[side] for side in sides)
        placements = _share_below(positives, negatives), 1 - _share_below(negatives, positives)
        by_cell[cell] = float(placements[0].mean())
        placed += zip(sides, placements, strict=True)
    fewest = min(table.count(table.clusters, table.label == label) for label in (0, 1))
    if not by_cell or fewest < 2:
        return Auc(by_cell, None, fewest, left_out, table.cross_validated)

    influence, overall = np.zeros(len(table.label)), np.mean(list(by_cell.values()))
    for side, values in placed:
        if (patients := table.count(table.clusters, side)) > 1:
            spread = (values - values.mean()) * math.sqrt(patients / (patients - 1))
        else:  # a class's only patient in this fold can differ only from the other folds
            spread = (values - overall) * math.sqrt(fewest / (fewest - 1))
        influence[side] = spread / len(side)
    influence = table.by_cluster(influence) / len(by_cell)
    return Auc(by_cell, influence, fewest, left_out, table.cross_validated)


def variance_inflation(table: Predictions) -> float:
    """Return the factor on any metric's variance, which is 1 for a fixed model."""
    return 1 + auc(table).excess_variance if table.cross_validated else 1.0


def plain_auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    """Compute the AUC alone, of cases that were each scored once."""
    positives, negatives = scores[labels == 1], scores[labels == 0]
    return (
        float(_share_below(positives, negatives).mean())
        if len(positives) and len(negatives)
        else None
    )


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the share of `others` below each score. A tie counts half."""
    others = np.sort(others)
    below = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return below / (2 * len(others))


def wald_interval(area: Auc) -> Estimate:
    """Return the symmetric interval, which for a fixed model is that of pROC's `ci.auc`."""
    if area.value is None or area.influence is None:
        return undefined(area.why_undefined, area.value)
    return wald(area.value, area.variance)


def logit_interval(area: Auc) -> Estimate:
    """Return the interval on the logit scale, which keeps its coverage near an AUC of 1."""
    value = area.value
    if value in (0, 1):
        # No variance to go by. But `fewest` pairs that share no patient all fell one way.
        bound = 0.025 ** (1 / area.fewest)
        estimate = between(1, bound, 1) if value else between(0, 0, 1 - bound)
        estimate["note"] = "complete separation: the interval is an exact, conservative bound"
    elif value is None or area.influence is None:
        estimate = undefined(area.why_undefined, value)
    elif not (variance := area.variance) > 1e-24:
        estimate = undefined("its variance is 0 on these cases", value)
    else:
        odds, spread = value / (1 - value), Z * math.sqrt(variance) / (value * (1 - value))
        low, high = (odds * math.exp(sign * min(spread, 500)) for sign in (-1, 1))
        estimate = between(value, low / (1 + low), high / (1 + high))
    if area.left_out and value is not None:
        estimate["note"] = f"folds with only one class are left out: {area.left_out}"
    return estimate


def paired_test(a: Auc, b: Auc) -> dict[str, float | str | None]:
    """Test two scorers of the same patients by DeLong's two-sided test.

    What two cross-validated models learned by chance does not cancel in their difference, as
    the patients' difficulty does. So their excess variances add, up to the share on noise.
    """
    difference = None if a.value is None or b.value is None else a.value - b.value
    result: dict[str, float | str | None] = dict.fromkeys(("low", "high", "z", "p"))
    if difference is None or a.influence is None or b.influence is None:
        result["undefined"] = a.why_undefined or b.why_undefined
    elif (variance := float(np.square(a.influence - b.influence).sum())) > 1e-24:
        excess = sum(area.fixed_variance * area.excess_variance for area in (a, b))
        variance += min(excess, variance * max(EXCESS_BY_AUC.values()))
        z, interval = difference / math.sqrt(variance), wald(difference, variance, least=-1)
        result |= {"low": interval["low"], "high": interval["high"], "z": z}
        result["p"] = math.erfc(abs(z) / math.sqrt(2))
    elif abs(difference) < 1e-12:
        result |= {"z": 0.0, "p": 1.0}  # they rank the cases alike
    else:
        result["undefined"] = "the difference has no variance"
    return {"auc_difference": difference, **result}
