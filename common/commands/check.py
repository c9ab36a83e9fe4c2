"""`check`: read every file of a cohort, and list every problem with its row."""

import argparse
import tempfile
from pathlib import Path

from thoraxnet.common.commands.layout_options import add_layout_options
from thoraxnet.common.loading.shortcuts import WAY_OUT, audit
from thoraxnet.common.loading.splits import require_both_classes, split_cohort
from thoraxnet.data.cohort.cases import UNNAMED_MODE, Cohort
from thoraxnet.data.cohort.check import check_cohort, describe, describe_classes
from thoraxnet.data.cohort.columns import layout_of
from thoraxnet.data.cohort.copies import copy_sets, describe_copies, group_copies
from thoraxnet.data.cohort.dual_screens import (
    WHOLE,
    describe_panes,
    pane_names,
    pane_warnings,
    split_panes,
)
from thoraxnet.data.cohort.reading import parse_cohort
from thoraxnet.data.cohort.survey import survey
from thoraxnet.data.errors import InputError, counted, listing, summarised
from thoraxnet.data.storage.files import cache_root


def run(command: str, argv: list[str]) -> None:
    args = _parser(command).parse_args(argv)
    cohort, problems = parse_cohort(
        args.table, args.positive, layout=layout_of(args.columns, args.image_dir, args.filter)
    )
    cache, panes = _cache(args.cache_dir), pane_names(args.panes)
    cohort, not_divided = split_panes(cohort, panes, cache)
    surveyed = survey(cohort, cache, open_volumes=True)
    problems += not_divided + check_cohort(cohort, surveyed)
    if panes != [WHOLE]:
        problems += pane_warnings(cohort.rows, surveyed.undivided)
    errors = summarised([problem for problem in problems if problem.stops_run], args.table)
    warnings = summarised([problem for problem in problems if not problem.stops_run], args.table)

    copies = copy_sets(cohort, surveyed, allow_similar=args.allow_similar == "true")
    notes = [f"copies: {describe_copies(rows)}" for rows in copies]
    notes += describe_panes(cohort.rows)
    grouped = cohort
    try:
        grouped, sentences = group_copies(cohort, copies)
        warnings += sentences
        _require_splittable(grouped)
    except InputError as error:
        # A cohort too small to split can still be tested on. A fixed split is for training.
        lines = errors if cohort.cases[0].split else warnings
        lines += [f"{line} (this stops `fit`)" for line in str(error).splitlines()]
    if any(case.label is not None for case in grouped.cases):
        shortcuts = audit(grouped, surveyed.traits)
        notes.append(shortcuts.describe())
        if (why := shortcuts.objection()) and args.allow_shortcuts != "true":
            warnings.append(f"{why}, or give {WAY_OUT} (this stops training)")

    for line in (*(f"error: {e}" for e in errors), *(f"warning: {w}" for w in warnings), *notes):
        print(line)
    print(f"{counted(len(cohort.rows), 'image')}; {describe(cohort.cases, cohort.classes)}")
    for line in describe_classes(cohort):
        print(line)
    if cohort.left_out:
        print(f"Left out by the filter: {listing([case.name for case, _ in cohort.left_out])}")
    if cohort.modes != [UNNAMED_MODE]:
        print(f"Modes: {', '.join(cohort.modes)}")
    print(f"{counted(len(errors), 'error')}, {counted(len(warnings), 'warning')}")
    if errors:
        raise SystemExit(1)


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add("table", type=Path, help="the cohort: CSV, TSV or xlsx")
    add("--data.positive", dest="positive", help="the positive label; all others are negative")
    add("--data.panes", dest="panes", help="the modes of a dual-screen frame, from the left")
    add("--data.cache_dir", dest="cache_dir", help="where to keep what was read, for later runs")
    add(
        "--data.allow_similar",
        dest="allow_similar",
        choices=("true", "false"),
        help="count only identical images as copies, and not similar ones",
    )
    add(
        "--data.allow_shortcuts",
        dest="allow_shortcuts",
        choices=("true", "false"),
        help="accept that something outside the lesion reveals the label",
    )
    add_layout_options(parser)
    return parser


def _cache(chosen: str | None) -> Path | None:
    """Return the cache's folder. `check` does without the default one in a read-only home."""
    root = cache_root(chosen)
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        if not chosen:
            return None
        raise
    return root


def _require_splittable(cohort: Cohort) -> None:
    if cohort.cases and all(case.label is not None for case in cohort.cases):
        require_both_classes(cohort, cohort.cases, split_cohort(cohort, seed=0))
