"""`froc`: measure a nodule detector by LUNA16's rules."""

import argparse
from pathlib import Path

from thoraxnet.common.formats.run_folder import PAGE
from thoraxnet.common.report.detection import write_froc
from thoraxnet.common.report.report_folder import staged_report
from thoraxnet.common.report.wording import with_interval
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.luna16.tables import DIAMETER, PROBABILITY, read_points, read_scans


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    add = parser.add_argument
    add("marks", type=Path, help="a table: seriesuid, coordX, coordY, coordZ and probability")
    add("--annotations", type=Path, required=True, help="the nodules: annotations.csv")
    add("--excluded", type=Path, required=True, help="findings to ignore: annotations_excluded.csv")
    add("--scans", type=Path, required=True, help="the scans that count: seriesuids.csv")
    add("--out", type=Path, required=True, help="the folder to write")
    args = parser.parse_args(argv)

    scans = read_scans(args.scans)
    marks, nodules = read_points(args.marks, PROBABILITY), read_points(args.annotations, DIAMETER)
    for path, points in ((args.marks, marks), (args.annotations, nodules)):
        if set(scans).isdisjoint(points.scans):
            raise InputError(
                f"{path} has none of the scans in {args.scans}: one names {points.scans[0]!r}, "
                f"and the other {scans[0]!r}"
            )
    excluded = read_points(args.excluded, DIAMETER, may_be_empty=True)
    inputs = (args.marks, args.annotations, args.excluded, args.scans)
    with staged_report(args.out, inputs) as stage:
        metrics, warnings = write_froc(marks, nodules, excluded, scans, stage)
    for warning in warnings:
        print(f"warning: {warning}")
    print("False positives per scan, and sensitivity with its 95% interval:")
    for name, metric in (metrics["froc"] | {"CPM": metrics["cpm"]}).items():
        print(f"  {name:<7}{with_interval(metric)}")
    print(f"Report: {args.out / PAGE}")
