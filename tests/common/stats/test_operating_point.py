import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.data.errors import InputError

tables = st.lists(st.tuples(st.integers(0, 1), st.integers(-4, 4))).map(
    lambda rows: np.array([*rows, (0, 0), (1, 1)]).T
)


@given(tables, st.sampled_from([0.5, 0.9, 1.0]))
def test_no_other_cut_meets_the_aim_better(table, wanted):
    labels, logits = table[0], table[1].astype(float)

    def rates(called):
        return called[labels == 1].mean(), (~called)[labels == 0].mean()

    def chosen(rule):
        point = Policy(rule).choose(labels, logits)
        return rates(point.probabilities(logits) >= point.threshold)

    every = [rates(logits >= cut) for cut in range(-4, 6)]
    assert sum(chosen("youden")) == pytest.approx(max(map(sum, every)))
    for own, aim in enumerate(("sensitivity", "specificity")):
        found = chosen(f"{aim}={wanted}")
        assert found[own] >= wanted
        assert found[1 - own] == max(pair[1 - own] for pair in every if pair[own] >= wanted)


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
