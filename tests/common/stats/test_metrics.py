import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tests.support import predictions
from thoraxnet.common.stats import curves
from thoraxnet.common.stats.calibration import hosmer_lemeshow
from thoraxnet.common.stats.summary import summarise

tables = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 8))).map(
    lambda rows: np.array([*rows, (0, 3), (1, 5)]).T
)


def random_cases(count, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.beta(2, 2, count)
    return (rng.random(count) < scores).astype(int), scores


@given(tables)
def test_figures_match_scikit_learn(table):
    labels, scores = table[0], table[1] / 8
    called = scores >= 0.5
    expected = {
        "auc": metrics.roc_auc_score(labels, scores),
        "accuracy": metrics.accuracy_score(labels, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, called),
        "sensitivity": metrics.recall_score(labels, called),
        "specificity": metrics.recall_score(labels, called, pos_label=0),
        "ppv": metrics.precision_score(labels, called),
        "npv": metrics.precision_score(labels, called, pos_label=0),
        "f1": metrics.f1_score(labels, called),
        "brier": metrics.brier_score_loss(labels, scores),
    }
    table = predictions(labels, scores, 0.5)
    found = summarise(table)
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    for figure in (found[name] for name in expected if found[name]["low"] is not None):
        assert 0 <= figure["low"] <= figure["value"] <= figure["high"] <= 1
    rates, heights = curves.mean_roc(table)
    assert np.trapezoid(heights, rates) == pytest.approx(expected["auc"])
    assert curves.precision_recall(table)[1] == pytest.approx(
        metrics.average_precision_score(labels, scores)
    )


@pytest.mark.parametrize("right", [0, 1, 17, 30])
def test_independent_cases_get_wilsons_interval(right):
    found = summarise(predictions([1] * 30, np.arange(30) < right, 0.5))["sensitivity"]
    expected = stats.binomtest(right, 30).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("copied_as", ["repeat", "fold", "case"])
def test_copies_add_no_certainty(copied_as):
    """As repeats, as folds beside a fixed test set, or as further cases of each patient."""
    labels, scores = random_cases(80)
    names = {"case": np.tile(np.arange(80), 3), "patient": np.tile(np.arange(80), 3)}
    names[copied_as] = np.arange(240) if copied_as == "case" else np.repeat([0, 1, 2], 80)
    once = summarise(predictions(labels, scores, 0.5))
    thrice = summarise(predictions(np.tile(labels, 3), np.tile(scores, 3), 0.5, **names))
    for name in (
        "auc",
        "auc_wald",
        "auc_pooled",
        "sensitivity",
        "ppv",
        "f1",
        "brier",
        "hosmer_lemeshow",
    ):
        if copied_as == "case" and name in ("sensitivity", "ppv", "f1"):
            assert 0 < once[name]["low"] - thrice[name]["low"] < 0.01
        else:
            assert thrice[name] == pytest.approx(once[name])


def test_the_auc_is_the_mean_within_folds():
    found = summarise(predictions([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9], fold="aabb"))
    assert (found["auc"]["value"], found["auc_pooled"]["value"]) == (1, 0.75)


def test_an_undefined_figure_says_why():
    found = summarise(predictions([0, 0], [0.1, 0.2], 0.5))
    for name, why in (("auc", "only one class"), ("ppv", "no case was called positive")):
        assert found[name] == {"value": None, "low": None, "high": None, "undefined": why}
    lone = summarise(predictions([0, 0, 1], [0.1, 0.3, 0.2]))
    assert (lone["auc"]["value"], lone["auc"]["low"]) == (0.5, None)
    assert lone["accuracy"]["undefined"] == "these scores have no threshold"


def test_perfect_separation_has_an_interval():
    found = summarise(predictions([0] * 10 + [1] * 30, range(40)))["auc"]
    assert found["low"] == pytest.approx(stats.binomtest(10, 10).proportion_ci().low)


def test_hosmer_lemeshow_by_hand_and_by_its_level():
    labels = [int(digit) for digit in "100001111011100"]
    found = hosmer_lemeshow(predictions(labels, np.repeat([0.2, 0.5, 0.8], 5)))
    value = 0 + 1.5**2 / 1.25 + 1 / 0.8
    assert found == pytest.approx({"value": value, "df": 3, "p": stats.chi2.sf(value, 3)})
    rejected = [
        hosmer_lemeshow(predictions(*random_cases(300, s)))["p"] < 0.05 for s in range(1000)
    ]
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.015)


def test_net_benefit():
    table = predictions([1, 1, 0, 0, 0], [0.9, 0.2, 0.5, 0.3, 0.1])
    expected = [2 / 5 - 2 / 5 / 4, 1 / 5 - 1 / 5]
    np.testing.assert_allclose(curves.net_benefit(table, np.array([0.2, 0.5])), expected)
