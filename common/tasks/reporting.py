"""Reports on prediction tables and run folders, as functions that print nothing."""

import json
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from thoraxnet.common.formats.config import ReportSettings
from thoraxnet.common.formats.run_folder import METRICS, PREDICTIONS, RunFolder, write_json
from thoraxnet.common.report.comparison import write_comparison
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.report_folder import staged_report
from thoraxnet.common.report.single import write_report
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.common.stats.scores import Scale, numbers
from thoraxnet.common.stats.summary import summarise
from thoraxnet.common.tasks import CLASSIFICATION, TASKS, Task
from thoraxnet.data.errors import InputError, listing, require

Location = str | PathLike[str]


def report(
    table_or_run: Location,
    out: Location,
    *,
    positive: str | None = None,
    threshold: str | float | None = None,
    grades: Sequence[str] | None = None,
    subgroups: Sequence[str] | None = None,
    covariates: Sequence[str] | None = None,
    readers: Sequence[str] | None = None,
    at_specificity: str | float | None = None,
    explain: bool = False,
) -> dict[str, Any]:
    """Write a report on one prediction table or run folder, and return its `metrics.json`.

    Args:
        table_or_run: A prediction table, or a run folder.
        out: The folder to write. An earlier report in it is replaced, and nothing else.
        positive: The label of the positive class, for a table with labels in other words.
        threshold: The least score or grade that is called positive, where a table has none.
        grades: The order of a reader's grades, least suspicious first.
        subgroups: Columns to break the results down by, such as `["sex", "age:50:70"]`.
        covariates: Columns for a clinical and a clinical-plus-image model.
        readers: Columns that hold readers' scores.
        at_specificity: Also give the sensitivity at this specificity.
        explain: Show the patients' images that the run folder holds.

    For a run folder, a list or number that is left out is the one that the run was given.
    """
    path, run = _locate(table_or_run)
    require(not (run and positive), "--positive", positive, "left out for a run")
    settings = {
        "reader_threshold": threshold,
        "grades": _as_list(grades),
        "subgroups": _as_list(subgroups),
        "covariates": _as_list(covariates),
        "readers": _as_list(readers),
        "at_specificity": None if at_specificity is None else str(at_specificity),
        "explain": explain,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    options = Options.of(replace(run.config if run else ReportSettings(), **given))
    with staged_report(Path(out), [path]) as stage:
        if run and threshold is None:
            _task_of(run).report(run, options, stage)
        else:
            _report_scores(path, run, options, positive, threshold, stage)
        return dict(json.loads((stage / METRICS).read_bytes()))


def compare(
    tables_or_runs: Sequence[Location],
    out: Location,
    *,
    positive: str | None = None,
    threshold: str | float | None = None,
    grades: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Write a report on several scorers of the same cases, and return its `comparison.json`.

    The other arguments are those of `report`.
    """
    sources = _as_list(tables_or_runs)
    if not sources:
        raise InputError("compare needs two tables or more, and got none")
    paths, runs = zip(*map(_locate, sources), strict=True)
    names = [p.resolve().parent.name if p.name == PREDICTIONS else p.stem for p in paths]
    if len(set(names)) < len(names):
        names = [f"{number}: {source}" for number, source in enumerate(sources, start=1)]
    task, first = _task_of(runs[0]), runs[0]
    if others := [name for name, run in zip(names, runs, strict=True) if _task_of(run) is not task]:
        raise InputError(
            f"{listing([names[0], others[0]])} cannot be compared: one segments and one classifies"
        )
    with staged_report(Path(out), paths) as stage:
        if first and task is not CLASSIFICATION and len(paths) > 1:
            tables = [*map(task.read, paths, names)]
            return task.compare(tables, first, stage, "Comparison", lambda a, b: True, ())
        scale = Options.of(
            ReportSettings(grades=_as_list(grades), reader_threshold=threshold)
        ).scale
        return _compare_scores(paths, runs, names, scale, positive, stage)


def _as_list(values: Any) -> list[Any] | None:
    """Make a list of a sequence, or of one name or path, which is never split at its commas."""
    if values is None:
        return None
    return [values] if isinstance(values, str | PathLike) else list(values)


def _locate(table_or_run: Location) -> tuple[Path, RunFolder | None]:
    """Find the prediction table, and the run that wrote it."""
    path = Path(table_or_run)
    table = path / PREDICTIONS if path.is_dir() else path
    return table, RunFolder.of_table(table)


def _task_of(run: RunFolder | None) -> Task:
    return TASKS[run.about.task] if run else CLASSIFICATION


def _report_scores(
    path: Path,
    run: RunFolder | None,
    options: Options,
    positive: str | None,
    threshold: str | float | None,
    out: Path,
) -> None:
    table, classes = read_predictions(path, "Model", options.scale, positive)
    cuts_table = threshold is not None and not (options.readers or options.scale.grades)
    if cuts_table and (table.threshold != numbers([str(threshold)])).any():
        raise InputError(
            f"--threshold {threshold} does not apply: it must lie on the scale of the scores, and "
            f"{path} must have no `threshold` column"
        )
    classes = run.about.classes if run else classes
    readers = set(table.reader)
    if len(readers) == 1:
        name = readers.pop() or ("Model" if table.probabilities else "Score")
        write_report(replace(table, name=name), classes, options, out, run)
        return
    if options.subgroups or options.covariates or options.readers:
        raise InputError(
            f"{path} has several readers; --subgroups, --covariates and --readers need a table "
            "of one model or reader"
        )
    compared = write_comparison([replace(table, name=path.stem)], classes, out, "Readers")
    write_json(out / METRICS, summarise(table) | compared)


def _compare_scores(
    paths: Sequence[Path],
    runs: Sequence[RunFolder | None],
    names: Sequence[str],
    scale: Scale,
    positive: str | None,
    out: Path,
) -> dict[str, Any]:
    tables, classes = [], ("0", "1")
    for path, run, name in zip(paths, runs, names, strict=True):
        table, words = read_predictions(path, name, scale, None if run else positive)
        tables.append(table)
        if classes == ("0", "1"):
            classes = run.about.classes if run else words
    if len(tables) == 1 and len(set(tables[0].reader)) == 1:
        raise InputError("compare needs two tables or more; `thoraxnet report` takes one")
    return write_comparison(tables, classes, out, compared=runs)
