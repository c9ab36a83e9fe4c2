"""The points of a report's curves."""

import numpy as np

from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.roc import Roc, roc

MOST_POINTS = 1000

Curve = tuple[np.ndarray, np.ndarray]


def mean_roc(table: Predictions) -> Curve | None:
    """Average the ROC curves of the folds or readers vertically. The area is `auc`."""
    curves = _curves(table, table.cells)
    if not curves:
        return None
    corners = np.unique(np.concatenate([curve.false_positive_rate for curve in curves]))
    if len(corners) > MOST_POINTS:
        corners = np.linspace(0, 1, MOST_POINTS) ** 2
    rates = np.repeat(corners, 2)
    either_side = rates + np.tile([-1e-12, 1e-12], len(corners))  # a curve can rise straight up
    heights = [np.interp(either_side, c.false_positive_rate, c.sensitivity) for c in curves]
    return rates, np.mean(heights, axis=0)


def precision_recall(table: Predictions) -> tuple[Curve, float] | None:
    """Return the curve and the average precision, each averaged over the passes."""
    curves = _curves(table, table.passes)
    if not curves:
        return None
    recall = np.linspace(0, 1, MOST_POINTS // 2)[1:]
    heights = [c.precision[np.searchsorted(c.sensitivity[1:], recall)] for c in curves]
    average = np.mean([np.diff(c.sensitivity) @ c.precision for c in curves])
    return (recall, np.mean(heights, axis=0)), float(average)


def net_benefit(table: Predictions, risks: np.ndarray) -> np.ndarray:
    """Return, per case, the true positives less the false ones weighed by each risk's odds."""
    passed = np.searchsorted(risks, table.score, side="right")

    def called(label: int) -> np.ndarray:
        stop_at = np.bincount(passed, table.weights * (table.label == label), len(risks) + 1)
        return stop_at[::-1].cumsum()[::-1][1:] / table.weights.sum()

    return called(1) - called(0) * risks / (1 - risks)


def _curves(table: Predictions, keys: np.ndarray) -> list[Roc]:
    found = (roc(table.label[rows], table.score[rows]) for _, rows in groups(keys))
    return [curve for curve in found if curve]
