"""Whether probabilities mean what they say."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import Estimate, undefined, wald
from thoraxnet.common.stats.predictions import Predictions

NOT_PROBABILITIES = "the scores are not probabilities"


@dataclass(frozen=True)
class RiskGroups:
    cases: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray


def risk_groups(table: Predictions) -> RiskGroups:
    """Divide the cases into tenths by score, or fewer groups to keep five cases in each."""
    count = int(np.clip(table.count(table.cases) // 5, 1, 10))
    edges = np.unique(np.quantile(table.score, np.linspace(0, 1, count + 1)[1:-1]))
    group = np.unique(np.searchsorted(edges, table.score), return_inverse=True)[1]
    cases = np.bincount(group, table.weights)
    means = (np.bincount(group, table.weights * v) / cases for v in (table.score, table.label))
    return RiskGroups(cases, *means)


def brier(table: Predictions) -> Estimate:
    if not table.probabilities:
        return undefined(NOT_PROBABILITIES)
    errors, shares = np.square(table.score - table.label), table.weights / table.weights.sum()
    value = float(shares @ errors)
    influence = table.by_cluster(shares * (errors - value))
    if len(influence) < 2:
        return undefined("only one patient", value)
    variance = influence @ influence * len(influence) / (len(influence) - 1)
    return wald(value, variance * variance_inflation(table))


def hosmer_lemeshow(table: Predictions) -> dict[str, object]:
    """Test the calibration by Hosmer and Lemeshow's statistic.

    On held-out cases nothing was fitted, so there are as many degrees of freedom as groups.
    Where a patient's cases err together, the statistic is divided by the design effect.
    """
    if not table.probabilities:
        return {**undefined(NOT_PROBABILITIES)}
    found = risk_groups(table)
    variance = found.predicted * (1 - found.predicted)
    if len(variance) < 3:
        return {**undefined("too few cases or distinct scores for three groups")}
    if not variance.all():
        return {**undefined("a group's scores are all 0 or all 1")}
    errors = table.weights * (table.label - table.score)
    alone = np.square(np.bincount(table.cases, errors)).sum()
    design_effect = max(1, np.square(table.by_cluster(errors)).sum() / alone) if alone else 1
    value = found.cases @ (np.square(found.observed - found.predicted) / variance) / design_effect
    return {"value": float(value), "df": len(variance), "p": float(chdtrc(len(variance), value))}
