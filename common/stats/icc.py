"""The intraclass correlation: how much of a measurement's variance lies between the cases."""

from collections.abc import Sequence

import numpy as np

FEWEST_CASES = 5
MODERATE, GOOD, EXCELLENT = 0.5, 0.75, 0.9
"""Where Koo and Li's (2016) grades of reliability begin."""


def icc(values: np.ndarray) -> np.ndarray:
    """Give Shrout and Fleiss's ICC(2,1) of each feature, from (cases, raters, features).

    That is the absolute agreement of single ratings, with cases and raters both random. NaN
    stands for a rating that was not made. A feature gets NaN if it is constant, or if fewer than
    `FEWEST_CASES` cases have two ratings.
    """
    result = np.full(values.shape[2], np.nan)
    known = np.isfinite(values)
    by_gaps: dict[bytes, list[int]] = {}
    for feature in range(len(result)):
        by_gaps.setdefault(known[..., feature].tobytes(), []).append(feature)
    for features in by_gaps.values():
        rated = known[..., features[0]]
        rated = rated & (rated.sum(axis=1, keepdims=True) > 1)
        if rated.any(axis=1).sum() >= FEWEST_CASES:
            result[features] = _agreement(values[rated][:, features], *np.nonzero(rated))
    return result


def icc_rows(names: Sequence[str], values: np.ndarray) -> list[dict[str, object]]:
    """Tabulate each feature's ICC, with the number of cases that it rests on."""
    cases = (np.isfinite(values).sum(axis=1) > 1).sum(axis=0).tolist()
    return [
        {"feature": name, "icc": None if np.isnan(value) else round(value, 6), "cases": count}
        for name, value, count in zip(names, icc(values).tolist(), cases, strict=True)
    ]


def _agreement(ratings: np.ndarray, case: np.ndarray, rater: np.ndarray) -> np.ndarray:
    """Estimate the three variances by Henderson's third method, which allows for gaps.

    With no gap, the result is exactly that of Shrout and Fleiss's mean squares.
    """
    count, cases, raters = len(ratings), len(set(case)), len(set(rater))
    within_case, within_rater = _centred(ratings, case), _centred(ratings, rater)
    design = _centred(np.eye(rater.max() + 1)[rater], case)
    offsets, _, rank, _ = np.linalg.lstsq(design, within_case)
    with np.errstate(invalid="ignore", divide="ignore"):
        error = np.square(within_case - design @ offsets).sum(axis=0) / (count - cases - rank)
        of_cases = np.square(within_rater).sum(axis=0) / (count - raters) - error
        of_raters = np.square(within_case).sum(axis=0) / (count - cases) - error
        varies = np.ptp(ratings, axis=0) > 1e-12 * np.abs(ratings).max(axis=0)
        return np.where(varies, of_cases / (of_cases + of_raters + error), np.nan)


def _centred(rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Take from each row the mean of its group."""
    sums = np.zeros((group.max() + 1, rows.shape[1]))
    np.add.at(sums, group, rows)
    return rows - sums[group] / np.bincount(group)[group, None]
