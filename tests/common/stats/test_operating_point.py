import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from benchmarks.thresholds import simulate, with_training_counts
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.data.errors import InputError

empirical = Policy(steadied=False).choose
tables = st.lists(st.tuples(st.integers(0, 1), st.integers(-4, 4))).map(
    lambda rows: np.array([*rows, (0, 0), (1, 1)]).T
)


@given(tables, st.sampled_from([0.5, 0.9, 1.0]))
def test_no_other_cut_meets_the_aim_better(table, wanted):
    labels, logits = table[0], table[1].astype(float)

    def rates(called):
        return called[labels == 1].mean(), (~called)[labels == 0].mean()

    def chosen(rule, steadied=True):
        point = Policy(rule, steadied=steadied).choose(labels, logits)
        return rates(point.probabilities(logits) >= point.threshold)

    every = [rates(logits >= cut) for cut in range(-4, 6)]
    assert sum(chosen("youden", steadied=False)) == pytest.approx(max(map(sum, every)))
    for side, aim in enumerate(("sensitivity", "specificity")):
        found = chosen(f"{aim}={wanted}")
        assert found[side] >= wanted
        assert found[1 - side] == max(pair[1 - side] for pair in every if pair[side] >= wanted)


def test_calibration_undoes_a_shift_and_a_scale():
    rng = np.random.default_rng(0)
    truth = rng.normal(-1, 2, 20_000)
    point = Policy().choose((rng.random(20_000) < expit(truth)).astype(int), 3 * truth + 4)
    assert (point.slope, point.intercept) == pytest.approx((1 / 3, -4 / 3), rel=0.05)


@given(tables, st.sampled_from([1e-3, 1, 50]))
def test_calibration_never_changes_a_rank(table, scale):
    """Also when validation ranks backwards, and far outside the range that it saw."""
    point = Policy().choose(table[0], table[1] * scale)
    assert (np.diff(point.probabilities(np.linspace(-100, 100, 401))) > 0).all()


def test_fixed_and_bad_rules():
    point = Policy(0.3, calibrate=False).choose(np.array([0, 1]), np.array([0.0, 1.0]))
    assert (point.slope, point.intercept, point.threshold) == (1, 0, 0.3)
    with pytest.raises(InputError, match=r"sensitivity=0\.9"):
        Policy("sensitivity=90")


@pytest.mark.parametrize("network", ["overconfident and shifted", "unequal spreads"])
def test_ten_validation_cases_give_a_steadier_and_better_threshold(network):
    before, after = (simulate(f, network, 0.9, 10, 100) for f in (empirical, with_training_counts))
    assert after["threshold_sd"] < before["threshold_sd"] / 4
    assert after["sensitivity_sd"] < before["sensitivity_sd"] * 0.8
    assert after["balanced_accuracy"] > before["balanced_accuracy"]
    assert after["brier"] < before["brier"]


def test_many_cases_give_platts_map_and_youdens_cut_whatever_training_held():
    rng = np.random.default_rng(0)
    labels = (rng.random(5000) < 0.3).astype(int)
    logits = rng.normal(3 * labels, 1 + 2 * labels)
    found, expected = Policy().choose(labels, logits, (9000, 9000)), empirical(labels, logits)
    assert vars(found) == pytest.approx(vars(expected), rel=0.01)


def test_youdens_calls_are_the_same_with_or_without_calibration():
    labels, logits = np.array([0, 0, 0, 1, 0, 1, 1]), np.arange(7.0) - 9
    new = np.linspace(-12, 0, 100)
    points = [Policy(calibrate=on).choose(labels, logits, (30, 10)) for on in (True, False)]
    first, second = (point.probabilities(new) >= point.threshold for point in points)
    assert (first == second).all()
    assert -6.5 < new[first.argmax()] < -5


@pytest.mark.parametrize(("labels", "logits"), [([1, 1], [0, 1]), ([0, 1, 1], [2, 2, 2])])
def test_one_class_or_one_score_gives_a_usable_point(labels, logits):
    point = Policy().choose(np.array(labels), np.array(logits, np.float32))
    assert point.slope > 0
    assert 0 < point.threshold < 1
    assert 0.6 < point.probabilities(np.array(logits)).mean() < 1


def test_classes_that_separate_are_cut_between_them():
    labels, logits = np.repeat([0, 1], 5), np.array([0, 0, 1, 1, 2, 3, 4, 9, 40, 90])
    point = Policy().choose(labels, logits)
    assert ((point.probabilities(logits) >= point.threshold) == labels).all()
