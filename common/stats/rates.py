"""The metrics at a threshold. A case is called positive when its score is at least that."""

from functools import partial

import numpy as np
from scipy.special import stdtrit

from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import Estimate, between, undefined, wilson
from thoraxnet.common.stats.predictions import Predictions

NAMES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")


def rates(table: Predictions) -> dict[str, Estimate]:
    if not table.has_threshold:
        return dict.fromkeys(NAMES, undefined("these scores have no threshold"))
    positive, called = table.label == 1, table.called
    rate = partial(_rate, table, positive == called, variance_inflation(table))
    # F1 is a rising function of the share of true positives among all but the true negatives.
    overlap = rate([positive | called], "no case is, or was called, positive")
    value, low, high = overlap["value"], overlap.get("low"), overlap.get("high")
    if value is not None and low is not None and high is not None:
        overlap = between(*(2 * share / (1 + share) for share in (value, low, high)))
    return {
        "accuracy": rate([np.ones_like(called)], "no case"),
        "balanced_accuracy": rate([positive, ~positive], "only one class"),
        "sensitivity": rate([positive], "no positive case"),
        "specificity": rate([~positive], "no negative case"),
        "ppv": rate([called], "no case was called positive"),
        "npv": rate([~called], "no case was called negative"),
        "f1": overlap,
    }


def confusion(table: Predictions) -> np.ndarray:
    """Count cases by label (rows) and by call (columns), averaged over the repeats."""
    return np.bincount(2 * table.label + table.called, table.weights, minlength=4).reshape(2, 2)


def _rate(
    table: Predictions, right: np.ndarray, inflation: float, strata: list[np.ndarray], why: str
) -> Estimate:
    """Estimate the share that is right, averaged over strata, with Wilson's interval.

    Wilson's sample size is the number of independent cases that would be as precise as these
    patients are, with Korn and Graubard's allowance for few patients, and never more than the
    cases that there are. It is then divided by the `inflation` that cross-validation brings.
    """
    if not all(stratum.any() for stratum in strata):
        return undefined(why)
    share, influence, cases = 0.0, np.zeros(len(right)), 0.0
    for stratum in strata:
        weights = table.weights * stratum
        mean = weights[right].sum() / weights.sum()
        share += mean / len(strata)
        influence += weights * (right - mean) / weights.sum() / len(strata)
        cases += weights.sum()
    share = min(1.0, round(share, 14))
    variance = np.square(table.by_cluster(influence)).sum()
    if variance > 1e-24:
        patients = table.count(table.clusters, np.any(strata, axis=0))
        quantiles = stdtrit([max(1, round(cases) - 1), max(1, patients - 1)], 0.975)
        size = share * (1 - share) / variance * (quantiles[0] / quantiles[1]) ** 2
        return wilson(share, min(cases, size) / inflation)
    inverse = sum(1 / table.count(table.clusters, stratum) for stratum in strata)
    return wilson(share, len(strata) ** 2 / inverse / inflation)
