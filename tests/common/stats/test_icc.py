import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thoraxnet.common.stats.icc import icc

# Shrout and Fleiss (1979), Psychological Bulletin 86:420, table 2: six targets and four judges.
RATINGS = np.array(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float
)


def by_mean_squares(ratings):
    cases, raters = ratings.shape
    between = raters * ratings.mean(axis=1).var(ddof=1)
    judges = cases * ratings.mean(axis=0).var(ddof=1)
    residuals = ratings - ratings.mean(axis=0) - ratings.mean(axis=1)[:, None] + ratings.mean()
    error = np.square(residuals).sum() / (cases - 1) / (raters - 1)
    return (between - error) / (between + (raters - 1) * error + raters * (judges - error) / cases)


def test_the_worked_example_of_shrout_and_fleiss():
    (found,) = icc(RATINGS[..., None])
    assert round(found, 2) == 0.29  # their table 4
    assert found == pytest.approx(0.2897638, abs=1e-7)  # the same example in Stata's manual
    between, judges, error = 11.24, 32.49, 1.02  # their table 3
    assert found == pytest.approx(
        (between - error) / (between + 3 * error + 4 * (judges - error) / 6), abs=5e-4
    )


@given(st.integers(0, 999), st.integers(5, 12), st.integers(2, 5))
def test_it_is_the_ratio_of_mean_squares_in_any_unit(seed, cases, raters):
    rng = np.random.default_rng(seed)
    ratings = rng.normal(size=(cases, raters)) + rng.normal(size=(cases, 1))
    found = icc(np.dstack([ratings, 1e9 - 1e6 * ratings, 1e-20 * ratings]))
    assert found == pytest.approx([by_mean_squares(ratings)] * 3, abs=1e-9)


def test_gaps_leave_the_true_icc():
    rng, offsets = np.random.default_rng(0), np.array([-1.0, 0, 1])
    ratings = rng.normal(0, 2, (4000, 1)) + offsets + rng.normal(size=(4000, 3))
    ratings[rng.random(ratings.shape) < (0, 0.3, 0.7)] = np.nan
    assert icc(ratings[..., None]) == pytest.approx([4 / (4 + 1 + 1)], abs=0.02)


def test_what_has_no_icc():
    few = np.where(np.arange(6)[:, None] < 4, RATINGS, [1, np.nan, np.nan, np.nan])
    same = np.tile(RATINGS[:, :1], 4)
    found = icc(np.dstack([np.full((6, 4), 0.1), few, same]))
    np.testing.assert_allclose(found, [np.nan, np.nan, 1])
