"""The ROC curve, and the threshold chosen on it. A higher score means positive."""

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
    def precision(self) -> np.ndarray:
        return self.true_positives / (self.true_positives + self.false_positives)


def roc(labels: np.ndarray, scores: np.ndarray) -> Roc | None:
    """Compute the ROC curve, or return None if a class is missing."""
    if labels.all() or not labels.any():
        return None
    values, place = np.unique(scores, return_inverse=True)
    positives = np.bincount(place[labels == 1], minlength=len(values))
    negatives = np.bincount(place[labels == 0], minlength=len(values))
    return Roc(values[::-1], positives[::-1].cumsum(), negatives[::-1].cumsum())


def threshold_for(curve: Roc, aim: str = "youden", wanted: float = 0) -> float:
    """Find Youden's cut, or the best one with the `wanted` sensitivity or specificity.

    Of cuts that are equal by Youden's index, the most sensitive. It lies midway between two
    scores, so that rounding cannot move a case across it.
    """
    hits, alarms = np.append(0, curve.true_positives), np.append(0, curve.false_positives)
    if aim == "youden":
        merit = hits * alarms[-1] - alarms * hits[-1]  # in whole numbers, so that ties are exact
    elif aim == "sensitivity":
        merit = np.where(hits / hits[-1] >= wanted - 1e-12, -alarms, -np.inf)
    else:
        allowed = 1 - alarms / alarms[-1] >= wanted - 1e-12
        merit = np.where(allowed, hits * (alarms[-1] + 1) - alarms, -np.inf)
    called = len(merit) - 1 - int(merit[::-1].argmax())
    if called == 0:
        return float(np.nextafter(curve.scores[0], np.inf))
    return float(curve.scores[called - 1 : called + 1].mean())
