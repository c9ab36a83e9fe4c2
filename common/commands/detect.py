"""`detect`: find, outline, measure and score the lung nodules in CT scans. For research only."""

import argparse
import sys
from pathlib import Path

from thoraxnet.common.commands.layout_options import add_layout_options
from thoraxnet.data.cohort.columns import layout_of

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
    args = parser.parse_args(argv)

    from thoraxnet.common.runs.detect import DetectSettings, detect
    from thoraxnet.common.runs.detect_scan import ModelFile

    settings = DetectSettings(
        source=args.source,
        out=args.out,
        candidates=args.candidates,
        ranker=args.ranker and ModelFile.at(args.ranker),
        segmenter=args.segmenter and ModelFile.at(args.segmenter),
        classifier=args.classifier and ModelFile.at(args.classifier),
        threshold=args.threshold,
        allow_synthetic=args.allow_synthetic == "true",
        layout=layout_of(args.columns, args.image_dir, args.filter),
    )
    if problems := detect(settings).problems:
        print(*(f"error: {problem}" for problem in problems.values()), sep="\n", file=sys.stderr)
        raise SystemExit(1)
