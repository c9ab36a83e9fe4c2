"""`features`: the radiomic features of each case of a cohort."""

import argparse
import sys
from pathlib import Path

from thoraxnet.common.loading.cohorts import add_layout_options
from thoraxnet.data.cluster import SCHEDULER_HELP, connected
from thoraxnet.data.cohort_table import read_cohort
from thoraxnet.data.errors import InputError, Problem, in_row_order, stop_on
from thoraxnet.data.files import cache_root
from thoraxnet.data.layout import layout_of


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add("table", type=Path, help="the cohort, with a volume and a mask for each case")
    add("--out", type=Path, required=True, help="the CSV file to write")
    add("--params", type=Path, help="a PyRadiomics parameter file; by default, the paper's")
    add("--engine", choices=("builtin", "pyradiomics"), default="builtin")
    add("--diagnostics", action="store_true", help="add PyRadiomics' 13 numbers on scan and mask")
    add("--cache_dir", "--data.cache_dir", help="by default, the user's cache folder")
    add("--scheduler", help=SCHEDULER_HELP)
    add_layout_options(parser)
    args = parser.parse_args(argv)

    from thoraxnet.data.radiomics.extraction import extract, read_extractor
    from thoraxnet.data.radiomics.table import write_features

    _require_replaceable(args.out)
    extractor = read_extractor(args.params, args.engine, args.diagnostics)
    cohort = read_cohort(
        args.table, labelled=False, layout=layout_of(args.columns, args.image_dir, args.filter)
    )
    message = "case {!r} has several rows, and gets one row of features; keep one"
    several = [case for case in cohort.cases if len(case.rows) > 1]
    stop_on([Problem(c.rows[1].number, message.format(c.name)) for c in several], args.table)
    rows = sorted(cohort.rows, key=lambda row: row.number)
    with connected(args.scheduler):
        found = extract(rows, extractor, cache_root(args.cache_dir))
    for problem in in_row_order(found.problems):
        print(f"error: {problem.describe(args.table)}", file=sys.stderr)
    if found.rows:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        write_features(args.out, [row.case for row in found.rows], found.names, found.values)
        print(f"Wrote {args.out}: {len(found.names):,} numbers for {len(found.rows):,} of", end=" ")
        print(f"{len(rows):,} cases.")
    if found.problems:
        raise SystemExit(1)


def _require_replaceable(out: Path) -> None:
    """An earlier feature table may go. A slip of the hand must not cost a cohort."""
    from thoraxnet.data.radiomics.names import DIAGNOSTICS, FEATURE

    if out.is_dir() or out.suffix.lower() in (".xlsx", ".tsv"):
        raise InputError(f"--out is {out}, but must name a CSV file")
    if out.exists() and out.stat().st_size:
        with out.open(encoding="utf-8", errors="replace") as file:
            first, *names = file.readline(1 << 20).strip().split(",")
        ours = names and all(FEATURE.fullmatch(n) or n.startswith(DIAGNOSTICS) for n in names)
        if first != "case" or not ours:
            raise InputError(f"{out} exists and is no feature table; choose another --out")
