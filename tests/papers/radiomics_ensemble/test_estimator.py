import numpy as np
import pytest
import torch
import xgboost
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils.estimator_checks import check_estimator

from tests.support import built
from thoraxnet.common.networks.fitted import FittedHolder
from thoraxnet.common.training.estimator import Sample
from thoraxnet.papers.radiomics_ensemble import learners
from thoraxnet.papers.radiomics_ensemble.ensemble import (
    DiversityEnsemble,
    balanced_subsets,
    diversity_weights,
)
from thoraxnet.papers.radiomics_ensemble.module import RadiomicsEnsembleModule
from thoraxnet.papers.radiomics_ensemble.selection import not_redundant


def sample(seed, cases):
    """Only features 3 and 7 tell the classes apart. Feature 0 is constant, and 1 has gaps."""
    rng = np.random.default_rng(seed)
    labels, rows = (np.arange(cases) % 3 == 0).astype(int), rng.normal(size=(cases, 20))
    rows[:, [3, 7]] += labels[:, None] * (2.5, -1)
    rows[:, 0], rows[::7, 1] = 5, np.nan
    return Sample(rows, labels, (np.arange(cases) // 2).astype(str), 0.5 + 0.3 * labels)


def test_the_librarys_estimator_checks(monkeypatch):
    """They fit about a hundred times, so the forests are cut short."""
    for home, kind in ((learners, RandomForestClassifier), (xgboost, xgboost.XGBClassifier)):
        monkeypatch.setattr(home, kind.__name__, lambda k=kind, **o: k(n_estimators=5, **o))
    check_estimator(DiversityEnsemble())


def test_the_weights_of_the_worked_example():
    rows = ["1111111110", "1111111100", "0011111111", "1101011101", "0110101011"]
    right = np.array([[digit == "1" for digit in row] for row in rows])
    assert diversity_weights(right) * 42 == pytest.approx([10, 8, 9, 8, 7])
    assert diversity_weights(right[[0] * 5]).tolist() == [0.2] * 5


def test_subsets_share_the_smaller_class_and_divide_the_larger():
    labels = np.array([0] * 31 + [1] * 10)
    subsets = balanced_subsets(labels, None, np.random.default_rng(0))
    assert np.bincount(np.concatenate(subsets)).tolist() == [1] * 31 + [3] * 10
    assert len(balanced_subsets(labels, 2, np.random.default_rng(0))) == 2


def test_of_two_correlated_features_the_stronger_stays():
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    strong = 3 * labels + rng.normal(size=400)
    weaker, other = -np.exp(strong + rng.normal(0, 0.5, 400)), rng.normal(size=400)
    assert not_redundant(np.column_stack([weaker, other, strong]), labels, 0.9).tolist() == [2, 1]


def test_the_stored_tensors_score_as_the_estimators_do():
    train, val, test = sample(0, 150), sample(1, 45), sample(2, 90)
    module = RadiomicsEnsembleModule()
    built(module, {"features": 20}, kind="features", names=[*range(20)])
    module.slot.fill(module.fit_estimator(train, val, seed=1))
    loaded = FittedHolder()
    loaded.load_state_dict(module.slot.state_dict())
    scores = loaded(torch.from_numpy(test.rows)).numpy()
    for column, weighting in enumerate(("diversity", "equal")):
        fitted = DiversityEnsemble(weighting, random_state=1)
        fitted.fit(train.rows, train.labels, train.patients, val.rows, val.labels)
        assert scores[:, column] == pytest.approx(fitted.predict_proba(test.rows)[:, 1], abs=1e-6)
    votes = np.mean([m.votes(m.selection.scores(test.rows)) for m in fitted.members_], axis=0)
    assert scores[:, 2:7] == pytest.approx(votes.T, abs=1e-6)
    for measure in ("permutation", "lasso", "mutual_information"):
        assert max(module.importances(), key=lambda row: row[measure])["feature"] == 3


def test_the_stored_regressors_score_as_the_estimators_do_and_learn_soft_labels():
    train, val, test = sample(0, 150), sample(1, 45), sample(2, 90)
    test.rows[0, 3] = 1e6
    options = {"learners": "regressors", "lasso": False, "balanced": False}
    module = RadiomicsEnsembleModule("equal", **options)
    built(module, {"features": 20}, kind="features", names=[*range(20)])
    scores = module.fit_estimator(train, val, seed=1)(torch.from_numpy(test.rows)).numpy()
    fitted = DiversityEnsemble("equal", random_state=1, **options)
    fitted.fit(train.rows, train.labels, train.patients, val.rows, val.labels, train.soft_labels)
    assert scores[:, 0] == pytest.approx(fitted.predict_proba(test.rows)[:, 1], abs=1e-6)
    assert scores.shape[1] == 1 + len(module.parts())
    assert scores[:, 0].mean() == pytest.approx(0.5 + 0.3 / 3, abs=0.03)
