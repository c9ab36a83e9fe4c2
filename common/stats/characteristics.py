"""Test whether a characteristic, such as age or sex, differs between the two classes."""

import numpy as np
from scipy import stats

from thoraxnet.common.stats.predictions import numbered
from thoraxnet.common.stats.subgroups import GAP, as_categories, as_measurement


def class_difference(cells: np.ndarray, positive: np.ndarray, clusters: np.ndarray) -> float | None:
    """Give the two-sided p-value for a cohort column, or None if it has nothing to compare.

    `clusters` numbers each case's patient. Missing cells are left out.
    """
    measurements, categories = as_measurement(cells), as_categories(cells)
    known = categories != GAP if measurements is None else np.isfinite(measurements)
    values = numbered(categories[known])[1] if measurements is None else measurements[known]
    positive, clusters = positive[known], clusters[known]
    if len(set(positive)) < 2 or len(set(values)) < 2:
        return None
    independent = len(set(clusters)) == len(clusters)
    if measurements is not None:
        if independent:
            return float(stats.mannwhitneyu(values[positive], values[~positive]).pvalue)
        return _score_test(stats.rankdata(values)[:, None], positive, clusters)
    indicators = np.eye(values.max() + 1)[values]
    if not independent:
        return _score_test(indicators[:, 1:], positive, clusters)
    counts = [indicators[members].sum(axis=0).astype(int) for members in (positive, ~positive)]
    test = stats.fisher_exact if values.max() == 1 else stats.chi2_contingency
    return float(test(counts).pvalue)


def _score_test(predictors: np.ndarray, positive: np.ndarray, clusters: np.ndarray) -> float | None:
    """Test a logistic model's slopes against 0, with a variance summed by cluster (Boos, 1992)."""
    by_case = (predictors - predictors.mean(axis=0)) * (positive - positive.mean())[:, None]
    by_cluster = np.column_stack([np.bincount(clusters, column) for column in by_case.T])
    score, variance = by_cluster.sum(axis=0), by_cluster.T @ by_cluster
    if not (freedom := np.linalg.matrix_rank(variance)):
        return None
    return float(stats.chi2.sf(score @ np.linalg.pinv(variance) @ score, freedom))
