"""`study`: cross-validate each variant on the same folds, and compare them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.config_files import Config
from thoraxnet.common.formats.roles import Setting, dotted
from thoraxnet.common.formats.run_folder import (
    PAGE,
    PREDICTIONS,
    STUDY,
    Metrics,
    RunFolder,
    require_unused,
)
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.loading.images import choose_modes
from thoraxnet.common.report.tasks import write_tasks
from thoraxnet.common.report.wording import scorer, with_interval
from thoraxnet.common.runs.crossval import as_begun, begin, conclude
from thoraxnet.common.runs.dashboard import dashboard, group_of
from thoraxnet.common.runs.fold_jobs import Plan, fold_jobs, run_folds
from thoraxnet.common.runs.study_file import Study, Variant
from thoraxnet.common.runs.training_settings import Options, training_config
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.tasks import Task
from thoraxnet.data.cluster import connected
from thoraxnet.data.cohort.cases import UNNAMED_MODE
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.storage.atomic import write_text


def study(spec: Study, configs: Sequence[Config], options: Options) -> RunFolder:
    """Check every variant, train the folds that are left, and write the comparison."""
    base = training_config([*spec.configs, spec.settings, *configs], options, crossval=True)
    assert base.crossval
    with connected(base.crossval.scheduler):
        varied = variant_configs(spec, base, configs, options)
        variants = [variant for variant, _ in varied]
        plans = [_plan(variant, config, spec.against) for variant, config in varied]
        _require_comparable(spec, variants, plans)

        folder = RunFolder.create(base.out, f"{base.model.paper}-{spec.path.stem}", shared=True)
        with folder.lock():
            if not (folder / STUDY).is_file():
                require_unused(folder.path)
            write_text(folder / STUDY, spec.path.read_text("utf-8-sig"))
        jobs, by_folder = [], {}
        for variant, plan in zip(variants, plans, strict=True):
            say(f"Variant: {variant.name}")
            run = RunFolder.create(folder.variant(variant.name).path, "", shared=True)
            begin(plan, run)
            by_folder[run] = plan
            jobs += fold_jobs(plan, run, group_of(folder), variant.name)
        say(f"The same command with --out {folder} resumes this job.")
        run_folds(jobs, by_folder)
    finished = [conclude(plan, run) for run, plan in by_folder.items()]
    if all(finished):
        _conclude(spec, dict(zip(by_folder, variants, strict=True)), plans[0].task, folder, base)
    return folder


def variant_configs(
    spec: Study, base: RunConfig, configs: Sequence[Config], options: Options
) -> list[tuple[Variant, RunConfig]]:
    """Settle each variant's config. `base` is what the study, `configs` and `options` give.

    A variant's settings come last, so nothing overrides what it is there to vary.
    """
    cohort = model_class(base.model.class_path).task.truth.cohort(base.data, None)
    configs, wanted = [*spec.configs, spec.settings, *configs], base.data.mode_names
    # A variant may have a seed of its own, and the folds must not follow it.
    shared: dict[str, Setting] = {"data.split_seed": base.split_seed}
    if cohort.modes == [UNNAMED_MODE] and "data.modes" in dotted(spec.settings):
        shared["data.modes"], wanted = None, []  # the study's choice is for cohorts that have one
    found = []
    for variant in spec.variants([mode.name for mode in choose_modes(cohort, wanted, None)]):
        layers = [*options, shared, *map(dotted, variant.settings)]
        with _naming(variant):
            found.append((variant, training_config(configs, layers, crossval=True)))
    return found


@contextmanager
def _naming(variant: Variant) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"variant {variant.name!r}: {error}") from error


def _plan(variant: Variant, config: RunConfig, part: str | None) -> Plan:
    """Plan one variant's folds, and check that its model can be built and has the `part`."""
    with _naming(variant):
        plan = Plan.checked(as_begun(config, config.out and Path(config.out, variant.folder)))
        model = plan.experiment.untrained()
        model.load_pretrained()
        parts = f"a part of the model: {listing([*model.parts()]) or 'it has none'}"
        require(part in (None, *model.parts()), "the study's `against`", part, parts)
    return plan


def _require_comparable(spec: Study, variants: Sequence[Variant], plans: Sequence[Plan]) -> None:
    for variant, plan in zip(variants, plans, strict=True):
        if plan.folds != plans[0].folds and not spec.against:
            raise InputError(
                f"{variant.name!r} has other folds than {variants[0].name!r}; they must match"
            )
    data = [plan.experiment.data for plan in plans]
    if len({d.inputs.spec.roi for d in data if getattr(d.settings, "roi", None) == "auto"}) > 1:
        raise InputError("only some variants have all their masks; give --data.roi false")


def _conclude(
    spec: Study, runs: dict[RunFolder, Variant], task: Task, folder: RunFolder, base: RunConfig
) -> None:
    tables = [task.read(run / PREDICTIONS, variant.name) for run, variant in runs.items()]
    notes = ["Each variant's folder has its own report, with any subgroups and clinical models."]
    notes += [spec.note] if spec.note else []
    result: Metrics
    if spec.against:
        result = write_tasks(tables, [*runs], spec.against, folder.path, spec.title, notes)
    else:
        shared = reduce(Predictions.on_cases_of, tables)
        if not len(shared.case):
            raise InputError(f"no case was scored by every variant; each has a report in {folder}")
        if lost := len({case for table in tables for case in table.case}) - len(set(shared.case)):
            notes.append(f"{lost} cases are not compared, since some variant has no image of them.")
        by_name = {variant.name: variant for variant in runs.values()}

        def tested(a: str, b: str) -> bool:
            return spec.tests(by_name[a], by_name[b])

        tables = [table.on_cases_of(shared) for table in tables]
        result = task.compare(tables, next(iter(runs)), folder.path, spec.title, tested, notes)
    names = {"group": group_of(folder), "job_type": "summary", "name": "summary"}
    with dashboard(base, folder, synthetic=result["synthetic"], **names) as board:
        board.show_study(task, result["scorers"])
    main, title = next(iter(task.headline.items()))
    marked = " (synthetic)" if result["synthetic"] else ""
    say(f"\n{spec.title}{marked}: {title}, with its 95% interval")
    say(*(f"  {with_interval(m[main])}  {scorer(name)}" for name, m in result["scorers"].items()))
    say(*notes, f"Report: {folder / PAGE}")
