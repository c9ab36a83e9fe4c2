"""`outline`: turn a cohort's positions in CT, or its images, into masks."""

from collections import defaultdict
from pathlib import Path

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.inference.outlined_cohort import outlined_rows, with_rows, write_outlined
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.loading.annotations import (
    TRAINED_SEGMENTER,
    is_by_hand,
    mark_segmenters_patients,
    segmenters_patients,
)
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.images import choose_modes
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.seen import USED, earlier_splits
from thoraxnet.common.runs.evaluate import evaluate, select_cases
from thoraxnet.common.tasks import SEGMENTATION
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.cohort.loose_images import is_loose
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, Problem, counted, stop_on
from thoraxnet.data.storage.files import is_volume


def outline(predictor: Predictor, config: RunConfig) -> RunFolder:
    """Write a mask for each row, and the cohort that names them."""
    if predictor.task is not SEGMENTATION:
        raise InputError(f"--ckpt_path {config.ckpt_path} is a classifier; give a segmenter")
    if not config.data.table:
        raise InputError("outline needs a table, with `patient`, `image`, `x`, `y` and `z`")
    if Path(config.ckpt_path or "") == starter_path("outliner"):
        cohort = open_cohort(config.data, labelled=False, predicting=True)
        message = (
            "it is a 2D image, and the starter model outlines only CT. Train a segmenter with "
            "`thoraxnet fit --config ebusnet/segment.yaml`, and give it as --ckpt_path"
        )
        flat = [row for row in cohort.rows if row.image.exists() and not is_volume(row.image)]
        stop_on([Problem(row.number, message) for row in flat], cohort.path)
    if predictor.infos[0].inputs.kind == "ct":
        return evaluate("predict", predictor, config)
    return _outline_images(predictor, config)


def _outline_images(segmenter: Predictor, config: RunConfig) -> RunFolder:
    """Outline the images that have no mask or box. If every image has one, outline them anew.

    A patient is outlined by those of the segmenter's models that did not learn from them. If there
    are none, the patient keeps any mask or box, and is marked so that no classifier tests them.
    """
    settings = config.data
    assert isinstance(settings, ImageSettings)
    given = open_cohort(settings, labelled=False, predicting=True)
    modes = choose_modes(given, settings.mode_names, segmenter.infos[0].inputs.channels)
    rows = [row for row in given.rows if any(row.mode == mode.in_cohort for mode in modes)]
    if not segmenter.files and all(row.is_annotated for row in rows):
        raise InputError(
            f"{given.path} has a mask or box for every image, and an export does not know which "
            "patients it learned from. Give the segmenter's run as --ckpt_path, or delete the "
            "masks and boxes of the patients who are new to it"
        )
    tables = select_cases("predict", segmenter, config, by_name=not is_loose(given.path)).tables
    unmet = _unmet_by(segmenter, tables.inputs, settings, same_patients=bool(config.same_patients))
    wanted = [row for row in rows if not row.is_annotated]
    wanted = wanted or [row for row in rows if unmet[row.patient]]

    by_models = defaultdict(list)
    for row in wanted:
        by_models[unmet[row.patient]].append(row)
    outlined: list[Row] = []
    for models, of_models in by_models.items():
        outlined += outlined_rows(of_models, _only(segmenter, models), settings)

    replaced = {row.number for row in wanted}
    kept = [row for row in rows if row.number not in replaced]
    trained = {patient for patient, models in unmet.items() if not models}
    marked_before = segmenters_patients(given)
    for row in kept:
        # An export does not know its patients, who are most likely those with annotations.
        is_likely = not segmenter.files and is_by_hand(row)
        is_met = len(unmet[row.patient]) < len(segmenter.infos)
        if is_met or is_likely or row.patient in marked_before:
            trained.add(row.patient)
    cohort = mark_segmenters_patients(with_rows(given, outlined), trained)
    write_outlined(cohort, tables.folder, synthetic=tables.synthetic)

    say(f"Outlined {counted(len(outlined), 'image')}.")
    if kept:
        say(f"Your own mask or box is kept for {counted(len(kept), 'image')}.")
    if trained:
        say(
            f"The segmenter learned from {counted(len(trained), 'patient')} here. A classifier "
            f"trains on them and never tests them, as the column `{TRAINED_SEGMENTER}` says."
        )
    say(*segmenter.task.summary(tables.folder))
    return tables.folder


def _unmet_by(
    segmenter: Predictor, inputs: Inputs, settings: ImageSettings, *, same_patients: bool
) -> dict[str, tuple[int, ...]]:
    """Number, for each patient, the segmenter's models that have not learned from their images."""
    if segmenter.files:  # copies are found by what the survey of the files holds
        inputs, _ = with_copies_grouped(inputs, settings, by_label=False)
    met = [
        earlier_splits(inputs, [info], same_patients, allow_similar=settings.allow_similar)
        for info in segmenter.infos
    ]
    return {
        patient: tuple(n for n, splits in enumerate(met) if splits.get(patient) not in USED)
        for patient in {case.patient for case in inputs.cases}
    }


def _only(segmenter: Predictor, models: tuple[int, ...]) -> Predictor:
    """Take these models of an ensemble. With none named, all of them serve."""
    if len(models) in (0, len(segmenter.infos)):
        return segmenter
    from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor

    assert isinstance(segmenter, CheckpointPredictor)
    return CheckpointPredictor([segmenter.modules[n] for n in models], segmenter.device)
