"""`validate`, `test` and `predict`: score a cohort with any trained model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import COHORT, PAGE, Metrics, RunFolder, require_unused
from thoraxnet.common.inference.outlined_cohort import write_outlined
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.with_segmenter import METHOD, outlined_cohort, records_of
from thoraxnet.common.loading.annotations import segmenters_patients
from thoraxnet.common.loading.case_columns import Columns, case_columns
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.input_audit import audit_inputs
from thoraxnet.common.loading.seen import earlier_splits, scored_parts
from thoraxnet.common.loading.shortcuts import refuse_shortcuts
from thoraxnet.common.loading.truth import read_inputs
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.wording import KINDS, of_detection, of_patients, with_interval
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.scoring_settings import with_own_cohort
from thoraxnet.common.tasks import CaseTables, Task
from thoraxnet.data.cohort.check import describe
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, counted, require, stop_on
from thoraxnet.data.phantoms.lesions import SYNTHETIC

Command = Literal["validate", "test", "predict", "calibrate"]
SCORED = {"validate": ("val",), "calibrate": ("val", "test")}
"""The patients that a command scores, by the split in which the model met them. Others test."""
WHY_NOT = {
    "validate": "they did not validate the model",
    "calibrate": "the model was trained on them",
}


@dataclass(frozen=True)
class Selection:
    """The cases that a command scores, and the folder that it has claimed for them."""

    tables: CaseTables
    places: np.ndarray
    is_external: bool
    """Whether the model has met none of the cohort's patients."""


def evaluate(command: Command, predictor: Predictor, config: RunConfig) -> RunFolder:
    """Score a cohort into a new run folder. All but `predict` also write a report."""
    alone = len(predictor.infos) == 1
    allowed = "one fold's best.ckpt, since each fold has its own validation cases"
    require(alone or command != "validate", "ckpt_path", config.ckpt_path, allowed)
    chosen = select_cases(command, predictor, config)
    tables, task = chosen.tables, predictor.task
    measured = command != "predict"
    metrics = task.write_predictions(predictor, tables, chosen.places, measured=measured)
    if measured:
        conclude_scoring(predictor, tables, "external" if chosen.is_external else command, metrics)
    else:
        say(*task.summary(tables.folder))
    return tables.folder


