"""Cross-validated intervals and tests allow for the cases that folds share; others do not."""

import numpy as np
import pytest

from benchmarks.coverage import cross_validated, false_differences
from benchmarks.learners import Design
from tests.support import predictions
from thoraxnet.common.stats.delong import auc, paired_test, variance_inflation
from thoraxnet.common.stats.pairs import compare_pairs
from thoraxnet.common.stats.resampling import sensitivity_at
from thoraxnet.common.stats.summary import summarise

LABELS = np.arange(200) % 2
NOISE = np.random.default_rng(0).random((2, 200))
FOLDS = np.arange(200) // 40


def test_intervals_cover_noise():
    found = cross_validated(Design(0.5, 40, 40), trials=400)
    assert found["unwidened_of_the_method"] < 0.88
    for name in ("auc", "auc_pooled", "subgroup", "accuracy", "sensitivity"):
        assert found[f"{name}_of_the_method"] >= 0.93, name


def test_a_strong_models_interval_is_at_most_a_tenth_wider():
    found = cross_validated(Design(0.9, 125, 125), trials=100)
    assert 1 < found["width"] <= 1.1


@pytest.mark.parametrize("rival", ["learner on other features", "fixed scorer"])
def test_the_paired_test_keeps_its_level_on_noise(rival):
    assert 0.01 <= false_differences(Design(0.5, 40, 40), rival, trials=300)["p"] <= 0.07


def test_folds_beside_a_fixed_test_set_are_not_widened():
    case, fold = np.tile(np.arange(200), 2), np.repeat([0, 1], 200)
    assert variance_inflation(predictions(LABELS[case], NOISE.ravel(), case=case, fold=fold)) == 1


def test_every_interval_is_widened_across_folds():
    def widths(**text):
        table = predictions(LABELS, NOISE[0], 0.5, **text)
        found = summarise(table) | {"point": sensitivity_at(table, 0.5)}
        names = ("auc", "auc_wald", "auc_pooled", "ppv", "f1", "brier", "point")
        return np.array([found[name]["high"] - found[name]["low"] for name in names])

    assert widths(fold=FOLDS) / widths() == pytest.approx(2.2**0.5, rel=0.15)


def test_a_fixed_scorer_gains_no_variance_from_a_models_folds():
    model = predictions(LABELS, NOISE[0] + LABELS, fold=FOLDS)  # perfect, so it has no variance
    (pair,) = compare_pairs([(model, predictions(LABELS, NOISE[1]))])
    as_learner = auc(predictions(LABELS, NOISE[1], fold=FOLDS))
    assert pair["z"] == pytest.approx(pair["auc_difference"] / as_learner.fixed_variance**0.5)
    assert paired_test(auc(model), as_learner)["z"] == pytest.approx(pair["z"] / 2.2**0.5)
