"""The paper's three measures of a feature's importance. None of them sees a test case."""

import numpy as np
from sklearn.feature_selection import mutual_info_classif

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.training.estimator import Sample
from thoraxnet.papers.radiomics_ensemble.ensemble import Member

MEASURES = ("permutation", "lasso", "mutual_information")
SHUFFLES = 2


def importances(members: list[Member], train: Sample, validation: Sample, seed: int) -> np.ndarray:
    """(features, measures), as the mean over the subsets. One that dropped a feature counts 0."""
    total = np.zeros((train.rows.shape[1], len(MEASURES)))
    for member in members:
        selection = member.selection
        scores, labels = selection.scores(train.rows[member.cases]), train.labels[member.cases]
        information = mutual_info_classif(scores, labels, random_state=seed)
        measures = [_permutation(member, validation, seed), np.abs(selection.lasso), information]
        total[selection.columns] += np.column_stack(measures)
    return total / len(members)


def _permutation(member: Member, validation: Sample, seed: int) -> np.ndarray:
    """How far the validation AUC falls when a feature is shuffled. All go in one prediction."""
    rng, scores = np.random.default_rng(seed), member.selection.scores(validation.rows)
    cases, features = scores.shape
    copies = np.tile(scores, (1 + features * SHUFFLES, 1, 1))
    for place, copy in enumerate(copies[1:]):
        rng.shuffle(copy[:, place % features])
    votes = (member.weights @ member.votes(copies.reshape(-1, features))).reshape(-1, cases)
    areas = np.array([plain_auc(validation.labels, own) for own in votes])
    return areas[0] - areas[1:].reshape(SHUFFLES, features).mean(axis=0)