def select_cases(
    command: Command, predictor: Predictor, config: RunConfig, *, by_name: bool = False
) -> Selection:
    """Read and check the cohort, leave out the patients it must not score, and start the folder.

    With `by_name`, a prediction too must know whether a known name is the same patient.
    """
    predicting, info, truth = command == "predict", predictor.infos[0], predictor.task.truth
    segmenter, records = predictor.segmenter, records_of(predictor)
    if not (predicting or (predictor.files and (segmenter or predictor).files)):
        raise InputError(f"`{command}` needs a checkpoint: an export has no record of its patients")
    if segmenter and command not in ("predict", "test"):
        raise InputError(f"`{command}` takes no --segmenter; `predict`, `test` and `export` do")
    require_unused(config.out)
    asked, is_own = config, not config.data.table
    config = with_own_cohort(config, predictor) if is_own else config
    if not config.data.table and not (info.synthetic and predictor.files):
        raise InputError("give --data.cohort: the model does not record where its cohort is")

    if segmenter:
        cohort = outlined_cohort(predictor, config.data, predicting=predicting)
    else:
        cohort = truth.cohort(config.data, info, predicting=predicting)
    on_phantoms = any(record.synthetic for record in records)
    if on_phantoms and not (cohort.synthetic or config.allow_synthetic):
        raise InputError(
            f"the model was trained on synthetic phantoms, and {cohort.path} is not marked as "
            "synthetic. Its scores would mean nothing. Train on real cases, or to try the pipeline "
            "give --allow_synthetic true"
        )
    inputs = read_inputs(cohort, config.data, info.inputs)
    synthetic = on_phantoms or cohort.synthetic
    notes: list[str] = []
    if not predicting or any(case.label is not None for case in cohort.cases):
        inputs, notes = with_copies_grouped(
            inputs, config.data, by_label=truth.labelled and not predicting
        )
    columns = case_columns(inputs, config.data.cache, synthetic=synthetic, predicting=predicting)
    earlier = earlier_splits(
        inputs,
        records,
        False if predicting and not (is_own or by_name) else config.same_patients,
        allow_similar=config.data.allow_similar,
        own_cohort=is_own,
    )
    learned = segmenters_patients(inputs.cohort) if truth.labelled else {}
    earlier |= learned
    wanted = SCORED.get(command, ("test",))
    everyone = predicting and not is_own
    scored = {p for p, part in scored_parts(inputs, earlier).items() if everyone or part in wanted}
    if not scored:
        held = (
            "none of the model's validation" if wanted == ("val",) else "only the model's training"
        )
        raise InputError(
            f"{cohort.path} holds {held} patients, so there is nothing to {command}; "
            "give another --data.cohort"
        )
    places = np.flatnonzero([case.patient in scored for case in inputs.cases])
    cases = [inputs.cases[place] for place in places]
    shortcut_scores = None
    if not predicting:
        stop_on(truth.missing(cases), cohort.path)
        Options.of(config).check(columns)
    if not predicting and truth.labelled:
        notes += _check_covariates(command, predictor, config, columns)
        shortcuts = audit_inputs(inputs)
        if not config.data.allow_shortcuts:
            refuse_shortcuts(shortcuts, training=False)
        # The baseline learns from the model's training patients, if the cohort has them.
        trained = np.flatnonzero([earlier.get(case.patient) == "train" for case in inputs.cases])
        shortcut_scores = shortcuts.baseline(trained)
    if command == "calibrate" and len({case.label for case in cases}) < 2:
        raise InputError(f"{cohort.path}: calibrating needs labelled cases of both classes")

    why_not = WHY_NOT.get(command, "the model was trained or validated on them")
    if segmenter or learned:
        why_not = why_not.replace("the model", "the model or its segmenter")
    if synthetic:
        say(SYNTHETIC)
    models = counted(len(predictor.infos), "model")
    say(f"Scoring {describe(cases, inputs.cohort.classes)} with {models}.", *notes, *inputs.gaps())
    if others := len(inputs.cases) - len(cases):
        say(f"Left out: {counted(others, 'case')}, because {why_not}.")
    folder = RunFolder.create(config.out, f"{info.config.model.paper}-{command}")
    # Naming the model's own cohort would make `predict` score all of it.
    folder.write_config(
        asked,
        synthetic=synthetic,
        ckpt_path=Path(config.ckpt_path or ""),
        segmenter=predictor.segmenter_path,
    )
    if segmenter:
        write_outlined(replace(inputs.cohort, cases=cases), folder, synthetic=synthetic)
        say(f"The cohort, with each lesion's mask or box: {folder / COHORT}")
    met = {patient: split for patient, split in earlier.items() if patient in scored}
    tables = CaseTables(folder, config, inputs, columns, shortcut_scores=shortcut_scores)
    tables.write_cases(dict.fromkeys(scored, wanted[0]), why_not)
    return Selection(replace(tables, met=met) if predicting else tables, places, not earlier)


def _check_covariates(
    command: Command, predictor: Predictor, config: RunConfig, columns: Columns
) -> list[str]:
    """Refuse `--covariates` unless training fitted that very model. Say what it fills in."""
    if not (names := Options.of(config).covariates):
        return []
    clinical = predictor.infos[0].clinical
    require(
        command != "calibrate",
        "covariates",
        config.covariates,
        "left out: only training fits a clinical model",
    )
    if clinical is None or set(clinical.names) != set(names):
        option = f"--covariates {','.join(names)}"
        raise InputError(
            f"the model holds no clinical model for {option}, and none is fitted on test cases. "
            f"Train again with {option}, or leave it out here and give it to `thoraxnet report`, "
            "which cross-validates such a model and says so"
        )
    return clinical.check(columns)


def conclude_scoring(predictor: Predictor, tables: CaseTables, kind: str, extra: Metrics) -> None:
    """Write the report of a scoring, log it on request, and show its results."""
    folder, task = tables.folder, predictor.task
    classes = tables.inputs.cohort.classes
    about = replace(predictor.run_info(kind, extra), classes=classes, cohort=tables.facts)
    if predictor.segmenter:
        about = replace(about, model=f"{about.model} {METHOD}")
    folder.write_about(about)
    metrics = task.report(folder, Options.of(tables.config), folder.path)
    with dashboard(tables.config, folder, synthetic=tables.synthetic) as board:
        board.show("val" if kind == "validate" else "test", task, folder)
    say_results(KINDS[kind][0].capitalize(), task, folder, metrics)


def say_results(title: str, task: Task, folder: RunFolder, metrics: Metrics) -> None:
    say(f"{title}{' (synthetic)' if metrics['synthetic'] else ''}, with 95% intervals:")
    say(*(f"  {shown:<15}{with_interval(metrics[name])}" for name, shown in task.headline.items()))
    say(*of_patients(metrics), *of_detection(metrics), f"Report: {folder / PAGE}")
