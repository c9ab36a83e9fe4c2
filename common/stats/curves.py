"""The points of a report's curves."""

from dataclasses import dataclass
from itertools import batched

import numpy as np
import scipy

from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import wilson
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.resampling import resamples
from thoraxnet.common.stats.roc import Roc, roc

MOST_POINTS = 1000
BAND_RATES = np.linspace(0, 1, 101)

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Band:
    """A curve, with its 95% interval at each point."""

    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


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


def roc_band(table: Predictions) -> Band | None:
    """Give the sensitivity's interval at each false positive rate, by resampling the patients."""
    if min(table.count(table.clusters, table.label == label) for label in (0, 1)) < 2:
        return None
    both = [rows for _, rows in groups(table.cells) if np.ptp(table.label[rows])]
    if not (cells := [_counts_by_score(table, rows) for rows in both]):
        return None

    def sensitivities(draws: np.ndarray) -> np.ndarray:
        """Average the folds' curves. `draws` is (patients, resamples)."""
        total, folds = np.zeros((draws.shape[1], len(BAND_RATES))), np.zeros((draws.shape[1], 1))
        for counts in cells:
            alarms, hits = ((side @ draws).cumsum(axis=0).T for side in counts)
            usable = (alarms[:, -1] > 0) & (hits[:, -1] > 0)
            if usable.any():
                # Laid end to end, all the resamples' curves are read in one call.
                start = 2 * np.arange(usable.sum())[:, None]
                x, y = (side[usable] / side[usable, -1:] for side in (alarms, hits))
                wanted = start + (BAND_RATES + 1e-9).clip(max=1)
                total[usable] += np.interp(wanted, (start + x).ravel(), y.ravel())
                folds[usable] += 1
        return total[folds[:, 0] > 0] / folds[folds[:, 0] > 0]

    patients = table.clusters.max() + 1
    (curve,) = sensitivities(np.ones((patients, 1)))
    batches = batched(resamples(patients), 100, strict=False)
    drawn = [sensitivities(np.column_stack(some)) for some in batches]
    limits = np.quantile(np.concatenate(drawn), [0.025, 0.975], axis=0)
    low, high = (curve + (limits - curve) * variance_inflation(table) ** 0.5).clip(0, 1)
    # Where the curve reaches 1, no resample can differ from it, but a new patient can.
    positives = table.count(table.clusters, table.label == 1)
    least = [wilson(min(height, 1), positives) for height in curve]
    low = np.minimum(low, np.array([interval["low"] for interval in least]))
    high = np.maximum(high, np.array([interval["high"] for interval in least]))
    return Band(BAND_RATES, curve, low, high)


def _counts_by_score(table: Predictions, rows: np.ndarray) -> list[scipy.sparse.csr_array]:
    """Count each patient's negatives and positives at each score, from above the highest down."""
    sides = [rows[table.label[rows] == label] for label in (0, 1)]
    steps = np.linspace(0, 1, MOST_POINTS)  # finer steps would not show
    cuts = np.unique([np.quantile(-table.score[side], steps, method="lower") for side in sides])
    shape = (len(cuts) + 1, table.clusters.max() + 1)
    places = [(1 + np.searchsorted(cuts, -table.score[s]), table.clusters[s]) for s in sides]
    return [scipy.sparse.csr_array((np.ones(len(place[0])), place), shape) for place in places]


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
