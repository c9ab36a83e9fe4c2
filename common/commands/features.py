"""`features`: the radiomic features of each case of a cohort."""

import argparse
import sys
from pathlib import Path

from thoraxnet.common.commands.layout_options import add_layout_options
from thoraxnet.common.stats.icc import FEWEST_CASES, GOOD, icc_rows
from thoraxnet.data.cluster import SCHEDULER_HELP, connected
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.cohort.columns import Layout, layout_of
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError, Problem, in_row_order, listing, stop_on
from thoraxnet.data.radiomics.companions import (
    COMPANIONS,
    ICC_FILE,
    REPEATS_FILE,
    write_acquisition,
)
from thoraxnet.data.radiomics.repeats import Repeats
from thoraxnet.data.storage.files import cache_root
from thoraxnet.data.storage.outputs import in_place
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.tables.workbooks import WORKBOOK_SUFFIXES


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add("table", type=Path, help="the cohort, with an image and a mask for each case")
    add("--out", type=Path, required=True, help="the CSV file to write")
    add("--params", type=Path, help="a PyRadiomics parameter file, in place of the default")
    add(
        "--engine",
        choices=("builtin", "pyradiomics"),
        default="builtin",
        help="pyradiomics takes any parameter file, and has to be installed",
    )
    add("--diagnostics", action="store_true", help="add PyRadiomics' 13 numbers on scan and mask")
    add(
        "--invariant",
        action="store_true",
        help="measure as new models do, so that it does not matter how a scan was saved or cropped",
    )
    add(
        "--icc",
        action="store_true",
        help="also write each feature's ICC between readers' masks, or else under changed masks",
    )
    add(
        "--cache_dir",
        "--data.cache_dir",
        help="where to keep the features for later runs; by default, your cache folder",
    )
    add("--scheduler", help=SCHEDULER_HELP)
    add_layout_options(parser)
    args = parser.parse_args(argv)

    from thoraxnet.data.radiomics.extraction import extract
    from thoraxnet.data.radiomics.extractor import default_params, read_extractor
    from thoraxnet.data.radiomics.provenance import settings_file, write_table_settings
    from thoraxnet.data.radiomics.stability import extract_with_repeats
    from thoraxnet.data.radiomics.table import write_features

    out = args.out
    if out.is_dir() or out.suffix.lower() in (*WORKBOOK_SUFFIXES, ".tsv"):
        raise InputError(f"--out is {out}, but must name a CSV file")
    rows = _one_row_for_each_case(args.table, layout_of(args.columns, args.image_dir, args.filter))
    extractor = read_extractor(
        args.params or default_params(rows),
        args.engine,
        diagnostics=args.diagnostics,
        invariant=args.invariant,
    )
    with in_place(
        out.parent,
        f"features {out.name}",
        [out.name, settings_file(out).name, *(out.with_suffix(end).name for end in COMPANIONS)],
        inputs=[path for path in (args.table, args.params) if path],
        recognise=lambda _: _earlier_files(out),
    ):
        root = cache_root(args.cache_dir)
        with connected(args.scheduler):
            if args.icc:
                found, repeats = extract_with_repeats(rows, extractor, root)
            else:
                found = extract(rows, extractor, root)
        for problem in in_row_order(found.problems):
            print(f"error: {problem.describe(args.table)}", file=sys.stderr)
        if found.rows:
            cases = [row.case for row in found.rows]
            write_features(out, cases, found.names, found.values)
            write_table_settings(out, extractor, cases[0], found.names, found.values[0])
            write_acquisition(out, dict(zip(cases, found.acquisition, strict=True)))
            print(
                f"Wrote {out}: {len(found.names):,} numbers for {len(cases):,} of {len(rows):,} "
                f"cases. Keep the other files named {out.stem}.* beside it."
            )
            if args.icc:
                _write_icc(out, repeats)
    if found.problems:
        raise SystemExit(1)


def _write_icc(out: Path, repeats: Repeats) -> None:
    iccs, file = icc_rows(repeats.names, repeats.values), out.with_suffix(ICC_FILE)
    write_table(file, list(iccs[0]), iccs)
    repeats.write(out.with_suffix(REPEATS_FILE))
    known = [row["icc"] for row in iccs if isinstance(row["icc"], float)]
    result = f"{sum(value >= GOOD for value in known):,} features have an ICC of {GOOD} or more"
    if not known:
        result = (
            f"it is empty, because an ICC needs {FEWEST_CASES} cases that differ and have two masks"
        )
    print(f"Wrote {file}: {result}. The masks were {listing(repeats.masks)}.")


def _one_row_for_each_case(table: Path, layout: Layout) -> list[Row]:
    cohort = read_cohort(table, labelled=False, layout=layout)
    message = "case {!r} has several rows, and gets one row of features; keep one"
    message += ", and put another reader's mask in a column `mask_2`"
    several = [case for case in cohort.cases if len(case.rows) > 1]
    stop_on([Problem(case.rows[1].number, message.format(case.name)) for case in several], table)
    return sorted(cohort.rows, key=lambda row: row.number)


def _earlier_files(out: Path) -> list[str]:
    """Recognise a feature table that no manifest lists, by its header. An empty file may go too."""
    from thoraxnet.data.radiomics.names import DIAGNOSTICS, FEATURE

    if not out.is_file():
        return []
    with out.open(encoding="utf-8", errors="replace") as file:
        first, *names = file.readline(1 << 20).strip().split(",")
    only_features = names and all(FEATURE.fullmatch(n) or n.startswith(DIAGNOSTICS) for n in names)
    return [out.name] if (first == "case" and only_features) or not out.stat().st_size else []
