"""`report` and `compare`: statistics on prediction tables or run folders."""

import argparse
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.report.comparison import write_comparison
from thoraxnet.common.report.options import HELP, Options
from thoraxnet.common.report.record import (
    METRICS,
    PAGE,
    PREDICTIONS,
    Record,
    read_record,
    require_no_run,
    write_json,
)
from thoraxnet.common.report.segmentation import compare_segmenters, write_segmentation
from thoraxnet.common.report.single import write_report
from thoraxnet.common.report.versus import verdicts
from thoraxnet.common.report.wording import with_interval
from thoraxnet.common.stats.overlap import read_overlaps
from thoraxnet.common.stats.reading import read_predictions
from thoraxnet.common.stats.scores import numbers
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.errors import InputError, require


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}")
    count = 1 if command == "report" else "+"
    parser.add_argument("tables", nargs=count, type=Path, help="a prediction table or run folder")
    parser.add_argument("--out", type=Path, required=True, help="the folder to write")
    parser.add_argument("--positive", "--data.positive", help="the positive class's label")
    parser.add_argument(
        "--threshold",
        "--reader_threshold",
        dest="reader_threshold",
        help="the least score or grade that is called positive, where a table has no threshold",
    )
    parser.add_argument("--grades", help=HELP["grades"])
    if command == "report":
        for name in ("subgroups", "covariates", "readers", "at_specificity"):
            parser.add_argument(f"--{name}", help=HELP[name])
        parser.add_argument("--explain", choices=("true", "false"), help="show the run's pictures")
    args = parser.parse_args(argv)
    require_no_run(args.out)
    (_report if command == "report" else _compare)(args)
    print(f"Report: {args.out / PAGE}")


def _locate(path: Path) -> tuple[Path, Record | None]:
    table = path / PREDICTIONS if path.is_dir() else path
    return table, read_record(table.parent) if table.name == PREDICTIONS else None


def _report(args: argparse.Namespace) -> None:
    path, record = _locate(args.tables[0])
    require(not (record and args.positive), "--positive", args.positive, "left out for a run")
    given = {name: value for name, value in vars(args).items() if value is not None}
    given["explain"] = args.explain == "true"
    options = Options.of((record.config if record else {}) | given)
    if record and record.about.task == "segment":
        figures = write_segmentation(read_overlaps(path, "Model"), options, args.out, record)
        print(f"Dice {with_interval(figures['dice'])}")
        return
    table, classes = read_predictions(path, "Model", options.scale, args.positive)
    cut = args.reader_threshold
    if (
        cut
        and not (options.readers or options.scale.grades)
        and (table.threshold != numbers([cut])).any()
    ):
        raise InputError(
            f"--threshold {cut} does not apply: it must lie on the scale of the scores, and "
            f"{path} must have no `threshold` column"
        )
    classes = record.about.classes if record else classes
    readers = set(table.reader)
    if len(readers) > 1:
        if options.subgroups or options.covariates or options.readers:
            raise InputError(f"{path} has several readers; --subgroups and --covariates need one")
        compared = write_comparison([replace(table, name=path.stem)], classes, args.out, "Readers")
        figures = summarise(table)
        write_json(args.out / METRICS, figures | compared)
    else:
        name = readers.pop() or ("Model" if table.probabilities else "Score")
        figures = write_report(replace(table, name=name), classes, options, args.out, record)
    print(f"AUC {with_interval(figures['auc'])}")


def _compare(args: argparse.Namespace) -> None:
    scale = Options.of(vars(args)).scale
    located = [_locate(path) for path in args.tables]
    names = [p.resolve().parent.name if p.name == PREDICTIONS else p.stem for p, _ in located]
    if len(set(names)) < len(names):
        names = [f"{number}: {path}" for number, path in enumerate(args.tables, start=1)]
    if (first := located[0][1]) and first.about.task == "segment" and len(located) > 1:
        overlaps = [
            read_overlaps(path, name) for (path, _), name in zip(located, names, strict=True)
        ]
        compare_segmenters(overlaps, args.out, first)
        return
    tables, classes = [], ("0", "1")
    for (path, record), name in zip(located, names, strict=True):
        table, words = read_predictions(path, name, scale, None if record else args.positive)
        tables.append(table)
        words = record.about.classes if record else words
        classes = words if classes == ("0", "1") else classes
    if len(tables) == 1 and len(set(tables[0].reader)) == 1:
        raise InputError("compare needs two tables or more; `thoraxnet report` takes one")
    pairs = write_comparison(tables, classes, args.out)["pairs"]
    print(*verdicts(pairs, tables[0].count(tables[0].cases)), sep="\n")
