"""Clinical and clinical-plus-image models: ridge logistic regression on a cohort's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from thoraxnet.common.stats.dealing import deal
from thoraxnet.common.stats.logistic import fit_logistic
from thoraxnet.common.stats.predictions import Predictions, groups, texts
from thoraxnet.common.stats.subgroups import (
    as_measurement,
    few_categories,
    require_numbers,
)
from thoraxnet.data.errors import InputError

CLINICAL, COMBINED = "clinical_score", "combined_score"
FOLDS = 5


def encode(columns: Mapping[str, np.ndarray], covariates: Sequence[str]) -> np.ndarray:
    """A column for each measurement, NaN where missing, and one of 0 and 1 for each category."""
    features = []
    for name in covariates:
        if as_measurement(columns[name]) is not None:
            features.append(require_numbers(name, columns[name]))
        else:
            categories = few_categories(f"--covariates {name!r}", columns[name])
            features += [categories == level for level in sorted(set(categories))]
    return np.array(features, float).T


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
        cases = table.first_rows
        parts = deal(table.patient[cases], table.label[cases], [1] * FOLDS, seed=0)
        fold = texts(parts[patient] for patient in table.patient)
    clinical = encode(table.columns, covariates)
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
