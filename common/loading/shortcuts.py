"""Audit a cohort for shortcuts: ways to tell its classes apart without looking at the lesion."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thoraxnet.common.loading import clues as tabulate
from thoraxnet.common.loading.clues import MASKS, PADDING, Clue
from thoraxnet.common.loading.stumps import boosted_scores
from thoraxnet.common.stats.delong import auc, logit_interval, plain_auc
from thoraxnet.common.stats.estimate import Estimate
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.splitting import stratified_group_split
from thoraxnet.data.cohort.cases import Cohort
from thoraxnet.data.cohort.traits import Traits
from thoraxnet.data.errors import InputError

FOLDS = 5
STOPS_ABOVE, INTERVAL_ABOVE = 0.85, 0.7
"""Training stops at an AUC above the first, whose 95% interval lies above the second."""
CHANCE, NEAR = 0.55, 0.15
"""A cause is named if its interval lies above the first, and its AUC this near the highest."""
STRICT_LIMITS = {PADDING: (0.75, 20), MASKS: (0.6, 5)}
"""A network sees these at a glance. Each stops at this AUC, with this many cases in each class."""
ADVICE = {
    PADDING: "Use wider crops, or a smaller --data.field_of_view",
    MASKS: "Outline the others too, or give --data.masks false",
}
WAY_OUT = "--data.allow_shortcuts true"


@dataclass(frozen=True)
class Audit:
    """What tells a cohort's classes apart, other than the lesion. Arrays follow `cohort.cases`."""

    cohort: Cohort
    clues: list[Clue]
    features: Mapping[str, np.ndarray]
    strict: list[Clue]
    """The clues to which `STRICT_LIMITS` apply."""

    @cached_property
    def labels(self) -> np.ndarray:
        """Each case's label, or -1."""
        return np.array([-1 if case.label is None else case.label for case in self.cohort.cases])

    @cached_property
    def scores(self) -> np.ndarray:
        """Each case's score, from a model that was fitted on other patients."""
        return self._cross_fitted(None)

    @cached_property
    def auc(self) -> Estimate:
        """The AUC of all the clues together, with its interval by patient."""
        return self._auc_of(self.scores)

    @cached_property
    def causes(self) -> dict[str, Estimate]:
        """The AUC of each cause that is above chance and near the strongest, which comes first."""
        names = dict.fromkeys(clue.cause for clues in self._clues_by_fold for clue in clues)
        if len(names) == 1:
            found = dict.fromkeys(names, self.auc)
        else:
            found = {name: self._auc_of(self._cross_fitted(name)) for name in names}
        clear = {name: area for name, area in found.items() if (area.get("low") or 0) > CHANCE}
        ranked = sorted(clear.items(), key=lambda item: -_value(item[1]))
        return {name: area for name, area in ranked if _value(area) > _value(ranked[0][1]) - NEAR}

    def baseline(self, training: np.ndarray) -> np.ndarray:
        """Score every case by a model that was fitted on the cases at the places `training` alone.

        Where those lack a class, as in a test on another cohort, return the cross-fitted scores.
        """
        training = training[self.labels[training] >= 0]
        if len(np.unique(self.labels[training])) < 2:
            return self.scores.round(6)
        return self._fitted(self._clues_in(training), training).round(6)

    def objection(self, training: bool = True) -> str:
        """Say why a run must stop, or nothing. Scoring is held to the strict limits alone."""
        for clue in self.strict:
            if reason := self._past_strict_limit(clue):
                return f"{reason}. {ADVICE[clue.cause]}"
        if not training or not any(map(_gives_away, [self.auc, *self.causes.values()])):
            return ""
        strongest = max([self.auc, *self.causes.values()], key=_value)
        return (
            f"the classes can be told apart without the lesion, with an AUC of "
            f"{_with_interval(strongest)}. The cause is {self._named_causes()}. A model would "
            "learn that. Remove this difference between the classes"
        )

    def describe(self) -> str:
        """Sum the audit up in a sentence, for `check`."""
        if self.auc["value"] is None:
            return "Shortcuts: not audited, because that takes several patients of each class."
        found = f"Shortcuts: without the lesion, the AUC is {_with_interval(self.auc)}"
        return f"{found}, by {self._named_causes()}." if self.causes else f"{found}."

    def _named_causes(self) -> str:
        named = [f"{name} (AUC {area['value']:.2f})" for name, area in self.causes.items()]
        return "; ".join(named[:4]) or "several weak clues together"

    def _past_strict_limit(self, clue: Clue) -> str:
        limit, fewest = STRICT_LIMITS[clue.cause]
        labels = np.where(np.isnan(clue.values), -1, self.labels)
        area = plain_auc(labels, clue.values)
        if area is None or min(np.sum(labels == 0), np.sum(labels == 1)) < fewest:
            return ""
        if (area := max(area, 1 - area)) <= limit:
            return ""
        if clue.cause == PADDING:
            return (
                "its volumes are smaller than the field of view, and the padding alone tells the "
                f"classes apart (AUC {area:.2f}). A network can tell how they were cropped"
            )
        names = [f"class {name}" if name[:1].isdigit() else name for name in self.cohort.classes]
        shares = " and ".join(
            f"{clue.values[labels == label].mean():.0%} of {name}"
            for label, name in enumerate(names)
        )
        return f"{shares} cases have a mask that is not blank, which would reveal the class"

    @cached_property
    def _groups(self) -> np.ndarray:
        return texts(self.cohort.group_of(case.patient) for case in self.cohort.cases)

    @cached_property
    def _folds(self) -> np.ndarray:
        """Each case's fold. Patients who share an image are in one fold."""
        labelled = self.labels >= 0
        fold_of = stratified_group_split(
            self._groups[labelled], self.labels[labelled].tolist(), [1] * FOLDS, seed=0
        )
        return np.array([fold_of.get(group, 0) for group in self._groups])

    def _training_places(self) -> Iterator[np.ndarray]:
        return (np.flatnonzero((self._folds != fold) & (self.labels >= 0)) for fold in range(FOLDS))

    @cached_property
    def _clues_by_fold(self) -> list[list[Clue]]:
        return [self._clues_in(training) for training in self._training_places()]

    def _clues_in(self, training: np.ndarray) -> list[Clue]:
        return [*self.clues, *tabulate.restating_clues(self.features, self.labels, training)]

    def _fitted(self, clues: Sequence[Clue], training: np.ndarray) -> np.ndarray:
        values = np.array([clue.values for clue in clues]).reshape(len(clues), len(self.labels))
        return boosted_scores(values.T, self.labels, training)

    def _cross_fitted(self, cause: str | None) -> np.ndarray:
        """Score each fold by the clues of one cause, or by all of them."""
        scores = np.empty(len(self.labels))
        for fold, training in enumerate(self._training_places()):
            clues = [clue for clue in self._clues_by_fold[fold] if cause in (None, clue.cause)]
            scores[self._folds == fold] = self._fitted(clues, training)[self._folds == fold]
        return scores

    @cached_property
    def _table(self) -> Predictions:
        plain = Predictions.plain(self.labels, np.zeros(len(self.labels)))
        table = replace(plain, patient=self._groups, fold=texts(range(FOLDS))[self._folds])
        return table.where(self.labels >= 0)

    def _auc_of(self, scores: np.ndarray) -> Estimate:
        return logit_interval(auc(replace(self._table, score=scores[self.labels >= 0])))


