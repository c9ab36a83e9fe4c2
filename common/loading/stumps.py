"""Boosted stumps: a small, exact classifier for a table of numbers, categories and gaps."""

import numpy as np

from thoraxnet.common.stats.logistic import expit

BINS, ROUNDS, LEARNING_RATE = 32, 30, 0.5
LEAST_GAIN = 4.0
"""A split must reach this chi-squared, so that most columns of noise are never used."""
GAP = BINS


def boosted_scores(values: np.ndarray, labels: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Fit on the rows `training` alone, and return every row's probability at even odds.

    `values` has a row for each case. NaN says nothing, in either direction. Each round adds the
    best question about one column: whether it is below a value, or equal to one.
    """
    if not values.shape[1] or len(np.unique(labels[training])) < 2:
        return np.full(len(values), 0.5)
    # Cases from one scan have the same values, so a large table has few distinct rows.
    distinct, place = _distinct_rows(values)
    negatives: np.ndarray
    positives: np.ndarray
    negatives, positives = (
        np.bincount(place[training][labels[training] == label], minlength=len(distinct))
        for label in (0, 1)
    )
    counts = negatives + positives
    bins = np.column_stack([_binned(column, counts) for column in distinct.T])
    # Both classes weigh the same, and together they say as much as their sizes allow.
    class_weight = 2 / (1 / negatives.sum() + 1 / positives.sum())
    negatives = negatives * class_weight / negatives.sum()
    positives = positives * class_weight / positives.sum()
    logits = np.zeros(len(distinct))
    for _ in range(ROUNDS):
        chance = expit(logits)
        gradient = positives - (positives + negatives) * chance
        step = _best_stump(bins, gradient, (positives + negatives) * chance * (1 - chance))
        if step is None:
            break
        logits += LEARNING_RATE * step
    return expit(logits[place])


def _distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, and each row's place among them."""
    rows = np.ascontiguousarray(values).view(f"V{values.shape[1] * values.itemsize}")[:, 0]
    changes = np.append(True, rows[1:] != rows[:-1])  # neighbours are cheaper to merge than to sort
    distinct, place = np.unique(rows[changes], return_inverse=True)
    return distinct.view(values.dtype).reshape(len(distinct), -1), place[changes.cumsum() - 1]


def _binned(column: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Cut a column at quantiles of the training rows, each of which stands for `counts` cases."""
    known = ~np.isnan(column) & (counts > 0)
    levels, place = np.unique(column[known], return_inverse=True)
    cuts = (levels[1:] + levels[:-1]) / 2
    if len(levels) > BINS:
        cases = np.bincount(place, counts[known])
        quantile = ((cases.cumsum() - cases / 2) / cases.sum() * BINS).astype(int)
        cuts = cuts[np.diff(quantile) > 0]
    return np.where(np.isnan(column), GAP, np.searchsorted(cuts, column))


def _best_stump(bins: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray | None:
    """Return each row's Newton step under the best split, or None if no split gains enough."""

    def sides(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.array([np.bincount(column, weights, GAP + 1)[:GAP] for column in bins.T])
        inside = np.hstack([sums.cumsum(axis=1), sums])
        return inside, sums.sum(axis=1, keepdims=True) - inside

    (pull_in, pull_out), (weight_in, weight_out) = sides(gradient), sides(curvature)
    # Only the contrast between the sides counts, or a column would say where its gaps are.
    share_in = weight_in / (weight_in + weight_out + 1e-12)
    contrast = pull_in - share_in * (pull_in + pull_out)
    information = share_in * weight_out + 0.25
    gains = contrast**2 / information
    best = np.unravel_index(gains.argmax(), gains.shape)
    if gains[best] < LEAST_GAIN:
        return None
    column, cut = bins[:, best[0]], best[1]
    inside = column <= cut if cut < BINS else column == cut - BINS
    return np.where(
        column == GAP, 0, (inside - share_in[best]) * contrast[best] / information[best]
    )
