"""Whether probabilities mean what they say."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, expit

from thoraxnet.common.stats.curves import Band
from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import Estimate, Z, between, undefined, wald
from thoraxnet.common.stats.logistic import clipped_logit, fit_logistic
from thoraxnet.common.stats.predictions import Predictions

NOT_PROBABILITIES = "the scores are not probabilities"
LINE = ("calibration_intercept", "calibration_slope")
ROUNDING = 1e-6
"""A score of 0 or 1 is taken as rounded by this much, or its log-odds would decide a fit alone."""
FEWEST_TO_BEND = 20
"""With fewer cases in the rarer class, the calibration curve is straight in log-odds."""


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


def calibration_line(table: Predictions) -> dict[str, Estimate]:
    """Estimate the calibration intercept and slope, which are 0 and 1 for perfect probabilities.

    Both come from a logistic regression of the label on the scores' log-odds. For the intercept,
    the slope is held at 1.
    """
    if why := _why_no_fit(table):
        return dict.fromkeys(LINE, undefined(why))
    log_odds = clipped_logit(table.score, ROUNDING)[:, None]

    def estimate(place: int, *, slope_held: bool) -> Estimate:
        coefficients, covariance = _regress(table, log_odds, slope_held=slope_held)
        value, half = coefficients[place], Z * np.sqrt(covariance[place, place])
        return between(value, value - half, value + half)

    why = _why_no_slope(table)
    slope = undefined(why) if why else estimate(0, slope_held=False)
    return dict(zip(LINE, (estimate(1, slope_held=True), slope), strict=True))


def calibration_curve(table: Predictions) -> Band | None:
    """Fit the observed share of positives as a smooth function of the predicted probability.

    It is a logistic regression on a restricted cubic spline of the log-odds, with three knots.
    """
    if _why_no_fit(table) or _why_no_slope(table):
        return None
    log_odds = clipped_logit(table.score, ROUNDING)
    first, middle, last = np.quantile(log_odds, [0.1, 0.5, 0.9])
    rarer = min(table.count(table.cases, table.label == label) for label in (0, 1))

    def features(x: np.ndarray) -> np.ndarray:
        if rarer < FEWEST_TO_BEND or not first < middle < last:
            return x[:, None]
        a, b, c = (np.maximum(x - knot, 0) ** 3 for knot in (first, middle, last))
        bend = a - (b * (last - first) - c * (middle - first)) / (last - middle)
        return np.column_stack([x, bend / (last - first) ** 2])

    coefficients, covariance = _regress(table, features(log_odds))
    predicted = np.linspace(table.score.min(), table.score.max(), 101)
    design = np.column_stack(
        [features(clipped_logit(predicted, ROUNDING)), np.ones(len(predicted))]
    )
    fitted = design @ coefficients
    half = Z * np.sqrt(((design @ covariance) * design).sum(axis=1).clip(0))
    return Band(predicted, expit(fitted), expit(fitted - half), expit(fitted + half))


def _why_no_fit(table: Predictions) -> str:
    if not table.probabilities:
        return NOT_PROBABILITIES
    fewest = min(table.count(table.clusters, table.label == label) for label in (0, 1))
    return "a class has fewer than two patients" if fewest < 2 else ""


def _why_no_slope(table: Predictions) -> str:
    log_odds = clipped_logit(table.score, ROUNDING)
    negatives, positives = (log_odds[table.label == label] for label in (0, 1))
    if np.ptp(log_odds) < 1e-6:
        return "all the scores are equal"
    overlap = negatives.max() > positives.min() and positives.max() > negatives.min()
    return "" if overlap else "the scores of the two classes do not overlap"


def _regress(
    table: Predictions, features: np.ndarray, *, slope_held: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fit the labels, and return the coefficients with their sandwich covariance by patient."""
    mean, precision = np.zeros(features.shape[1] + 1), np.eye(features.shape[1] + 1) * 1e-9
    if slope_held:
        mean[0], precision[0, 0] = 1, 1e12
    fit = fit_logistic(features, table.label, mean, precision)
    design = np.column_stack([features, np.ones(len(features))])
    errors = table.label - expit(design @ fit.coefficients)
    gradients = np.array([table.by_cluster(errors * column) for column in design.T])
    influence, patients = np.linalg.solve(fit.curvature, gradients), gradients.shape[1]
    scale = variance_inflation(table) * patients / (patients - 1)
    return fit.coefficients, influence @ influence.T * scale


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
