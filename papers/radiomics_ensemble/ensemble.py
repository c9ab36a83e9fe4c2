"""The paper's method as a scikit-learn estimator."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.papers.radiomics_ensemble.learners import Learners, new_learners, vote
from thoraxnet.papers.radiomics_ensemble.selection import Folds, Selection, select, stable_features

INNER_FOLDS = 5
ACCEPTED: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}

Weighting = Literal["diversity", "equal"]


def diversity_weights(right: np.ndarray, case_weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Equation 1, from whether each classifier (row) is right on each validation case."""
    dval = (right * case_weights) @ ~right.T  # i is right, and j is wrong
    return dval.sum(axis=1) / dval.sum() if dval.any() else np.full(len(right), 1 / len(right))


def balanced_subsets(labels: np.ndarray, most: int | None, rng: Any) -> list[np.ndarray]:
    """Cut the larger class into parts of about the smaller's size, and join each with it."""
    smaller, larger = sorted((np.flatnonzero(labels == label) for label in (0, 1)), key=len)
    parts = np.array_split(rng.permutation(larger), round(len(larger) / len(smaller)))
    return [np.sort(np.concatenate([smaller, part])) for part in parts[:most]]


@dataclass
class Member:
    """The features, classifiers and weights of one subset."""

    cases: np.ndarray
    selection: Selection
    classifiers: list[Any]
    weights: np.ndarray
    fitted_on: tuple[np.ndarray, np.ndarray]
    """The selected features and the targets that the classifiers were given."""

    def votes(self, scores: np.ndarray) -> np.ndarray:
        """Give each classifier's votes, as (classifiers, cases)."""
        return np.array([vote(model, scores) for model in self.classifiers], float)


class DiversityEnsemble(ClassifierMixin, BaseEstimator):
    """Five classifiers on each balanced subset. The probability is the mean over the subsets.

    Args:
        weighting: `diversity` is the paper's M2, and `equal` its M1.
        max_subsets: How many of the balanced subsets to train. None is all.
        correlation: Of two features with a higher Spearman correlation, one is dropped.
        validation_fraction: The share of the groups that sets the weights, without an `X_val`.
        learners: `regressors` puts each classifier's counterpart in regression in its place.
        lasso: Whether the LASSO selects among the features that the pruning leaves.
        balanced: Whether to train on balanced subsets, or once on all the cases.
        min_icc: Drop the features with a lower ICC. It takes the `repeats` of `fit`.
    """

    def __init__(
        self,
        weighting: Weighting = "diversity",
        max_subsets: int | None = 5,
        correlation: float = 0.9,
        validation_fraction: float = 0.1,
        random_state: Any = None,
        learners: Learners = "classifiers",
        lasso: bool = True,
        balanced: bool = True,
        min_icc: float = 0.0,
    ) -> None:
        self.weighting = weighting
        self.max_subsets = max_subsets
        self.correlation = correlation
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.learners = learners
        self.lasso = lasso
        self.balanced = balanced
        self.min_icc = min_icc

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        soft_labels: Any = None,
        repeats: Any = None,
    ) -> Self:
        """Fit the ensemble. `groups` names each row's patient, whom no inner split divides.

        Regressors aim at `soft_labels`, from 0 to 1, if they are given. `repeats` are the
        training cases' features under several masks, as (cases, masks, features).
        """
        rows, y = validate_data(self, X, y, **ACCEPTED)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)"
            )
        patients = np.asarray(range(len(y)) if groups is None else groups).astype(str)
        rng = check_random_state(self.random_state)
        seed, cases = int(rng.randint(2**31 - 1)), np.arange(len(y))
        if X_val is None:
            shares = (1 - self.validation_fraction, self.validation_fraction)
            held = _split_by_patient(patients, labels, shares, seed) == 1
            cases, val_rows, val_labels = cases[~held], rows[held], labels[held]
        else:
            val_rows = validate_data(self, X_val, reset=False, **ACCEPTED)
            val_labels = (np.asarray(y_val) == self.classes_[1]).astype(int)
        if min(len(set(patients[cases][labels[cases] == label])) for label in (0, 1)) < 2:
            raise ValueError("each class needs at least two patients to train on")

        stable: np.ndarray | bool = True
        if self.min_icc and repeats is not None:
            stable = stable_features(np.asarray(repeats, float), self.min_icc)
        soft = soft_labels is not None and self.learners == "regressors"
        targets = np.asarray(soft_labels, float) if soft else labels
        subsets = balanced_subsets(labels[cases], self.max_subsets, rng)
        self.members_ = []
        for chosen in [cases[subset] for subset in subsets] if self.balanced else [cases]:
            folds = _folds(patients[chosen], labels[chosen], seed)
            selection = select(
                rows[chosen], labels[chosen], folds, self.correlation, self.lasso, stable
            )
            scores = selection.scores(rows[chosen])
            models = new_learners(self.learners, scores.shape, folds, seed)
            fitted = [model.fit(scores, targets[chosen]) for model in models]
            equal = np.full(len(fitted), 1 / len(fitted))
            member = Member(chosen, selection, fitted, equal, (scores, targets[chosen]))
            if self.weighting == "diversity":
                right = (member.votes(selection.scores(val_rows)) > 0.5) == val_labels
                # The paper's validation cases are balanced. These count as if they were.
                weights = compute_sample_weight("balanced", val_labels)
                member.weights = diversity_weights(right, weights)
            self.members_.append(member)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **ACCEPTED)
        each = [m.weights @ m.votes(m.selection.scores(rows)) for m in self.members_]
        positive = np.mean(each, axis=0).clip(0, 1)
        return np.column_stack([1 - positive, positive])

    def predict(self, X: Any) -> np.ndarray:
        called = self.predict_proba(X).argmax(axis=1)
        return self.classes_[called]


def _split_by_patient(
    patients: np.ndarray, labels: np.ndarray, shares: Any, seed: int
) -> np.ndarray:
    parts = stratified_group_split(patients, labels, shares, seed)
    return np.array([parts[patient] for patient in patients])


def _folds(patients: np.ndarray, labels: np.ndarray, seed: int) -> Folds:
    count = min(INNER_FOLDS, *(len(set(patients[labels == label])) for label in (0, 1)))
    parts = _split_by_patient(patients, labels, [1] * max(2, count), seed)
    return [(np.flatnonzero(parts != n), np.flatnonzero(parts == n)) for n in np.unique(parts)]
