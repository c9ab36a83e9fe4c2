"""A cohort that has been read, cached and checked, once for all of a job's trainings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from thoraxnet.common.formats.config import FoldSettings
from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.loading.annotations import annotation_notices, segmenters_patients
from thoraxnet.common.loading.case_columns import Columns, case_columns, read_targets
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.folds import Design, Fold, plan_folds, repeated_holdout
from thoraxnet.common.loading.input_audit import audit_inputs
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.seen import USED, earlier_splits
from thoraxnet.common.loading.shortcuts import Audit, refuse_shortcuts
from thoraxnet.common.loading.splits import split_cohort
from thoraxnet.common.loading.truth import Truth, read_inputs
from thoraxnet.data.cohort.cases import SPLITS, Cohort
from thoraxnet.data.cohort.check import describe_classes
from thoraxnet.data.cohort.ratings import soft_labels
from thoraxnet.data.errors import InputError, counted, listing, require, stop_on
from thoraxnet.data.phantoms.lesions import SYNTHETIC


@dataclass(frozen=True)
class CheckedCohort:
    settings: DataSettings
    truth: Truth
    inputs: Inputs
    columns: Columns
    shortcuts: Audit
    copies: list[str]
    """What was done about copies, in sentences."""
    soft_labels: np.ndarray | None
    extra_targets: np.ndarray
    """(cases, targets), as the cohort has them."""
    inherited: Mapping[str, str]
    """The split of each patient whom the starting model, or the segmenter, was fitted on."""

    def split(self, seed: int) -> dict[str, str]:
        """Assign each patient to `train`, `val` or `test`, alike for any choice of modes."""
        shares = (self.settings.val_fraction, self.settings.test_fraction)
        splits = split_cohort(self.inputs.cohort, seed, *shares)
        if any(SPLITS.index(splits[p]) > SPLITS.index(was) for p, was in self.inherited.items()):
            splits = split_cohort(self._new_patients(), seed, *shares) | dict(self.inherited)
        self._require_trainable(splits, fold="")
        return splits

    def folds(self, wanted: FoldSettings, seed: int) -> list[Fold]:
        """Plan a cross-validation. Inherited patients are in every fold's training."""
        settings = self.settings
        if wanted.holdout:
            column = settings.fold_column
            require(not column, "data.fold_column", column, "left out with --holdout")
            return repeated_holdout(self.split(seed), wanted.repeats)
        shares = (settings.val_fraction, settings.test_fraction)
        fixed_test = self.has_fixed_test(wanted)
        design = Design(
            wanted.folds, wanted.repeats, fixed_test, settings.fold_column, *shares, seed
        )
        folds = [
            replace(fold, splits=fold.splits | dict.fromkeys(self.inherited, "train"))
            for fold in plan_folds(self._new_patients(), design)
        ]
        for fold in folds:
            self._require_trainable(fold.splits, f"fold {fold.name}")
        return folds

    def has_fixed_test(self, wanted: FoldSettings) -> bool:
        if wanted.fixed_test is None:
            return any(case.split == "test" for case in self.inputs.cohort.cases)
        return wanted.fixed_test

    def learned_targets(self) -> list[str]:
        """Name the extra targets that the cohort has numbers for."""
        named = zip(self.settings.extra_target_names, self.extra_targets.T, strict=True)
        return [name for name, values in named if np.isfinite(values).any()]

    def notices(self) -> list[str]:
        """Tell the user what was decided about the cohort, a sentence for each thing."""
        settings, inputs = self.settings, self.inputs
        lines = [SYNTHETIC] if settings.table and inputs.cohort.synthetic else []
        if isinstance(settings, ImageSettings):
            rows = [row for frames in inputs.frames.values() for row in frames.rows]
            lines += annotation_notices(
                rows, inputs.spec, settings, to_outline=not self.truth.labelled
            )
        if settings.soft_labels and self.soft_labels is None:
            lines.append(
                "Training uses the labels as they are, since they are not `malignancy` ratings."
            )
        if lacking := [n for n in settings.extra_target_names if n not in self.learned_targets()]:
            lines.append(
                f"Extra targets left out, since no such column holds numbers: {listing(lacking)}."
            )
        if self.inherited:
            patients = counted(len(self.inherited), "patient")
            lines.append(
                f"The {self._earlier_model()} was fitted on {patients} here. "
                "None of them is tested."
            )
        return lines + describe_classes(inputs.cohort) + self.copies + inputs.gaps()

    def _new_patients(self) -> Cohort:
        cohort = self.inputs.cohort
        met = [case for case in cohort.cases if case.patient in self.inherited]
        return cohort.without(
            met, f"the {self._earlier_model()} was fitted on them, so none can be tested"
        )

    def _earlier_model(self) -> str:
        return "segmenter" if segmenters_patients(self.inputs.cohort) else "earlier model"

    def _require_trainable(self, splits: Mapping[str, str], fold: str) -> None:
        inputs = self.inputs
        self.truth.require_trainable(inputs, splits, fold)
        training = [splits[case.patient] == "train" for case in inputs.cases]
        present = zip(inputs.frames, inputs.index.counts[training].sum(axis=0), strict=True)
        if unseen := [mode for mode, seen in present if not seen]:
            raise InputError(
                f"{inputs.cohort.path}: no training case has {listing(unseen)}; "
                "choose other modes with --data.modes"
            )


def check_for_training(
    settings: DataSettings, truth: Truth, start: ModelInfo | None, same_patients: bool | None
) -> CheckedCohort:
    """Read a cohort and run the leak guards. `start` is the model that training starts from."""
    cohort = truth.cohort(settings, start)
    stop_on(truth.missing(cohort.cases), cohort.path)
    inputs = read_inputs(
        cohort, settings, start.inputs if start else None, to_outline=not truth.labelled
    )
    inputs, copies = with_copies_grouped(inputs, settings, by_label=truth.labelled)
    shortcuts = audit_inputs(inputs)
    if truth.labelled and not settings.allow_shortcuts:
        refuse_shortcuts(shortcuts)
    earlier = earlier_splits(
        inputs, [start] if start else [], same_patients, allow_similar=settings.allow_similar
    )
    if truth.labelled:
        earlier |= segmenters_patients(inputs.cohort)
    columns = case_columns(inputs, settings.cache, synthetic=cohort.synthetic)
    rated = soft_labels(inputs.cases) if settings.soft_labels else None
    return CheckedCohort(
        settings=settings,
        truth=truth,
        inputs=inputs,
        columns=columns,
        shortcuts=shortcuts,
        copies=copies,
        soft_labels=None if rated is None else np.array(rated, np.float32),
        extra_targets=read_targets(columns, settings.extra_target_names, len(inputs.cases)),
        inherited={patient: split for patient, split in earlier.items() if split in USED},
    )
