from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from tests.support import predictions
from thoraxnet.common.stats.clinical import Regression, cross_fitted
from thoraxnet.common.stats.delong import auc, logit_interval
from thoraxnet.common.stats.pairs import compare_pairs, corrected_t, holm, kappa, wilcoxon
from thoraxnet.common.stats.predictions import texts

RNG = np.random.default_rng(0)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_the_corrected_t_test_shrinks_students_t():
    gaps = RNG.normal(0.02, 0.03, 25)
    t = stats.ttest_1samp(gaps, 0).statistic / np.sqrt(1 + 25 / 4)
    assert corrected_t(gaps, folds=5) == pytest.approx(2 * stats.t.sf(abs(t), 24))


def test_wilcoxon_is_exact_without_ties_and_normal_with_them():
    assert wilcoxon(np.array([0.1, 0.2, 0.3, 0.4, 0.5])) == 2 / 32
    # The ranks are 1.5, 1.5, 3, 4 and 5, once the zero is dropped; the positive ones sum to 12.
    z = (12 - 7.5 - 0.5) / np.sqrt(5 * 6 * 11 / 24 - 6 / 48)
    assert wilcoxon(np.array([0.1, 0.3 - 0.2, -0.2, 0.3, 0.4, 0])) == pytest.approx(
        2 * stats.norm.sf(z)
    )


def test_kappa_matches_scikit_learn():
    first = RNG.random(90)
    second = first + RNG.normal(0, 0.3, 90)
    found = kappa(predictions([0] * 90, first, 0.5), predictions([0] * 90, second, 0.7))
    assert found == pytest.approx(cohen_kappa_score(first >= 0.5, second >= 0.7))


def test_the_clinical_model_matches_scikit_learn_on_its_training_rows():
    features = RNG.normal(50, 9, (120, 2))
    labels = (features[:, 0] + RNG.normal(0, 9, 120) > 50).astype(int)
    scaled = (features - features[:80].mean(0)) / features[:80].std(0)
    expected = LogisticRegression(tol=1e-10).fit(scaled[:80], labels[:80]).decision_function(scaled)
    fitted = Regression.fit(features[:80], labels[:80])
    np.testing.assert_allclose(fitted.log_odds(features), expected, atol=1e-4)


def test_clinical_models_do_not_learn_from_the_patients_that_they_score():
    """Twenty columns of noise, repeated in each patient's four cases, would give a leak 1."""
    rng, patients = np.random.default_rng(1), np.repeat(np.arange(40), 4)
    areas = []
    for _ in range(100):
        table = predictions(patients % 2, rng.random(160), patient=patients)
        noise = {str(n): texts(rng.random(40)[patients]) for n in range(20)}
        areas += [
            auc(model).value for model in cross_fitted(replace(table, columns=noise), list(noise))
        ]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.04)


def test_a_model_does_not_differ_from_its_own_scores_without_folds():
    site = np.arange(200) // 50
    labels = RNG.random(200) < 0.2 + 0.2 * site
    scores = labels + RNG.normal(size=200) - site
    (pair,) = compare_pairs([(predictions(labels, scores, fold=site), predictions(labels, scores))])
    assert (pair["auc_difference"], pair["p"]) == (0, 1)


def test_a_fold_with_one_positive_keeps_the_interval():
    figure = logit_interval(
        auc(predictions(np.arange(50) < 9, RNG.random(50), fold=np.arange(50) % 5))
    )
    assert figure["low"] < figure["value"] < figure["high"]
