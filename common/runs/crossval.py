"""`crossval`: a run folder for each fold, and the out-of-fold results above them."""

import gc
import hashlib
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from thoraxnet.common.loading.folds import Design, Fold, plan_folds
from thoraxnet.common.report.record import (
    COHORT,
    LAST,
    METRICS,
    PREDICTIONS,
    SPLITS_TABLE,
    read_record,
)
from thoraxnet.common.report.wording import headline, number
from thoraxnet.common.runs import folder as folders
from thoraxnet.common.runs.console import say, say_gaps, say_results
from thoraxnet.common.runs.dashboard import dashboard, group_of
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.masks import gather_masks
from thoraxnet.common.runs.prepared import Prepared, prepare
from thoraxnet.common.runs.reporting import report_on
from thoraxnet.common.runs.results import SINGLE_DRAW
from thoraxnet.common.runs.stored import paper_name, repeatable
from thoraxnet.common.runs.training import Training, train
from thoraxnet.common.training.reseeding import derived_seed
from thoraxnet.data.check import describe
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.table import read_table, write_table


@dataclass(frozen=True)
class Plan:
    prepared: Prepared
    folds: list[Fold]
    fixed_test: bool

    @property
    def signature(self) -> str:
        """Changes with any case, label, picture or fold."""
        digest = hashlib.sha256(repr([sorted(fold.splits.items()) for fold in self.folds]).encode())
        digest.update(self.prepared.data.inputs.signature(self.folds[0].splits).encode())
        return digest.hexdigest()[:32]


def crossval(experiment: Experiment) -> None:
    settings = experiment.settings
    planned = plan(experiment)
    folder = folders.shared_folder(settings["out"], f"{paper_name(settings)}-crossval")
    if figures := run_plan(planned, folder, group_of(folder)):
        say_results("Cross-validation", folder, figures)


def plan(experiment: Experiment) -> Plan:
    """Every fold is checked before the first one trains."""
    settings = experiment.settings
    only = settings["fold"]
    _refuse_options_of_fit(settings)
    require(only is None or bool(settings["out"]), "fold", only, "given with the folds' --out")
    prepared = prepare(experiment)
    data, cohort = prepared.data, prepared.data.inputs.cohort
    fixed_test = settings["fixed_test"]
    if fixed_test is None:
        fixed_test = any(case.split == "test" for case in cohort.cases)
    design = Design(
        settings["folds"],
        settings["repeats"],
        fixed_test,
        data.fold_column,
        data.val_fraction,
        data.test_fraction,
        prepared.split_seed,
    )
    folds = plan_folds(cohort, design)
    require(only is None or 0 <= only < len(folds), "fold", only, f"0 to {len(folds) - 1}")
    for fold in folds:
        prepared.require_trainable(fold.splits, f"fold {fold.name}")
    return Plan(prepared, folds, fixed_test)


def run_plan(planned: Plan, folder: Path, group: str, variant: str = "") -> dict[str, Any] | None:
    """Train the folds that are not finished. The job that finishes the last writes the results."""
    prepared, inputs = planned.prepared, planned.prepared.data.inputs
    settings = prepared.experiment.settings
    with FileLock(folder / folders.LOCK):
        config = repeatable(settings) | {"fold": None}
        if folders.start_or_continue(folder, config, prepared.results.synthetic, planned.signature):
            _write_plan(planned, folder)
    say(f"{len(planned.folds)} folds of {describe(inputs.cases, inputs.cohort.classes)}.")
    say_gaps(inputs)
    say(f"The same command with --out {folder.parent if variant else folder} resumes this job.")
    for fold in planned.folds:
        if settings["fold"] in (None, fold.number):
            _run_fold(prepared, fold, folder, {"group": group, "job_type": variant or "fold"})

    with FileLock(folder / folders.LOCK):
        parts = [folder / f"fold-{fold.number}" for fold in planned.folds]
        if waiting := sum(not (part / METRICS).is_file() for part in parts):
            say(f"Folds still to finish: {waiting}. The last one writes the results.")
            return None
        figures = _gather(folder, parts)
    if planned.fixed_test and "dice" in figures:
        say(f"{folder / COHORT} has the test set alone. --fixed_test false outlines every picture.")
    if not variant:
        names = {"group": group, "job_type": "summary", "name": "summary"}
        with dashboard(settings, folder, prepared.results.synthetic, **names) as board:
            board.show("crossval", folder, figures, inputs.cohort.classes)
    return figures


def _refuse_options_of_fit(settings: dict[str, Any]) -> None:
    trainer, checkpoint = settings["trainer"], settings["ckpt_path"]
    devices = trainer["devices"]
    one = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    require(one and trainer["num_nodes"] == 1, "trainer.devices", devices, "1; use a --fold each")
    require(not trainer["fast_dev_run"], "trainer.fast_dev_run", True, "left to `fit`")
    require(not checkpoint, "ckpt_path", checkpoint, "left out: the same --out resumes")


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


def _run_fold(prepared: Prepared, fold: Fold, parent: Path, names: dict[str, str]) -> None:
    folder = parent / f"fold-{fold.number}"
    folder.mkdir(exist_ok=True)
    try:
        lock = folders.hold(folder)
    except InputError:
        say(f"Fold {fold.number} is running in another job.")
        return
    with ExitStack() as held:
        held.callback(lock.release)
        if (folder / METRICS).is_file():
            say(f"Fold {fold.number} is finished already.")
            return
        job = Training(
            splits=fold.splits,
            seed=derived_seed(prepared.experiment.seed, fold.number),
            claim_folder=lambda: folder,
            resume=folder / LAST if (folder / LAST).is_file() else None,
            fold={"fold": fold.name, "repeat": fold.repeat},
            on_board=names | {"name": f"{names['job_type']}-{fold.number}"},
        )
        _, figures = train(prepared, job)
    gc.collect()  # a trainer and its model refer to each other, and would keep their memory
    name, title = next(iter(headline(figures).items()))
    say(f"Fold {fold.number}: {title} {number(figures[name]['value'])}")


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
