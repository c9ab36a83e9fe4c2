"""The metrics at a threshold. A case is called positive when its score is at least that."""

import math
from functools import partial

import numpy as np
import scipy

from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import Estimate, Z, between, undefined, wilson
from thoraxnet.common.stats.predictions import Predictions

NAMES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")
RATIOS = ("lr_positive", "lr_negative")
NO_THRESHOLD = "these scores have no threshold"


def rates(table: Predictions) -> dict[str, Estimate]:
    if not table.has_threshold:
        return dict.fromkeys(NAMES, undefined(NO_THRESHOLD))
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


def likelihood_ratios(table: Predictions) -> dict[str, Estimate]:
    """Estimate how much a positive and a negative call each multiply the odds of disease."""
    if not table.has_threshold:
        return dict.fromkeys(RATIOS, undefined(NO_THRESHOLD))
    inflation = variance_inflation(table)
    return {
        "lr_positive": _ratio(table, table.called, inflation, "positive"),
        "lr_negative": _ratio(table, ~table.called, inflation, "negative"),
    }


def _ratio(table: Predictions, given: np.ndarray, inflation: float, call: str) -> Estimate:
    """Divide the share of positives that were `given` a call by the share of negatives.

    The interval is on the log scale. For one case a patient it is that of Simel et al. (1991).
    """
    sides = [table.weights * (table.label == label) for label in (1, 0)]
    if not all(weights.any() for weights in sides):
        return undefined("only one class")
    top, bottom = (weights[given].sum() / weights.sum() for weights in sides)
    if not bottom:
        return undefined(f"no negative case was called {call}")
    if not top:
        return undefined(f"no positive case was called {call}", 0.0)
    positives, negatives = (weights / weights.sum() for weights in sides)
    influence = table.by_cluster(positives * (given / top - 1) - negatives * (given / bottom - 1))
    if not (variance := inflation * influence @ influence) > 1e-24:
        return undefined("its variance is 0 on these cases", float(top / bottom))
    factor = math.exp(Z * math.sqrt(variance))
    return between(top / bottom, top / bottom / factor, top / bottom * factor)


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
        quantiles = scipy.special.stdtrit([max(1, round(cases) - 1), max(1, patients - 1)], 0.975)
        size = share * (1 - share) / variance * (quantiles[0] / quantiles[1]) ** 2
        return wilson(share, min(cases, size) / inflation)
    inverse = sum(1 / table.count(table.clusters, stratum) for stratum in strata)
    return wilson(share, len(strata) ** 2 / inverse / inflation)
