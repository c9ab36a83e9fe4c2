"""A classifier and a segmenter as one model, which scores images that nobody has annotated."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo, Seen
from thoraxnet.common.formats.roles import Role, field_roles
from thoraxnet.common.inference.outlined_cohort import outlined_rows, with_rows
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.loading.images import choose_modes, kind_of
from thoraxnet.common.tasks import CLASSIFICATION, SEGMENTATION
from thoraxnet.data.cohort.cases import UNNAMED_MODE, Cohort, Row
from thoraxnet.data.errors import InputError, Problem, listing, stop_on

METHOD = (
    "No annotation of the scored images was read. A segmenter, which had been trained on other "
    "patients, found each lesion."
)


def with_segmenter(classifier: Predictor, segmenter: Predictor, path: Path) -> Predictor:
    """Join a classifier with the segmenter from `path`, if that gives what the classifier reads."""
    reads, finds = classifier.infos[0].inputs, segmenter.infos[0].inputs
    if segmenter.task is not SEGMENTATION:
        raise InputError(f"--segmenter {path} is a classifier; give a segmenter")
    if classifier.task is not CLASSIFICATION:
        raise InputError("--segmenter goes with a classifier, and this model is a segmenter itself")
    if {reads.kind, finds.kind} != {"pictures"}:
        raise InputError(
            "--segmenter joins two networks that were trained on 2D images. For CT or radiomics, "
            "run `thoraxnet outline` first, or `thoraxnet detect`"
        )
    if not (reads.roi or reads.masked in ("all", "some")):
        raise InputError("this classifier reads no masks or boxes; leave --segmenter out")
    if reads.annotation == "outlines" and finds.annotation != "outlines":
        raise InputError(
            f"--segmenter {path} was trained on boxes, but the classifier on outlines; train both "
            "on the same kind"
        )
    settings = classifier.infos[0].config.data
    assert isinstance(settings, ImageSettings)
    served = {*finds.channels}
    if served & {*settings.pane_names}:
        served |= {*settings.pane_names}
    lacking = sorted(reads.channels.keys() - served)
    if lacking and UNNAMED_MODE not in (*reads.channels, *finds.channels):
        raise InputError(
            f"the classifier reads {listing(lacking)}, which --segmenter {path} was not trained on"
        )
    whole = copy.copy(classifier)
    whole.segmenter, whole.segmenter_path = segmenter, path
    return whole


def records_of(model: Predictor) -> list[ModelInfo]:
    """List the records of whom a model has met, and of whom its segmenter has.

    A segmenter counts as an earlier model, whose cohort may use the same names for other people.
    """
    earlier = model.segmenter.infos if model.segmenter else ()
    return [*model.infos, *(replace(info, seen=Seen().after(info.seen)) for info in earlier)]


def outlined_cohort(model: Predictor, settings: DataSettings, *, predicting: bool) -> Cohort:
    """Read a cohort, and let the model's segmenter find the lesions that its classifier scores.

    A prediction keeps the user's own masks and boxes. A test measures the whole model, and so
    reads none of them.
    """
    assert model.segmenter
    info, spec = model.infos[0], model.infos[0].inputs
    cohort = open_cohort(settings, info.classes, predicting=predicting)
    kind_of(cohort, spec.kind)
    modes = {mode.in_cohort for mode in choose_modes(cohort, settings.mode_names, spec.channels)}
    cohort = cohort if predicting else cohort.without_masks()
    bare = [row for row in cohort.rows if row.mode in modes and not row.is_annotated]
    finds = model.segmenter.infos[0].inputs.channels.keys()
    bare = _without_other_panes(bare, finds)
    if UNNAMED_MODE not in (*spec.channels, *finds):
        fault = "it has no mask or box, and the segmenter was not trained on its mode"
        unknown = spec.channels.keys() - finds
        stop_on([Problem(row.number, fault) for row in bare if row.mode in unknown], cohort.path)
    own = _segmenters_settings(model.segmenter.infos[0], info, settings)
    cohort = with_rows(cohort, [*outlined_rows(bare, model.segmenter, own)])
    return model.task.truth.as_trained(cohort, spec, predicting=predicting)


def _without_other_panes(rows: Sequence[Row], trained_on: Collection[str]) -> list[Row]:
    """Of each dual screen, keep the panes that a segmenter knows. Its outline serves the others.

    A segmenter whose images had no mode is taken to know grey scale.
    """
    known = {"gray" if mode == UNNAMED_MODE else mode for mode in trained_on}
    served = {row.number for row in rows if row.pane and row.mode in known}
    return [row for row in rows if row.mode in known or row.number not in served]


def _segmenters_settings(
    segmenter: ModelInfo, classifier: ModelInfo, given: DataSettings
) -> ImageSettings:
    """Pass on to the segmenter what the user said of this cohort and of this machine."""
    trained = classifier.config.data
    said = {
        name: getattr(given, name)
        for name, role in field_roles(given).items()
        if role & (Role.PER_COHORT | Role.LOCAL) and getattr(given, name) != getattr(trained, name)
    }
    settings = replace(segmenter.config.data, **said)
    assert isinstance(settings, ImageSettings)
    return settings
