import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from thoraxnet.common.stats.figures import figures
from thoraxnet.common.stats.roc import roc, youden_threshold

tables = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 8))).map(
    lambda rows: np.array([*rows, (0, 3), (1, 5)]).T
)


@given(tables)
def test_figures_match_scikit_learn(table):
    labels, scores = table
    called = scores >= 4
    expected = {
        "auc": metrics.roc_auc_score(labels, scores),
        "accuracy": metrics.accuracy_score(labels, called),
        "sensitivity": metrics.recall_score(labels, called),
        "specificity": metrics.recall_score(labels, called, pos_label=0),
        "ppv": metrics.precision_score(labels, called),
        "npv": metrics.precision_score(labels, called, pos_label=0),
        "f1": metrics.f1_score(labels, called),
    }
    found = figures(labels, scores, 4)
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)


@given(tables)
def test_no_cut_beats_youdens(table):
    labels, scores = table

    def index(cut):
        return (scores[labels == 1] >= cut).mean() + (scores[labels == 0] < cut).mean()

    assert index(youden_threshold(roc(labels, scores))) == pytest.approx(max(map(index, range(9))))


def test_an_undefined_figure_says_why():
    found = figures(np.array([0, 0]), np.array([0.1, 0.2]), 0.5)
    assert found["auc"] == {"value": None, "undefined": "only one class"}
    assert found["ppv"] == {"value": None, "undefined": "no case was called positive"}
