"""`study`: cross-validate each variant on the same folds, and compare them."""

import json
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from filelock import FileLock

from thoraxnet.common.commands import layers
from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.loading.modes import choose_modes
from thoraxnet.common.report.comparison import write_comparison
from thoraxnet.common.report.record import PAGE, PREDICTIONS, STUDY, Record, read_record
from thoraxnet.common.report.segmentation import compare_segmenters
from thoraxnet.common.report.tasks import write_tasks
from thoraxnet.common.report.wording import headline, scorer, with_interval
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.crossval import begin, conclude
from thoraxnet.common.runs.dashboard import dashboard, group_of
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.fold_jobs import fold_jobs, run_folds
from thoraxnet.common.runs.planning import Plan, plan
from thoraxnet.common.runs.prepared import roi_is_auto
from thoraxnet.common.runs.stored import flat, paper_name
from thoraxnet.common.runs.study_file import Study, Variant, read_study
from thoraxnet.common.stats.overlap import read_overlaps
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.data.atomic import write_text
from thoraxnet.data.cluster import connected
from thoraxnet.data.errors import InputError, listing, require


def study(argv: list[str]) -> None:
    if not argv or argv[0].startswith("-"):
        raise InputError("study needs a file first, as in `thoraxnet study ebusnet/modes`")
    spec, given = read_study(argv[0]), layers.split_arguments(argv[1:])
    given = replace(given, configs=[*spec.configs, spec.settings, *given.configs])
    base = layers.to_train("crossval", given)
    with connected(base.settings["scheduler"]):
        _run(spec, given, base)


def _run(spec: Study, given: layers.Arguments, base: Experiment) -> None:
    settings = base.settings
    model, data = base.build()
    modes = [
        mode.name
        for mode in choose_modes(
            data.read_cohort(labelled=model.task == "classify"), data.wanted_modes, None
        )
    ]
    variants = spec.variants(modes)
    # A variant may have a seed of its own, and the folds must not follow it.
    pinned = [f"--data.split_seed={base.seed}"] if data.split_seed is None else []
    plans = [
        _plan(variant, replace(given, options=[*given.options, *pinned]), spec.against)
        for variant in variants
    ]
    for variant, planned in zip(variants, plans, strict=True):
        if planned.folds != plans[0].folds and not spec.against:
            raise InputError(
                f"{variant.name!r} has other folds than {variants[0].name!r}; they must match"
            )
    automatic = (own.prepared for own in plans if roi_is_auto(own.prepared.experiment.settings))
    if len({own.data.inputs.about["roi"] for own in automatic}) > 1:
        raise InputError("only some variants have all their masks; give --data.roi false")

    folder = folders.shared_folder(settings["out"], f"{paper_name(settings)}-{spec.path.stem}")
    with FileLock(folder / folders.LOCK):
        if not (folder / STUDY).is_file():
            folders.require_unused(folder)
        write_text(folder / STUDY, spec.path.read_text("utf-8-sig"))
    jobs, by_folder = [], {}
    for variant, planned in zip(variants, plans, strict=True):
        say(f"Variant: {variant.name}")
        own = folders.shared_folder(str(folder / variant.folder), "")
        begin(planned, own)
        by_folder[own] = planned
        jobs += fold_jobs(planned, own, group_of(folder), variant.name)
    say(f"The same command with --out {folder} resumes this job.")
    run_folds(jobs, by_folder)
    figures = [conclude(planned, own) for own, planned in by_folder.items()]
    if all(figures):
        _conclude(spec, variants, folder, base)


def _plan(variant: Variant, given: layers.Arguments, against: str | None) -> Plan:
    """A variant's settings come last, so nothing overrides what it is there to vary."""
    own = [
        f"--{name}={value if isinstance(value, str) else json.dumps(value)}"
        for settings in variant.settings
        for name, value in flat(settings).items()
    ]
    try:
        experiment = layers.to_train(
            "crossval", replace(given, options=[*given.options, *own]), quiet=True
        )
        planned = plan(experiment)
        model = planned.prepared.untrained()
        model.load_pretrained()
        parts = f"a part of the model: {listing([*model.parts()]) or 'it has none'}"
        require(against in (None, *model.parts()), "the study's `against`", against, parts)
    except InputError as error:
        raise InputError(f"variant {variant.name!r}: {error}") from error
    return planned


def _conclude(spec: Study, variants: list[Variant], folder: Path, base: Experiment) -> None:
    records = [record for v in variants if (record := read_record(folder / v.folder))]
    tables = [
        _scores_in(r.folder / PREDICTIONS, v.name, r)
        for v, r in zip(variants, records, strict=True)
    ]
    notes = ["Each variant's folder has its own report, with any subgroups and clinical models."]
    if spec.against:
        result = write_tasks(tables, records, spec.against, folder, spec.title)
    else:
        result = _compare(spec, variants, tables, records[0], folder, notes)
    names = {"group": group_of(folder), "job_type": "summary", "name": "summary"}
    with dashboard(base.settings, folder, result["synthetic"], **names) as board:
        board.show_study(result["scorers"])
    main, title = next(iter(headline(next(iter(result["scorers"].values()))).items()))
    say(f"\n{spec.title}{' (synthetic)' * result['synthetic']}: {title}, with its 95% interval")
    for name, figures in result["scorers"].items():
        say(f"  {with_interval(figures[main])}  {scorer(name)}")
    say("\n".join([*notes, f"Report: {folder / PAGE}"]))


def _scores_in(path: Path, name: str, record: Record) -> Predictions:
    segments = record.about.task == "segment"
    return read_overlaps(path, name) if segments else read_predictions(path, name)[0]


def _compare(
    spec: Study,
    variants: list[Variant],
    tables: list[Predictions],
    record: Record,
    folder: Path,
    notes: list[str],
) -> dict[str, Any]:
    """It adds to `notes` if some cases cannot be compared."""
    shared = reduce(Predictions.on_cases_of, tables)
    if not len(shared.case):
        raise InputError(
            f"no case was scored by every variant; each has its own report in {folder}"
        )
    if lost := len({case for table in tables for case in table.case}) - len(set(shared.case)):
        notes.append(f"{lost} cases are not compared, since some variant has no picture of them.")
    by_name = {variant.name: variant for variant in variants}
    tables = [table.on_cases_of(shared) for table in tables]

    def tested(a: str, b: str) -> bool:
        return spec.tests(by_name[a], by_name[b])

    if record.about.task == "segment":
        return compare_segmenters(tables, folder, record, spec.title, tested)
    return write_comparison(tables, record.about.classes, folder, spec.title, tested, record, notes)
