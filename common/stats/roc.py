"""The ROC curve, its area, and the threshold chosen on it. A higher score means positive."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Roc:
    """The cases called positive at each distinct score, from the highest down."""

    scores: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def sensitivity(self) -> np.ndarray:
        return np.append(0, self.true_positives / self.true_positives[-1])

    @property
    def false_positive_rate(self) -> np.ndarray:
        return np.append(0, self.false_positives / self.false_positives[-1])

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.sensitivity, self.false_positive_rate))


def roc(labels: np.ndarray, scores: np.ndarray) -> Roc | None:
    """None unless both classes are there."""
    if labels.all() or not labels.any():
        return None
    values, place = np.unique(scores, return_inverse=True)
    positives = np.bincount(place[labels == 1], minlength=len(values))
    negatives = np.bincount(place[labels == 0], minlength=len(values))
    return Roc(values[::-1], positives[::-1].cumsum(), negatives[::-1].cumsum())


def youden_threshold(curve: Roc) -> float:
    """The cut with the greatest sensitivity plus specificity; of equals, the most sensitive.

    It lies midway between two scores, so that rounding cannot move a case across it.
    """
    hits, alarms = curve.true_positives, curve.false_positives
    index = hits * alarms[-1] - alarms * hits[-1]  # in whole numbers, so that ties are exact
    best = len(index) - 1 - int(index[::-1].argmax())
    return float(curve.scores[best : best + 2].mean())
