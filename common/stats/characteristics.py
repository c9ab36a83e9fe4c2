"""How much a characteristic, such as age or sex, differs between two groups of cases."""

import math

import numpy as np
from scipy import stats

from thoraxnet.common.stats.predictions import numbered
from thoraxnet.common.stats.subgroups import GAP, as_categories, as_measurement


def class_difference(cells: np.ndarray, positive: np.ndarray, clusters: np.ndarray) -> float | None:
    """Give the two-sided p-value for a cohort column, or None if it has nothing to compare.

    `clusters` numbers each case's patient. Missing cells are left out.
    """
    values, known, is_measurement = _known_values(cells)
    positive, clusters = positive[known], clusters[known]
    if len(set(positive)) < 2 or len(set(values)) < 2:
        return None
    independent = len(set(clusters)) == len(clusters)
    if is_measurement:
        if independent:
            return float(stats.mannwhitneyu(values[positive], values[~positive]).pvalue)
        return _score_test(stats.rankdata(values)[:, None], positive, clusters)
    indicators = np.eye(values.max() + 1)[values]
    if not independent:
        return _score_test(indicators[:, 1:], positive, clusters)
    counts = [indicators[members].sum(axis=0).astype(int) for members in (positive, ~positive)]
    test = stats.fisher_exact if values.max() == 1 else stats.chi2_contingency
    return float(test(counts).pvalue)


def standardised_difference(cells: np.ndarray, second: np.ndarray) -> float | None:
    """Give the distance between two groups' means, in their pooled standard deviations.

    `second` marks one group. For categories it is Yang and Dalton's (2012) Mahalanobis distance
    between the shares. Missing cells are left out. Groups that do not overlap give infinity.
    """
    values, known, is_measurement = _known_values(cells)
    second = second[known]
    if min(second.sum(), (~second).sum()) < 2 or len(set(values)) < 2:
        return None
    features = values[:, None] if is_measurement else np.eye(values.max() + 1)[values][:, 1:]
    sides = features[second], features[~second]
    gap = sides[0].mean(axis=0) - sides[1].mean(axis=0)
    spread = sum(np.atleast_2d(np.cov(side.T, bias=not is_measurement)) for side in sides) / 2
    if np.linalg.matrix_rank(spread) < len(gap):
        return math.inf
    return math.sqrt(gap @ np.linalg.solve(spread, gap))


def _known_values(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the numbers or numbered categories, which cells have one, and if they are numbers."""
    if (measurements := as_measurement(cells)) is not None:
        return measurements[np.isfinite(measurements)], np.isfinite(measurements), True
    categories = as_categories(cells)
    return numbered(categories[categories != GAP])[1], categories != GAP, False


def _score_test(predictors: np.ndarray, positive: np.ndarray, clusters: np.ndarray) -> float | None:
    """Test a logistic model's slopes against 0, with a variance summed by cluster (Boos, 1992)."""
    by_case = (predictors - predictors.mean(axis=0)) * (positive - positive.mean())[:, None]
    by_cluster = np.column_stack([np.bincount(clusters, column) for column in by_case.T])
    score, variance = by_cluster.sum(axis=0), by_cluster.T @ by_cluster
    if not (freedom := np.linalg.matrix_rank(variance)):
        return None
    return float(stats.chi2.sf(score @ np.linalg.pinv(variance) @ score, freedom))
