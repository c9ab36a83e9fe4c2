"""Intervals for the metrics that have no formula, from resampling whole patients."""

from collections.abc import Iterator

import numpy as np

from thoraxnet.common.stats.delong import variance_inflation
from thoraxnet.common.stats.estimate import Estimate, between, undefined
from thoraxnet.common.stats.predictions import Predictions, groups

RESAMPLES = 1000


def resamples(patients: int) -> Iterator[np.ndarray]:
    """Yield how often each patient is drawn. The seed is fixed, so a table has one interval."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.bincount(rng.integers(patients, size=patients), minlength=patients)


def percentile_interval(value: float, resampled: np.ndarray) -> Estimate:
    if np.isnan(value):
        return undefined("a class is missing")
    return between(value, *np.nanquantile(resampled, [0.025, 0.975]))


def sensitivity_at(table: Predictions, specificity: float) -> Estimate:
    """Estimate the ROC curve's highest point with at least this specificity, over the folds."""
    cells = []
    for _, rows in groups(table.cells):
        rows = rows[np.argsort(-table.score[rows], kind="stable")]
        positives, negatives = rows[table.label[rows] == 1], rows[table.label[rows] == 0]
        if len(positives) and len(negatives):
            # However the patients are drawn, the cut lies among the highest negatives.
            top = negatives[: 1000 + int(5 * (1 - specificity) * len(negatives))]
            everyone = np.bincount(table.clusters[negatives], minlength=table.clusters.max() + 1)
            cells.append((positives, top, everyone))
    if not cells:
        return undefined("only one class")

    def mean(draws: np.ndarray) -> float:
        found = []
        for positives, top, everyone in cells:
            allowed = (1 - specificity) * (draws @ everyone) + 1e-9
            first_too_many = np.searchsorted(draws[table.clusters[top]].cumsum(), allowed, "right")
            cut = table.score[top[first_too_many]] if first_too_many < len(top) else -np.inf
            if (weights := draws[table.clusters[positives]]).any() and draws @ everyone:
                found.append(weights @ (table.score[positives] > cut) / weights.sum())
        return float(np.mean(found)) if found else np.nan

    clusters = table.clusters.max() + 1
    value, resampled = mean(np.ones(clusters)), np.array([*map(mean, resamples(clusters))])
    if table.has_folds:
        resampled = (value + (resampled - value) * variance_inflation(table) ** 0.5).clip(0, 1)
    return percentile_interval(value, resampled)
