"""`check`: read every file of a cohort, and list every problem with its row."""

import argparse
from pathlib import Path

from thoraxnet.common.loading.cohorts import add_layout_options
from thoraxnet.common.loading.splits import require_both_classes, split_cohort
from thoraxnet.data.check import check_cohort, describe
from thoraxnet.data.cohort_table import parse_cohort
from thoraxnet.data.errors import InputError, in_row_order, listing
from thoraxnet.data.layout import layout_of


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    parser.add_argument("table", type=Path, help="the cohort: CSV, TSV or xlsx")
    parser.add_argument("--data.positive", dest="positive", help="the positive class's label")
    parser.add_argument(
        "--data.allow_similar",
        dest="allow_similar",
        choices=("true", "false"),
        help="take only identical pictures for copies",
    )
    add_layout_options(parser)
    args = parser.parse_args(argv)

    cohort, problems = parse_cohort(
        args.table, args.positive, layout=layout_of(args.columns, args.image_dir, args.filter)
    )
    problems = in_row_order([*problems, *check_cohort(cohort, args.allow_similar == "true")])
    lines = [(problem.stops_run, problem.describe(args.table)) for problem in problems]
    if cohort.cases and all(case.label is not None for case in cohort.cases):
        try:
            require_both_classes(cohort, cohort.cases, split_cohort(cohort, seed=0))
        except InputError as error:
            # A cohort too small to split can still be tested on. A fixed split is for training.
            lines.append((cohort.cases[0].split != "", f"{error} (this stops `fit`)"))
    for stops_run, line in lines:
        print(f"{'error' if stops_run else 'warning'}: {line}")
    errors = sum(stops_run for stops_run, _ in lines)
    print(f"{len(cohort.rows)} images; {describe(cohort.cases, cohort.classes)}")
    if cohort.left_out:
        print(f"Left out by the filter: {listing([case.name for case, _ in cohort.left_out])}")
    print(f"Modes: {', '.join(cohort.modes)}")
    print(f"{errors} errors, {len(lines) - errors} warnings")
    if errors:
        raise SystemExit(1)
