"""The paper's three measures of a feature's importance. None of them sees a test case."""

import math

import numpy as np
from sklearn.feature_selection import mutual_info_classif

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.training.estimator import Sample
from thoraxnet.papers.radiomics_ensemble.ensemble import Member

MEASURES = ("permutation", "lasso", "mutual_information")
SHUFFLES, ROWS_AT_ONCE = 2, 20_000


def importances(members: list[Member], train: Sample, validation: Sample, seed: int) -> np.ndarray:
    """Average each feature's importances over the subsets. One that dropped it counts 0."""
    total = np.zeros((train.rows.shape[1], len(MEASURES)))
    for member in members:
        selection = member.selection
        scores, labels = selection.scores(train.rows[member.cases]), train.labels[member.cases]
        information = mutual_info_classif(scores, labels, random_state=seed)
        measures = [_permutation(member, validation, seed), np.abs(selection.lasso), information]
        total[selection.columns] += np.column_stack(measures)
    return total / len(members)


def _permutation(member: Member, validation: Sample, seed: int) -> np.ndarray:
    """Measure how far the validation AUC falls when each feature is shuffled."""
    rng, scores = np.random.default_rng(seed), member.selection.scores(validation.rows)
    cases, features = scores.shape
    shuffled, areas = np.arange(features * SHUFFLES) % features, []
    for columns in np.array_split(shuffled, math.ceil(len(shuffled) * cases / ROWS_AT_ONCE)):
        copies = np.tile(scores, (len(columns), 1, 1))
        for copy, column in zip(copies, columns, strict=True):
            rng.shuffle(copy[:, column])
        votes = (member.weights @ member.votes(copies.reshape(-1, features))).reshape(-1, cases)
        areas += [plain_auc(validation.labels, scores) for scores in votes]
    whole = plain_auc(validation.labels, member.weights @ member.votes(scores))
    return whole - np.array(areas).reshape(SHUFFLES, features).mean(axis=0)
