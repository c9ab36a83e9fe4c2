"""`detect`: find, outline, measure and score the lung nodules in CT scans. For research only."""

import argparse
import sys
from pathlib import Path

from thoraxnet.common.commands.layout_options import add_layout_options

MODEL = "a run, a checkpoint or an export; by default, the starter model"


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add("source", type=Path, help="a scan, a folder of scans, or a table with patient and image")
    add("--out", type=Path, required=True, help="the folder to write; give the same one to resume")
    add(
        "--candidates",
        type=Path,
        metavar="TABLE",
        help="a table of positions to score, instead of searching",
    )
    add("--ranker", type=Path, metavar="M", help=f"tells nodules from other candidates: {MODEL}")
    add("--segmenter", type=Path, metavar="M", help=f"outlines them: {MODEL}")
    add("--classifier", type=Path, metavar="M", help=f"scores their malignancy: {MODEL}")
    add(
        "--threshold",
        type=float,
        help="the lowest nodule score to report; by default, the ranker's own",
    )
    add(
        "--allow_synthetic",
        choices=("true", "false"),
        type=str.lower,
        help="allow models that were trained on phantoms",
    )
    add_layout_options(parser)
    options = vars(parser.parse_args(argv))
    options["allow_synthetic"] = options["allow_synthetic"] == "true"
    from thoraxnet.common import api

    if problems := api.detect(**options).problems:
        print(*(f"error: {problem}" for problem in problems.values()), sep="\n", file=sys.stderr)
        raise SystemExit(1)