def audit(
    cohort: Cohort,
    traits: Mapping[int, Traits],
    *,
    modes: Sequence[str] | None = None,
    uses_masks: bool = True,
    sees_masks: bool = False,
    padding: np.ndarray | None = None,
    features: Mapping[str, np.ndarray] | None = None,
) -> Audit:
    """Gather a cohort's clues. The audit scores them when it is first asked.

    Args:
        cohort: The cases.
        traits: The traits of each row's files, under the row's number.
        modes: The cohort's modes that the model reads. By default, all.
        uses_masks: Whether masks change the model's input at all, if only by centring it.
        sees_masks: Whether masks are themselves an input.
        padding: For each case, the share of its crops that lies outside the scan.
        features: The columns of a feature table, each with a value for each case.
    """
    cases, modes = cohort.cases, modes or cohort.modes
    found, strict = list(tabulate.file_clues(cases, traits, modes)), []
    if uses_masks or sees_masks:
        share = tabulate.mask_share(cases, traits, modes)
        found.append(Clue(MASKS, share))
        if sees_masks:
            strict.append(Clue(MASKS, np.ceil(share)))
    if padding is not None:
        found.append(Clue(PADDING, padding))
        strict.append(found[-1])
    if features:
        found += tabulate.column_clues(cases, features)
    varied = [clue for clue in found if np.fmin.reduce(clue.values) < np.fmax.reduce(clue.values)]
    return Audit(cohort, varied, features or {}, strict)


def refuse_shortcuts(found: Audit, training: bool = True) -> None:
    """Stop a run whose labels can be had without the lesion, and name the cause and the way out."""
    if objection := found.objection(training=training):
        raise InputError(f"{found.cohort.path}: {objection}, or give {WAY_OUT}")


def _value(area: Estimate) -> float:
    return area["value"] or 0


def _gives_away(area: Estimate) -> bool:
    return _value(area) > STOPS_ABOVE and (area.get("low") or 0) > INTERVAL_ABOVE


def _with_interval(area: Estimate) -> str:
    if area.get("low") is None:
        return f"{area['value']:.2f}"
    return f"{area['value']:.2f} (95% CI {area['low']:.2f} to {area['high']:.2f})"
