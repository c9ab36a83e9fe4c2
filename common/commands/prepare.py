"""`prepare`: write a cohort table."""

import argparse
from pathlib import Path

from thoraxnet.common.runs.folder import require_unused
from thoraxnet.data import phantom
from thoraxnet.data.errors import InputError
from thoraxnet.data.folder import import_folder


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    sources = parser.add_subparsers(required=True, metavar="{folder,phantom}")

    folder = sources.add_parser("folder", help="from class folders of pictures, with their masks")
    folder.set_defaults(prepare=_folder)
    folder.add_argument("source", type=Path, help="laid out as [split/]class/[patient/]picture")
    folder.add_argument("--classes", nargs="+", default=[], help="the class folders to take")
    folder.add_argument("--patient", help="a regular expression that finds the patient in a path")

    drawn = sources.add_parser("phantom", help="synthetic three-mode ultrasound")
    drawn.set_defaults(prepare=_phantom)
    drawn.add_argument("--patients", type=int, default=phantom.PATIENTS)
    drawn.add_argument("--frames", type=int, default=phantom.FRAMES, help="for each case and mode")
    drawn.add_argument("--seed", type=int, default=0)

    for source in (folder, drawn):
        source.add_argument("--out", type=Path, required=True, help="gets cohort.csv")
    args = parser.parse_args(argv)
    table = args.prepare(args)
    print(f"Wrote {table}. Next: thoraxnet check {table}")


def _folder(args: argparse.Namespace) -> Path:
    if (args.out / "cohort.csv").exists():
        raise InputError(f"{args.out / 'cohort.csv'} exists; move it, or choose another --out")
    imported = import_folder(args.source, args.out, args.classes, args.patient)
    for note in imported.notes:
        print(note)
    return imported.table


def _phantom(args: argparse.Namespace) -> Path:
    require_unused(args.out)
    print(phantom.SYNTHETIC)
    return phantom.write_phantoms(args.out, args.patients, args.frames, args.seed)
