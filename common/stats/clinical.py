"""Clinical and clinical-plus-image models: ridge logistic regression on a cohort's columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from thoraxnet.common.stats.dealing import deal
from thoraxnet.common.stats.logistic import fit_logistic
from thoraxnet.common.stats.predictions import Predictions, groups, texts
from thoraxnet.common.stats.subgroups import (
    MOST_LEVELS,
    as_categories,
    as_measurement,
    require_numbers,
)
from thoraxnet.data.errors import InputError

CLINICAL, COMBINED = "clinical_score", "combined_score"
FOLDS = 5


def encode(name: str, cells: np.ndarray) -> np.ndarray:
    """A measurement, NaN where missing, or a column of 0 and 1 for each category."""
    if as_measurement(cells) is not None:
        return require_numbers(name, cells)[:, None]
    categories = as_categories(cells)
    if len(names := sorted(set(categories))) > MOST_LEVELS:
        raise InputError(f"--covariates {name!r} has over {MOST_LEVELS} different values")
    return np.array([categories == level for level in names], float).T


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-12, 1 - 1e-12))


def regress(features: np.ndarray, labels: np.ndarray, fit_on: np.ndarray) -> np.ndarray:
    """Log-odds for all rows. Scaling, filling of gaps and the fit see the rows `fit_on` alone."""
    known = np.ma.masked_invalid(features[fit_on])
    centre, spread = known.mean(axis=0).filled(np.nan), known.std(axis=0).filled(0)
    scaled = np.nan_to_num((features - centre) / np.where(spread > 0, spread, np.inf))
    slopes, intercept = fit_logistic(scaled[fit_on], labels[fit_on], ridge=1)
    return scaled @ slopes + intercept


def stacked(
    clinical: np.ndarray, labels: np.ndarray, image: np.ndarray, train: np.ndarray, val: np.ndarray
) -> dict[str, np.ndarray]:
    """For a run: the clinical model learns from the training cases.

    The network has memorised those, so the two scores are combined on the validation cases.
    """
    alone = regress(clinical, labels, train)
    both = regress(np.column_stack([alone, log_odds(image)]), labels, val)
    return {CLINICAL: expit(alone), COMBINED: expit(both)}


def cross_fitted(table: Predictions, covariates: Sequence[str]) -> list[Predictions]:
    """For a bare table: each patient is scored by models fitted on the table's other folds."""
    fold = table.fold
    if not table.has_folds:
        cases = np.unique(table.cases, return_index=True)[1]
        parts = deal(table.patient[cases], table.label[cases], [1] * FOLDS, seed=0)
        fold = texts(parts[patient] for patient in table.patient)
    clinical = np.hstack([encode(name, table.columns[name]) for name in covariates])
    image = log_odds(table.score) if table.probabilities else table.score
    # Each fold's model has its own offset, so its scores are ranked within that fold.
    repeat = table.passes if table.folds_share_cases else table.repeat
    unset = table.threshold * np.nan
    blank = replace(table, fold=fold, repeat=repeat, threshold=unset, probabilities=True)
    models = []
    for name, features in ((CLINICAL, clinical), (COMBINED, np.column_stack([clinical, image]))):
        scores = np.empty(len(image))
        for _, rows in groups(table.passes):
            for _, held in groups(fold[rows]):
                others = ~np.isin(table.patients[rows], table.patients[rows[held]])
                if not others.any():
                    raise InputError("--covariates needs more patients than this table has")
                scores[rows[held]] = regress(features[rows], table.label[rows], others)[held]
        models.append(replace(blank, name=name, score=expit(scores)))
    return models
