"""`crossval`: a run folder for each fold, and the out-of-fold results above them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.feature_settings import FeatureSettings
from thoraxnet.common.formats.roles import Role
from thoraxnet.common.formats.run_folder import (
    CONFIG,
    LAST,
    PREDICTIONS,
    SPLITS_TABLE,
    Metrics,
    RunFolder,
    require_unused,
)
from thoraxnet.common.report.options import Options
from thoraxnet.common.runs.dashboard import dashboard, group_of
from thoraxnet.common.runs.evaluate import say_results
from thoraxnet.common.runs.fold_jobs import Plan, fold_jobs, run_folds
from thoraxnet.common.runs.training_settings import with_defaults
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort.check import describe
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError
from thoraxnet.data.tables.table import read_table, write_table

SIGNED = ("data.frame_choice",)
"""The plan's signature guards these, so they may differ where they change no frame."""


def crossval(config: RunConfig) -> RunFolder:
    """Run the folds that are left. Several jobs may share the folder."""
    assert config.crossval
    with connected(config.crossval.scheduler):
        plan = Plan.checked(as_begun(config, config.out))
        folder = RunFolder.create(config.out, f"{config.model.paper}-crossval", shared=True)
        begin(plan, folder)
        say(f"The same command with --out {folder} resumes this job.")
        run_folds(fold_jobs(plan, folder, group_of(folder), ""), {folder: plan})
    if metrics := conclude(plan, folder):
        names = {"group": group_of(folder), "job_type": "summary", "name": "summary"}
        with dashboard(config, folder, synthetic=metrics["synthetic"], **names) as board:
            board.show("crossval", plan.task, folder)
        title = "Test" if config.crossval.holdout else "Cross-validation"
        say_results(title, plan.task, folder, metrics)
    return folder


def as_begun(config: RunConfig, out: str | Path | None) -> RunConfig:
    """Keep the methods that an earlier release began the folds in `out` with."""
    if not (out and Path(out, CONFIG).is_file() and "folds" in RunFolder(Path(out)).versions):
        return config
    begun = RunFolder(Path(out)).config
    if isinstance(config.data, ImageSettings) and getattr(begun.data, "reading", "") == "stored":
        config = config.with_data(reading="stored", panes="none")
    if isinstance(config.data, FeatureSettings) and not begun.steadied:
        config = config.with_data(invariant=False, icc=False)
    if not (begun.steadied or config.trainer["max_epochs"]):
        epochs = begun.trainer.get("max_epochs")
        config = replace(config, trainer={**config.trainer, "max_epochs": epochs})
    return replace(config, steadied=config.steadied and begun.steadied)


def begin(plan: Plan, folder: RunFolder) -> None:
    """Write the plan into an unused folder, or find the very same one there."""
    experiment, inputs = plan.experiment, plan.experiment.data.inputs
    with folder.lock():
        untrained = not any((fold / LAST).is_file() for fold in folder.folds)
        if (folder / CONFIG).is_file() and "folds" in folder.versions:
            _require_same_job(plan, folder, untrained=untrained)
        else:
            require_unused(folder.path)
        if untrained:
            synthetic = inputs.cohort.synthetic
            folder.write_config(experiment.config, synthetic=synthetic, signature=plan.signature)
        if not folder.is_finished:
            _write_plan(plan, folder)
    cases = describe(inputs.cases, inputs.cohort.classes)
    design = "One split" if plan.settings.holdout else f"{len(plan.folds)} folds"
    say(*experiment.notices(), f"{design} of {cases}.")


def conclude(plan: Plan, folder: RunFolder) -> Metrics | None:
    """Write the results above the folds, if all of them are finished."""
    with folder.lock():
        folds = [folder.fold(fold.number) for fold in plan.folds]
        if waiting := sum(not fold.is_finished for fold in folds):
            say(f"Folds still to finish in {folder}: {waiting}. The last job writes the results.")
            return None
        tables = [read_table(fold / PREDICTIONS, ["case"]) for fold in folds]
        columns = [*dict.fromkeys(column for table in tables for column in table.columns)]
        write_table(folder / PREDICTIONS, columns, (r for t in tables for r in t.rows.values()))
        plan.task.gather(folder)
        each = [fold.about.figures for fold in folds]
        shared = [name for name in each[0] if name != "best_epoch" and all(name in m for m in each)]
        means = {
            name: {"value": float(np.mean([m[name]["value"] for m in each]))} for name in shared
        }
        kind = "fit" if plan.settings.holdout else "crossval"
        folder.write_about(replace(folds[0].about, kind=kind, figures=means))
        return plan.task.report(folder, Options.of(plan.experiment.config), folder.path)


def _require_same_job(plan: Plan, folder: RunFolder, *, untrained: bool) -> None:
    """Refuse other settings or cases. Until an epoch has ended, a failure may be remedied."""
    config = plan.experiment.config
    changed = [*config.differences(with_defaults(folder.config, config))]
    for name, was, now, role in changed:
        is_remedy = Role.REMEDY in role or name.startswith("model.") or name == "data.image_size"
        if not (Role.LOCAL in role or name in SIGNED or (untrained and is_remedy)):
            raise InputError(
                f"{folder} holds a run with --{name} {was!r}, not {now!r}; "
                "give the same settings to resume it, or choose another --out"
            )
    # The signature of CT is that of its resampled pixels, so it changes with their number.
    resized = any(name == "data.image_size" for name, *_ in changed)
    if folder.versions["folds"] != plan.signature and not resized:
        raise InputError(f"{folder} holds a run on other cases or images; choose another --out")


def _write_plan(plan: Plan, folder: RunFolder) -> None:
    checked, columns = plan.experiment.data.checked, ("case", "patient", "split", "fold", "repeat")
    cells = (
        (case.name, case.patient, fold.splits[case.patient], fold.name, fold.repeat)
        for fold in plan.folds
        for case in checked.inputs.cases
    )
    write_table(folder / SPLITS_TABLE, columns, (dict(zip(columns, c, strict=True)) for c in cells))
    roles = dict.fromkeys(plan.folds[0].splits, "folds") | dict.fromkeys(checked.inherited, "train")
    if plan.settings.holdout:
        roles = plan.folds[0].splits
    elif checked.has_fixed_test(plan.settings):
        roles |= {
            patient: split for patient, split in plan.folds[0].splits.items() if split == "test"
        }
    plan.experiment.tables(folder).write_cases(roles)
