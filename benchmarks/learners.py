"""Simulated cross-validations of simple learners on normal features, as prediction tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr, ndtri

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.splitting import stratified_group_split

NEW_CASES = 300
"""A class, for each fold's model, where its true AUC has no formula."""


def mean_difference(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return features[labels == 1].mean(axis=0) - features[labels == 0].mean(axis=0)


def ridge(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    centred = features - features.mean(axis=0)
    gram = centred.T @ centred + 10 * np.eye(features.shape[1])
    return np.linalg.solve(gram, centred.T @ labels)


def best_three(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weigh only the three features that differ most between the classes."""
    weights = mean_difference(features, labels)
    return np.where(np.abs(weights) >= np.sort(np.abs(weights))[-3], weights, 0)


LINEAR: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "linear": mean_difference,
    "ridge": ridge,
    "selection": best_three,
}


def neighbours(features: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Score each new case by the share of positives among its five nearest neighbours."""
    distances = np.square(features).sum(axis=1) - 2 * new @ features.T
    return labels[np.argpartition(distances, 5, axis=1)[:, :5]].mean(axis=1)


@dataclass(frozen=True)
class Design:
    best_auc: float
    """Of the ideal model. The signal is spread evenly over the first ten features."""
    positives: int
    negatives: int
    repeats: int = 1
    folds: int = 5
    features: int = 10
    learner: str = "linear"
    """One of `LINEAR`, or `neighbours`."""

    @cached_property
    def labels(self) -> np.ndarray:
        return np.repeat([1, 0], [self.positives, self.negatives])

    @cached_property
    def shift(self) -> np.ndarray:
        """The positives' mean less the negatives'."""
        informative = np.arange(self.features) < 10
        return informative * 2**0.5 * ndtri(self.best_auc) / informative.sum() ** 0.5

    @cached_property
    def fold_of(self) -> np.ndarray:
        """Each patient's fold, as (repeats, patients)."""
        names = texts(range(len(self.labels)))
        splits = [
            stratified_group_split(names, self.labels, [1] * self.folds, n)
            for n in range(self.repeats)
        ]
        return np.array([[parts[name] for name in names] for parts in splits])

    @cached_property
    def blank(self) -> Predictions:
        repeat, patient = np.indices(self.fold_of.shape).reshape(2, -1)
        once = Predictions.plain(self.labels, self.labels * 0.0, threshold=0.5)
        return replace(once.where(patient), fold=texts(self.fold_of.ravel()), repeat=texts(repeat))

    def draw(self, rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
        return rng.normal(size=(len(labels), self.features)) + labels[:, None] * self.shift

    def cross_validate(
        self, rng: np.random.Generator, features: np.ndarray
    ) -> tuple[Predictions, dict[str, float]]:
        """Return the table, and the metrics of the folds' own models on new cases."""
        scores, truths = np.empty(self.fold_of.shape), []
        if self.learner not in LINEAR:
            new_labels = np.repeat([1, 0], NEW_CASES)
            new = self.draw(rng, new_labels)
        for repeat, fold in np.ndindex(self.repeats, self.folds):
            held = self.fold_of[repeat] == fold
            train, labels = features[~held], self.labels[~held]
            if self.learner in LINEAR:
                weights = LINEAR[self.learner](train, labels)
                weights /= np.linalg.norm(weights)
                cut = np.mean([train[labels == label].mean(axis=0) @ weights for label in (0, 1)])
                scores[repeat, held] = expit(features[held] @ weights - cut)
                gap = weights @ self.shift
                truths.append((ndtr(gap / 2**0.5), ndtr(gap - cut), ndtr(cut)))
            else:
                scores[repeat, held] = neighbours(train, labels, features[held])
                found = neighbours(train, labels, new)
                right = (found >= 0.5) == new_labels
                area = 0.5 if self.best_auc == 0.5 else plain_auc(new_labels, found)
                truths.append((area, *right.reshape(2, -1).mean(axis=1)))
        area, sensitivity, specificity = np.mean(truths, axis=0)
        accuracy = np.average([sensitivity, specificity], weights=[self.positives, self.negatives])
        truth = {"auc": area, "accuracy": accuracy, "sensitivity": sensitivity}
        return replace(self.blank, score=scores.ravel()), truth
