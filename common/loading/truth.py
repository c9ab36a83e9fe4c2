"""What a cohort must hold for a model to learn from it: labels, or masks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace

from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.model_info import InputSpec, ModelInfo
from thoraxnet.common.loading.annotations import annotated_part, require_annotation
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.loading.images import read_images
from thoraxnet.common.loading.inputs import Inputs, parameter_label
from thoraxnet.common.loading.splits import require_both_classes
from thoraxnet.data.cohort.cases import SPLITS, Case, Cohort, unlabelled
from thoraxnet.data.cohort.segment_cases import case_per_segment
from thoraxnet.data.errors import InputError, Problem, require


class Truth(ABC):
    labelled: bool
    """Whether the `label` column is read."""

    @abstractmethod
    def missing(self, cases: Iterable[Case]) -> list[Problem]:
        """List the cases that have no truth to train or to measure on."""

    @abstractmethod
    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None:
        """Refuse a split that cannot train, choose and test a model."""

    @abstractmethod
    def as_trained(self, cohort: Cohort, spec: InputSpec, *, predicting: bool) -> Cohort:
        """Keep the masks that a trained model may see, and demand those that it needs."""

    def usable(self, cohort: Cohort) -> Cohort:
        """Keep what a new model can learn from."""
        return cohort

    def settings[AnySettings: DataSettings](self, given: AnySettings) -> AnySettings:
        """Add what this truth needs to the user's settings."""
        return given

    def cohort(
        self, settings: DataSettings, trained: ModelInfo | None, *, predicting: bool = False
    ) -> Cohort:
        """Read the cohort for a new model, or as a trained one expects it."""
        classes = trained.classes if trained else None
        cohort = open_cohort(settings, classes, labelled=self.labelled, predicting=predicting)
        if trained is None:
            return self.usable(cohort)
        return self.as_trained(cohort, trained.inputs, predicting=predicting)


class Labels(Truth):
    labelled = True

    def missing(self, cases: Iterable[Case]) -> list[Problem]:
        return unlabelled(cases)

    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None:
        require_both_classes(inputs.cohort, inputs.cases, splits, fold)

    def as_trained(self, cohort: Cohort, spec: InputSpec, *, predicting: bool) -> Cohort:
        require_annotation(cohort, spec)
        if spec.masked == "none" and spec.kind != "ct":
            return cohort.without_masks()
        return case_per_segment(cohort) if predicting and _reads_any_segment(spec) else cohort


class Masks(Truth):
    labelled = False

    def missing(self, cases: Iterable[Case]) -> list[Problem]:
        message = "it has no mask or box; only `predict` needs none"
        rows = (row for case in cases for row in case.rows)
        return [Problem(row.number, message) for row in rows if not row.is_annotated]

    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None:
        spec = inputs.spec
        require(spec.kind != "features", "the kind of data", spec.kind, "images or CT, to segment")
        require(not spec.roi, "data.roi", True, "false: a segmenter must find the mask itself")
        if empty := set(SPLITS) - {splits[case.patient] for case in inputs.cases}:
            raise InputError(f"{inputs.cohort.path} has too few patients for a {min(empty)} split")

    def as_trained(self, cohort: Cohort, spec: InputSpec, *, predicting: bool) -> Cohort:
        if predicting and spec.kind == "ct":  # a mask or a point list says where to outline
            return case_per_segment(cohort)
        if predicting:
            return cohort.without_masks()
        cohort = annotated_part(cohort)
        require_annotation(cohort, spec)
        return cohort

    def usable(self, cohort: Cohort) -> Cohort:
        return annotated_part(cohort)

    def settings[AnySettings: DataSettings](self, given: AnySettings) -> AnySettings:
        return replace(given, masks=True) if isinstance(given, ImageSettings) else given


def _reads_any_segment(spec: InputSpec) -> bool:
    """Tell whether a model reads masks, and has no parameter file that picks their label."""
    if spec.extractor:
        return not parameter_label(spec)
    if spec.annotation == "boxes":
        return False
    return spec.roi or spec.kind == "ct" or spec.masked is not None


LABELS, MASKS = Labels(), Masks()


def read_inputs(
    cohort: Cohort, settings: DataSettings, trained: InputSpec | None, *, to_outline: bool = False
) -> Inputs:
    """Read what a model sees of each case: its images, or its features."""
    if isinstance(settings, ImageSettings):
        return read_images(cohort, settings, trained, to_outline=to_outline)
    from thoraxnet.common.loading.feature_rows import read_feature_rows  # Numba is slow to import

    return read_feature_rows(cohort, settings, trained)  # type: ignore[arg-type]
