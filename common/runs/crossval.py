"""`crossval`: a run folder for each fold, and the out-of-fold results above them."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.report.record import (
    COHORT,
    METRICS,
    PREDICTIONS,
    SPLITS_TABLE,
    read_record,
)
from thoraxnet.common.runs.classifying import Classifying
from thoraxnet.common.runs.console import say, say_gaps, say_results
from thoraxnet.common.runs.dashboard import dashboard, group_of
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.fold_jobs import fold_jobs, run_folds
from thoraxnet.common.runs.planning import Plan, plan
from thoraxnet.common.runs.reporting import report_on
from thoraxnet.common.runs.stored import paper_name, repeatable
from thoraxnet.common.tasks.masks import gather_masks
from thoraxnet.common.tasks.tables import SINGLE_DRAW
from thoraxnet.data.check import describe
from thoraxnet.data.cluster import connected
from thoraxnet.data.table import read_table, write_table

FEW = 10


def crossval(experiment: Experiment) -> None:
    settings = experiment.settings
    with connected(settings["scheduler"]):
        planned = plan(experiment)
        folder = folders.shared_folder(settings["out"], f"{paper_name(settings)}-crossval")
        begin(planned, folder)
        say(f"The same command with --out {folder} resumes this job.")
        run_folds(fold_jobs(planned, folder, group_of(folder), ""), {folder: planned})
    if figures := conclude(planned, folder):
        names = {"group": group_of(folder), "job_type": "summary", "name": "summary"}
        with dashboard(settings, folder, figures["synthetic"], **names) as board:
            board.show("crossval", folder, figures, planned.prepared.data.inputs.cohort.classes)
        say_results("Cross-validation", folder, figures)


def begin(planned: Plan, folder: Path) -> None:
    """Write the plan into an unused folder, or find the very same one there."""
    prepared, inputs = planned.prepared, planned.prepared.data.inputs
    with FileLock(folder / folders.LOCK):
        config = repeatable(prepared.experiment.settings) | {"fold": None}
        known = (prepared.results.synthetic, planned.signature)
        if folders.start_or_continue(folder, config, *known, _completed):
            _write_plan(planned, folder)
    say(f"{len(planned.folds)} folds of {describe(inputs.cases, inputs.cohort.classes)}.")
    say_gaps(inputs)
    fewest = min(sum(f.splits[c.patient] == "val" for c in inputs.cases) for f in planned.folds)
    if fewest < FEW and isinstance(prepared.task, Classifying):
        advice = "Lower --folds" if planned.fixed_test else "Raise --data.val_fraction"
        say(f"A fold sets its threshold on only {fewest} cases. {advice}.")


def _completed(settings: dict[str, Any]) -> dict[str, Any]:
    return Experiment("crossval", [f"--config={json.dumps(settings)}"]).settings


def conclude(planned: Plan, folder: Path) -> dict[str, Any] | None:
    """The job that finishes the last fold writes the results."""
    with FileLock(folder / folders.LOCK):
        parts = [folder / f"fold-{fold.number}" for fold in planned.folds]
        if waiting := sum(not (part / METRICS).is_file() for part in parts):
            say(f"Folds still to finish in {folder}: {waiting}. The last one writes the results.")
            return None
        figures = _gather(folder, parts)
    if planned.fixed_test and "dice" in figures:
        say(f"{folder / COHORT} has the test set alone. --fixed_test false outlines every picture.")
    return figures


def _write_plan(planned: Plan, folder: Path) -> None:
    cases = planned.prepared.data.inputs.cases
    columns = ("case", "patient", "split", "fold", "repeat")
    cells = (
        (case.name, case.patient, fold.splits[case.patient], fold.name, fold.repeat)
        for fold in planned.folds
        for case in cases
    )
    write_table(folder / SPLITS_TABLE, columns, (dict(zip(columns, c, strict=True)) for c in cells))
    first = planned.folds[0].splits
    roles = {
        p: "test" if planned.fixed_test and split == "test" else "folds"
        for p, split in first.items()
    }
    planned.prepared.results.write_cases(folder, roles)


def _gather(folder: Path, parts: list[Path]) -> dict[str, Any]:
    tables = [read_table(part / PREDICTIONS, ["case"]) for part in parts]
    rows = (row for table in tables for row in table.rows.values())
    write_table(folder / PREDICTIONS, tables[0].columns, rows)
    abouts = [record.about for part in parts if (record := read_record(part))]
    draws = [
        about.figures[SINGLE_DRAW]["value"] for about in abouts if SINGLE_DRAW in about.figures
    ]
    extra = {SINGLE_DRAW: {"value": float(np.mean(draws))}} if len(draws) == len(parts) else {}
    if abouts[0].task == "segment":
        gather_masks(folder, parts)
    replace(abouts[0], kind="crossval", figures=extra).write(folder)
    return report_on(folder)
