"""The figures of a binary test."""

from typing import NotRequired, TypedDict

import numpy as np

from thoraxnet.common.stats.roc import roc


class Figure(TypedDict):
    """An entry of `metrics.json`. An undefined one has no value, and says why."""

    value: float | None
    undefined: NotRequired[str]


def auc_figure(labels: np.ndarray, scores: np.ndarray) -> Figure:
    curve = roc(labels, scores)
    return {"value": curve.area} if curve else {"value": None, "undefined": "only one class"}


def figures(labels: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, Figure]:
    """A case is called positive when its score is at least the threshold."""
    tn, fp, fn, tp = np.bincount(2 * labels + (scores >= threshold), minlength=4).tolist()
    return {
        "auc": auc_figure(labels, scores),
        "accuracy": _ratio(tp + tn, len(labels), "no case"),
        "sensitivity": _ratio(tp, tp + fn, "no positive case"),
        "specificity": _ratio(tn, tn + fp, "no negative case"),
        "ppv": _ratio(tp, tp + fp, "no case was called positive"),
        "npv": _ratio(tn, tn + fn, "no case was called negative"),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn, "no case is, or was called, positive"),
    }


def _ratio(part: int, whole: int, reason: str) -> Figure:
    return {"value": part / whole} if whole else {"value": None, "undefined": reason}
