"""Logistic regression under a normal prior, for calibration and for clinical models."""

from dataclasses import dataclass

import numpy as np

MOST_STEPS = 100


@dataclass(frozen=True)
class LogisticFit:
    coefficients: np.ndarray
    """The most probable ones, with the intercept last."""
    loss: float
    """The cross-entropy summed over the cases, plus the prior's penalty."""
    curvature: np.ndarray
    """The Hessian of the loss."""


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> LogisticFit:
    """Fit by Newton's method, under a prior with this mean and precision matrix.

    The prior covers the slopes and then the intercept. A ridge is a prior with a mean of 0.
    """
    design = np.column_stack([features, np.ones(len(labels))])

    def loss_at(coefficients: np.ndarray) -> float:
        logits, offset = design @ coefficients, coefficients - mean
        cross_entropy = np.logaddexp(0, logits).sum() - labels @ logits
        return float(cross_entropy + offset @ precision @ offset / 2)

    coefficients = np.zeros(len(mean))
    loss = loss_at(coefficients)
    for _ in range(MOST_STEPS):
        risks = expit(design @ coefficients)
        gradient = (risks - labels) @ design + precision @ (coefficients - mean)
        curvature = (design.T * (risks * (1 - risks))) @ design + precision
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-12 * (1 + loss):
            break
        while (lower := loss_at(coefficients - step)) > loss:
            step /= 2
        coefficients, loss = coefficients - step, lower
    return LogisticFit(coefficients, loss, curvature)


def clipped_logit(probabilities: np.ndarray, margin: float) -> np.ndarray:
    """Turn probabilities into log-odds, which stay finite by a `margin` from 0 and from 1."""
    clipped = probabilities.clip(margin, 1 - margin)
    return np.log(clipped) - np.log1p(-clipped)


def expit(log_odds: np.ndarray | float) -> np.ndarray:
    """Turn log-odds into probabilities. Importing SciPy's would slow `predict` by a quarter."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(np.negative(log_odds)))
