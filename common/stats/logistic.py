"""Logistic regression, for calibration and for clinical models."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_logistic(
    features: np.ndarray, targets: np.ndarray, ridge: float = 0, least: float | None = None
) -> tuple[np.ndarray, float]:
    """The slopes, none below `least`, and the intercept. Targets may lie between 0 and 1."""

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = parameters[:-1]
        logits = features @ slopes + parameters[-1]
        value = (np.logaddexp(0, logits) - targets * logits).sum() + ridge * slopes @ slopes / 2
        errors = expit(logits) - targets
        gradient = np.append(errors @ features + ridge * slopes, errors.sum())
        return value / len(targets), gradient / len(targets)

    bounds = [*[(least, None)] * features.shape[1], (None, None)]
    start, precision = np.zeros(len(bounds)), {"ftol": 1e-14, "gtol": 1e-10}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=precision).x
    return found[:-1], float(found[-1])
