"""The paper's "Feature pre-processing" and "Feature selection"."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import StandardScaler

from thoraxnet.common.stats.icc import FEWEST_CASES, icc

Folds = list[tuple[np.ndarray, np.ndarray]]

LASSO_PATH = {"alphas": 40, "eps": 0.02, "tol": 1e-3}
"""Below a fiftieth of the strongest penalty the fits are slow, and keep hundreds of features."""
FARTHEST = 4.0
"""Without the LASSO, z-scores are cut here: among hundreds of features, some have wild ones."""


@dataclass(frozen=True)
class Selection:
    columns: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    lasso: np.ndarray
    limit: float = np.inf

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num((rows[:, self.columns] - self.mean) / self.scale).clip(
            -self.limit, self.limit
        )


def select(
    rows: np.ndarray,
    labels: np.ndarray,
    folds: Folds,
    correlation: float,
    lasso: bool = True,
    stable: np.ndarray | bool = True,
) -> Selection:
    """Choose among the `stable` features: by variance, by correlation and by the LASSO."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # columns with no value
        scaler = StandardScaler().fit(rows)
    scores = np.nan_to_num(scaler.transform(rows))
    varying = np.flatnonzero(varies(scores, scaler.scale_) & stable)
    if not len(varying):
        raise ValueError("no feature varies among the training cases")
    columns = varying[not_redundant(scores[:, varying], labels, correlation)]
    if not lasso:
        weights = np.zeros(len(columns))
        return Selection(columns, scaler.mean_[columns], scaler.scale_[columns], weights, FARTHEST)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = LassoCV(cv=folds, **LASSO_PATH).fit(scores[:, columns], labels).coef_
    # Where the LASSO keeps nothing, the best single feature serves.
    kept = np.flatnonzero(weights) if weights.any() else np.array([0])
    chosen = columns[kept]
    return Selection(chosen, scaler.mean_[chosen], scaler.scale_[chosen], weights[kept])


def stable_features(repeats: np.ndarray, min_icc: float) -> np.ndarray:
    """Mark the features whose ICC reaches a limit, from values of (cases, masks, features)."""
    stable = icc(repeats) >= min_icc
    if not stable.any():
        raise ValueError(
            f"no feature has an ICC of {min_icc:g} or more among the training cases, of which at "
            f"least {FEWEST_CASES} must have two masks; lower min_icc, or set it to 0"
        )
    return stable


def varies(scores: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Near-zero variance: rounding noise, or one value in all but 5% of the cases."""
    commonest = np.mean(scores == np.median(scores, axis=0), axis=0)
    return (scales > 1e-12) & (commonest <= 0.95)


def not_redundant(scores: np.ndarray, labels: np.ndarray, limit: float) -> np.ndarray:
    """Of two features with a Spearman correlation above the limit, keep that with the higher AUC.

    A linear regression on one feature ranks the cases as the feature does, or in reverse.
    The result starts with the highest AUC.
    """
    ranks = rankdata(scores, axis=0) - (len(scores) + 1) / 2
    order = np.argsort(-np.abs(ranks[labels == 1].sum(axis=0)), kind="stable")
    unit = (ranks / np.linalg.norm(ranks, axis=0)).T[order]
    kept, left = [], np.ones(len(order), bool)
    for place in range(len(order)):
        if left[place]:
            kept.append(order[place])
            left[place:] &= np.abs(unit[place:] @ unit[place]) <= limit
    return np.array(kept)
