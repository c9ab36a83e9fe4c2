"""Clinical and clinical-plus-image models: ridge logistic regression on a cohort's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from thoraxnet.common.stats.logistic import clipped_logit, expit, fit_logistic
from thoraxnet.common.stats.operating_point import OperatingPoint, calibrated_logits
from thoraxnet.common.stats.predictions import Predictions, groups, texts
from thoraxnet.common.stats.scores import numbers
from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.common.stats.subgroups import (
    GAP,
    as_categories,
    as_measurement,
    few_categories,
    require_numbers,
)
from thoraxnet.data.errors import InputError, counted, listing

CLINICAL, COMBINED = "clinical_score", "combined_score"
FOLDS = 5

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Covariate:
    """A column of the cohort, and how it becomes features."""

    column: str
    levels: tuple[str, ...] | None
    """The categories that were fitted, or None for a measurement."""

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """Return (cases, features): the measurement, or 0 and 1 for each category.

        A gap in a measurement, and a category that was not fitted, are NaN.
        """
        if self.levels is None:
            return require_numbers(self.column, cells)[:, None]
        indicators = _categories(cells)[:, None] == texts(self.levels)
        return np.where(indicators.any(axis=1, keepdims=True), indicators, np.nan)


@dataclass(frozen=True)
class Regression:
    """A ridge logistic regression on standardised features, with NaN at the mean."""

    means: tuple[float, ...]
    scales: tuple[float, ...]
    slopes: tuple[float, ...]
    intercept: float

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Regression:
        known = np.ma.masked_invalid(features)
        varies = np.ma.ptp(known, axis=0).filled(0) > 0
        means = np.where(varies, known.mean(axis=0).filled(0), 0)
        scales = np.where(varies, known.std(axis=0).filled(1), 1)
        scaled = np.where(varies, np.nan_to_num((features - means) / scales), 0)
        ridge = np.diag([*np.ones(len(means)), 1e-9])  # the intercept is all but free
        found = fit_logistic(scaled, labels, np.zeros(len(ridge)), ridge).coefficients.tolist()
        return cls(tuple(means.tolist()), tuple(scales.tolist()), tuple(found[:-1]), found[-1])

    def log_odds(self, features: np.ndarray) -> np.ndarray:
        return np.nan_to_num((features - self.means) / self.scales) @ self.slopes + self.intercept


@dataclass(frozen=True)
class ClinicalModel:
    """A run's clinical model and its combination with the image score, as plain values."""

    covariates: tuple[Covariate, ...]
    clinical: Regression
    combined: Regression
    """On two features: the log-odds of the clinical model, and those of the image score."""

    @classmethod
    def fit(
        cls,
        columns: Columns,
        names: Sequence[str],
        labels: np.ndarray,
        image: np.ndarray,
        train: np.ndarray,
        val: np.ndarray,
    ) -> ClinicalModel:
        """Fit on the columns `names`. `image` holds probabilities, read at the rows `val` alone.

        The clinical model learns from the rows `train`. The network has memorised those, so the
        two scores are combined on the rows `val`.
        """
        covariates = find_covariates(columns, names, train)
        features = _encode(covariates, columns)
        clinical = Regression.fit(features[train], labels[train])
        both = np.column_stack([clinical.log_odds(features[val]), calibrated_logits(image[val])])
        return cls(covariates, clinical, Regression.fit(both, labels[val]))

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the model reads."""
        return tuple(covariate.column for covariate in self.covariates)

    def apply(self, columns: Columns, image: np.ndarray) -> dict[str, np.ndarray]:
        """Return both models' probabilities for each row, under their columns' names."""
        alone = self.clinical.log_odds(_encode(self.covariates, columns))
        both = self.combined.log_odds(np.column_stack([alone, calibrated_logits(image)]))
        return {CLINICAL: expit(alone), COMBINED: expit(both)}

    def recalibrated(self, before: OperatingPoint, after: OperatingPoint) -> ClinicalModel:
        """Adapt to another calibration of the image score, so that the combined score stays."""
        ratio = after.slope / before.slope
        (first_mean, mean), (first_scale, scale) = self.combined.means, self.combined.scales
        means = (first_mean, (mean - before.intercept) * ratio + after.intercept)
        combined = replace(self.combined, means=means, scales=(first_scale, scale * ratio))
        return replace(self, combined=combined)

    def check(self, columns: Columns) -> list[str]:
        """Refuse another cohort's columns if they do not fit, and say which values are filled in.

        A column whose categories are mostly new is coded in another way, as `male` for `M`.
        """
        _encode(self.covariates, columns)
        notes = []
        for covariate in self.covariates:
            cells = columns[covariate.column]
            unknown = np.isnan(covariate.encode(cells)).all(axis=1)
            given = _categories(cells) != GAP
            if covariate.levels is not None and (unknown & given).sum() > given.sum() / 2:
                raise InputError(
                    f"the column {covariate.column!r} has "
                    f"{listing(sorted(set(cells[unknown & given])))}, but the clinical model was "
                    f"fitted on {listing(covariate.levels)}; use those, or leave the cells empty"
                )
            if unknown.any():
                notes.append(
                    f"The clinical model takes {covariate.column!r} at its training mean for "
                    f"{counted(int(unknown.sum()), 'case')} with a missing value or a new category."
                )
        return notes

    def to_dict(self) -> dict[str, Any]:
        """Return text, floats, None, tuples and dicts alone, for a checkpoint or for JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ClinicalModel:
        def fields(entry: Mapping[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}

        covariates = tuple(Covariate(**fields(entry)) for entry in stored["covariates"])
        clinical, combined = (Regression(**fields(stored[n])) for n in ("clinical", "combined"))
        return cls(covariates, clinical, combined)


def find_covariates(
    columns: Columns, names: Sequence[str], rows: np.ndarray | slice = slice(None)
) -> tuple[Covariate, ...]:
    """Tell measurements from categories, and take the categories from these rows."""
    covariates = []
    for name in names:
        if as_measurement(columns[name]) is not None:
            require_numbers(name, columns[name])
            covariates.append(Covariate(name, None))
        else:
            categories = _categories(few_categories(f"--covariates {name!r}", columns[name]))
            covariates.append(Covariate(name, tuple(sorted(set(categories[rows])))))
    return tuple(covariates)


def cross_fitted(table: Predictions, names: Sequence[str]) -> list[Predictions]:
    """Score each patient of a fixed model's table by both models, fitted on the other patients.

    A cross-validation's table is refused. There the other patients' image scores come from
    networks that trained on this patient, which lifts the combined AUC on noise to 0.54.
    """
    if table.has_folds:
        raise InputError(
            "--covariates cannot be fitted on a cross-validation's predictions: each fold's scores "
            "come from a model that trained on the other folds, which would overrate the combined "
            f"model. Run `thoraxnet crossval` with --covariates {','.join(names)}, or leave it out"
        )
    cases = table.first_rows
    parts = stratified_group_split(table.cluster[cases], table.label[cases], [1] * FOLDS, seed=0)
    fold = texts(parts[cluster] for cluster in table.cluster)
    if len(set(fold)) < 2:
        raise InputError("--covariates needs more patients than this table has")
    clinical = _encode(find_covariates(table.columns, names), table.columns)
    image = clipped_logit(table.score, 1e-12) if table.probabilities else table.score
    # Each fold's model has its own offset, so its scores are ranked within that fold.
    repeat = table.passes if table.folds_share_cases else table.repeat
    unset = table.threshold * np.nan
    blank = replace(table, fold=fold, repeat=repeat, threshold=unset, probabilities=True)
    models = []
    for name, features in ((CLINICAL, clinical), (COMBINED, np.column_stack([clinical, image]))):
        scores = np.empty(len(image))
        for _, rows in groups(table.passes):
            for _, held in groups(fold[rows]):
                others = np.delete(rows, held)
                fitted = Regression.fit(features[others], table.label[others])
                scores[rows[held]] = fitted.log_odds(features[rows[held]])
        models.append(replace(blank, name=name, score=expit(scores)))
    return models


def _encode(covariates: Sequence[Covariate], columns: Columns) -> np.ndarray:
    if absent := [covariate.column for covariate in covariates if covariate.column not in columns]:
        raise InputError(
            f"the clinical model needs {listing(absent)}, but the cohort's columns are "
            f"{listing([*columns]) or 'none'}"
        )
    return np.hstack([covariate.encode(columns[covariate.column]) for covariate in covariates])


def _categories(cells: np.ndarray) -> np.ndarray:
    """Spell categories alike in every cohort: `F` as `f`, and `2.0` as `2`."""
    return texts(
        category.lower() if np.isnan(number) else f"{number:.15g}"
        for category, number in zip(as_categories(cells), numbers(cells), strict=True)
    )
