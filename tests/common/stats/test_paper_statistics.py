"""Likelihood ratios, calibration, the ROC band, standardised differences and patients."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from tests.support import predictions
from thoraxnet.common.stats.calibration import calibration_curve, calibration_line
from thoraxnet.common.stats.characteristics import standardised_difference
from thoraxnet.common.stats.curves import roc_band
from thoraxnet.common.stats.delong import auc
from thoraxnet.common.stats.pairs import compare_pairs, ranked_alike
from thoraxnet.common.stats.patients import by_patient
from thoraxnet.common.stats.predictions import texts
from thoraxnet.common.stats.rates import confusion, likelihood_ratios
from thoraxnet.common.stats.subgroups import median_of_lists
from thoraxnet.common.stats.summary import summarise


def two_by_two(tp, fn, fp, tn, high=0.8, low=0.2, copies=1):
    counts = np.multiply([tp, fn, fp, tn], copies)
    labels, scores = np.repeat([1, 1, 0, 0], counts), np.repeat([high, low, high, low], counts)
    return predictions(labels, scores, 0.5, patient=np.arange(len(labels)) // copies)


def numbers_of(estimate):
    return [estimate[key] for key in ("value", "low", "high")]


def around(value, variance):
    return value + np.array([0, -1, 1]) * norm.ppf(0.975) * math.sqrt(variance)


@pytest.mark.parametrize("copies", [1, 3])
def test_likelihood_ratios_have_simels_interval_and_count_patients(copies):
    found = likelihood_ratios(two_by_two(90, 10, 40, 160, copies=copies))
    positive = np.exp(around(math.log(0.9 / 0.2), 1 / 90 - 1 / 100 + 1 / 40 - 1 / 200))
    negative = np.exp(around(math.log(0.1 / 0.8), 1 / 10 - 1 / 100 + 1 / 160 - 1 / 200))
    assert numbers_of(found["lr_positive"]) == pytest.approx(positive)
    assert numbers_of(found["lr_negative"]) == pytest.approx(negative)


def test_likelihood_ratios_of_an_empty_cell():
    found = likelihood_ratios(two_by_two(9, 0, 0, 9))
    assert found["lr_positive"]["undefined"] == "no negative case was called positive"
    assert numbers_of(found["lr_negative"]) == [0, None, None]


@pytest.mark.parametrize("copies", [1, 3])
def test_the_calibration_slope_of_two_scores_is_woolfs_log_odds_ratio(copies):
    found = calibration_line(two_by_two(60, 20, 40, 80, copies=copies))["calibration_slope"]
    variance = (1 / 60 + 1 / 20 + 1 / 40 + 1 / 80) * 200 / 199
    expected = around(math.log(60 * 80 / (20 * 40)), variance) / (logit(0.8) - logit(0.2))
    assert numbers_of(found) == pytest.approx(expected, abs=1e-5)


def test_the_calibration_intercept_of_one_score_is_its_error_in_log_odds():
    found = calibration_line(two_by_two(30, 0, 70, 0, high=0.6))
    expected = around(logit(0.3) - logit(0.6), (1 / 30 + 1 / 70) * 100 / 99)
    assert numbers_of(found["calibration_intercept"]) == pytest.approx(expected, abs=1e-5)
    assert found["calibration_slope"]["undefined"] == "all the scores are equal"
    separated = two_by_two(9, 0, 0, 9)
    assert "do not overlap" in calibration_line(separated)["calibration_slope"]["undefined"]
    assert calibration_curve(separated) is None


def test_the_calibration_curve_follows_a_bent_truth():
    def truth(scores):
        return expit(np.where(scores < 0.5, 0.5, 1.5) * logit(scores))

    rng = np.random.default_rng(0)
    scores = rng.uniform(0.05, 0.95, 20_000)
    curve = calibration_curve(predictions(rng.random(20_000) < truth(scores), scores))
    assert curve.y == pytest.approx(truth(curve.x), abs=0.045)


def test_a_straight_calibration_curve_has_the_interval_of_each_share():
    curve = calibration_curve(two_by_two(12, 6, 8, 24))
    expected = expit(around(logit(12 / 20), (1 / 12 + 1 / 8) * 50 / 49))
    assert [curve.y[-1], curve.low[-1], curve.high[-1]] == pytest.approx(expected, abs=1e-5)


def test_the_roc_band_is_as_wide_as_binormal_theory_says():
    """Hsieh and Turnbull (1996) give the variance of an empirical ROC curve at each point."""
    cases, shift = 1500, 1.2
    scores = norm.ppf((np.arange(cases) + 0.5) / cases)
    band = roc_band(predictions(np.repeat([0, 1], cases), np.append(scores, scores + shift)))
    places = [10, 30, 50, 70]
    rate = band.x[places]
    height = norm.cdf(shift + norm.ppf(rate))
    slope = norm.pdf(shift + norm.ppf(rate)) / norm.pdf(norm.ppf(rate))
    error = np.sqrt((height * (1 - height) + slope**2 * rate * (1 - rate)) / cases)
    assert band.y[places] == pytest.approx(height, abs=0.003)
    assert (band.high - band.low)[places] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_copies_of_a_patients_case_do_not_narrow_the_roc_band():
    once, thrice = (roc_band(two_by_two(30, 10, 20, 40, copies=copies)) for copies in (1, 3))
    assert thrice.high - thrice.low == pytest.approx(once.high - once.low, abs=0.04)


def test_the_roc_band_does_not_vanish_where_no_positive_was_missed():
    assert roc_band(two_by_two(20, 0, 5, 15)).low[50] == pytest.approx(20 / (20 + 1.96**2), 1e-4)


SCORE = st.sampled_from([0, 1e-9, 0.5, 1 - 1e-9, 1]) | st.floats(0, 1)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.booleans(), SCORE, st.integers(0, 20)), min_size=1, max_size=60))
def test_any_table_gives_finite_metrics_and_ordered_bands(rows):
    labels, scores, patients = zip(*rows, strict=True)
    table = predictions(labels, scores, 0.5, patient=patients)
    json.dumps([summarise(table), summarise(by_patient(table))], allow_nan=False)
    for band in filter(None, (roc_band(table), calibration_curve(table))):
        assert ((band.low <= band.y + 1e-9) & (band.y <= band.high + 1e-9)).all()


def test_standardised_differences():
    second = np.arange(20) >= 10
    ages = texts([*range(50, 60), *range(53, 63)])
    assert standardised_difference(ages, second) == pytest.approx(3 / np.std(range(10), ddof=1))
    sexes = texts("FFMMMMMMMM" + "FFFFFFMMMM")
    assert standardised_difference(sexes, second) == pytest.approx(0.4 / math.sqrt(0.2))
    # Shares (.5, .3, .2) and (.2, .3, .5): the gap is (0, .3), and the pooled covariance
    # of the last two is [[.21, -.105], [-.105, .205]].
    lobes = texts("aaaaabbbcc" + "aabbbccccc")
    expected = math.sqrt(0.3**2 * 0.21 / (0.21 * 0.205 - 0.105**2))
    assert standardised_difference(lobes, second) == pytest.approx(expected)
    assert standardised_difference(texts("a" * 10 + "b" * 10), second) == math.inf
    assert standardised_difference(texts(["a"] * 19 + [""]), second) is None


def test_lists_of_ratings_become_their_median():
    cells = texts(["1|4|1|1", "3|4", "5", "0.5|0.7", "gray|doppler", ""])
    assert [*median_of_lists(cells)] == ["1", "4", "5", "0.6", "gray|doppler", ""]


def test_any_positive_case_makes_a_patient_positive():
    # Patient a is called positive for the wrong node, and patient c is missed.
    labels, scores = [1, 0, 0, 0, 0, 1, 0], [0.2, 0.9, 0.1, 0.6, 0.3, 0.4, 0.2]
    table = by_patient(predictions(labels, scores, 0.5, patient="aabbccd"))
    assert [*zip(table.case, table.label, table.score, strict=True)] == [
        ("a", 1, 0.9),
        ("b", 0, 0.6),
        ("c", 1, 0.4),
        ("d", 0, 0.2),
    ]
    assert confusion(table).tolist() == [[1, 1], [1, 1]]


def test_each_repeat_calls_a_patient_anew():
    rng, patient = np.random.default_rng(0), np.arange(60) // 3
    labels, scores = rng.random(60) < 0.2, rng.random((2, 60))
    text = {"case": [*range(60)] * 2, "patient": [*patient] * 2, "repeat": [0] * 60 + [1] * 60}
    table = by_patient(predictions(np.tile(labels, 2), scores.ravel(), **text))
    truth = labels.reshape(20, 3).any(axis=1)
    expected = [roc_auc_score(truth, row.reshape(20, 3).max(axis=1)) for row in scores]
    assert auc(table).value == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("other_folds", [np.arange(120) // 30, np.arange(120) // 2 % 4])
def test_scorers_that_are_ranked_alike_have_one_auc_alone_and_in_every_test(other_folds):
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    folds = ({"fold": np.arange(120) // 30}, {"fold": other_folds}, {})
    a, b, size = ranked_alike(
        [predictions(labels, labels + rng.normal(size=120), **f) for f in folds]
    )
    pairs = [(a, b), (a, size), (b, size)]
    for pair, test in zip(pairs, compare_pairs(pairs, as_given=True), strict=True):
        assert [test["auc_a"], test["auc_b"]] == [auc(table).value for table in pair]
    assert auc(size).excess_variance == 0 < auc(a).excess_variance
