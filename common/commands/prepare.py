"""`prepare`: write a cohort table."""

import argparse
from collections import Counter
from pathlib import Path
from typing import get_args

from thoraxnet.common.formats.run_folder import COHORT, require_unused
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.importers.annotations import FORMATS
from thoraxnet.data.importers.folders.importer import import_folder
from thoraxnet.data.importers.luna16.importer import import_luna16
from thoraxnet.data.importers.luna16.tables import EXCLUDED, NODULES, SCANS
from thoraxnet.data.phantoms.kinds import PhantomKind, phantom_writer
from thoraxnet.data.phantoms.lesions import SYNTHETIC
from thoraxnet.data.storage.outputs import in_place, staged
from thoraxnet.data.tables.table import rewrite_table

MOST_REASONS = 12
PATIENT_HELP = "PatientID, or a regular expression that finds the patient in a path"


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"thoraxnet {command}", description=__doc__)
    sources = parser.add_subparsers(required=True, metavar="KIND")

    folder = sources.add_parser(
        "folder", help="from class folders of images or scans, with their masks"
    )
    folder.set_defaults(prepare=_folder)
    folder.add_argument("source", type=Path, help="laid out as [split/]class/[patient/]image")
    folder.add_argument("--classes", nargs="+", default=[], help="the class folders to take")
    folder.add_argument("--patient", help=PATIENT_HELP)

    for tool, title in FORMATS.items():
        export = sources.add_parser(tool, help=f"from boxes and outlines in {title}")
        export.set_defaults(prepare=_annotations, tool=tool)
        export.add_argument("source", type=Path, help="the unpacked export, or its annotation file")
        export.add_argument("--images", type=Path, help="the images' folder, if it lies elsewhere")
        export.add_argument("--classes", nargs="+", default=[], help="the categories to take")
        export.add_argument("--patient", help=PATIENT_HELP)

    lidc = sources.add_parser("lidc", help="from the LIDC-IDRI download; run it again to resume")
    lidc.set_defaults(prepare=_lidc)
    lidc.add_argument("source", type=Path, help="holds the DICOM series and XML files")
    lidc.add_argument(
        "--min_readers",
        type=int,
        default=3,
        help="keep the nodules that at least this many radiologists outlined; by default, 3",
    )
    lidc.add_argument(
        "--rating_3",
        choices=("benign", "dropped"),
        default="benign",
        help="what to do with nodules whose malignancy is rated 3 of 5; by default, benign",
    )
    lidc.add_argument(
        "--margin",
        type=float,
        default=32,
        help="how much of the scan to keep around each nodule, in mm; by default, 32",
    )

    luna16 = sources.add_parser("luna16", help="from the LUNA16 download, a row for each candidate")
    luna16.set_defaults(prepare=_luna16)
    luna16.add_argument("source", type=Path, help="holds the subsets and the CSV files")
    luna16.add_argument(
        "--candidates", type=Path, help="by default candidates_V2.csv, or else candidates.csv"
    )

    candidates = sources.add_parser("candidates", help="from CT scans and their annotated nodules")
    candidates.set_defaults(prepare=_candidates)
    add = candidates.add_argument
    add("source", type=Path, help="a folder of scans, or a table with patient and image")
    add(
        "--annotations",
        type=Path,
        required=True,
        help="a table of the nodules, with seriesuid, coordX, coordY, coordZ and diameter_mm",
    )
    add("--excluded", type=Path, help="findings to count as neither hit nor false positive")

    drawn = sources.add_parser("phantom", help="synthetic ultrasound or CT")
    drawn.set_defaults(prepare=_phantom)
    drawn.add_argument("--kind", choices=get_args(PhantomKind), default="ultrasound")
    drawn.add_argument("--patients", type=int, help="how many patients to draw")
    drawn.add_argument("--frames", type=int, help="ultrasound images for each case and mode")
    drawn.add_argument("--seed", type=int, help="the random seed")

    for source in sources.choices.values():
        source.add_argument("--out", type=Path, required=True, help="the folder for cohort.csv")
    args = parser.parse_args(argv)
    table = args.prepare(args)
    print(f"Wrote {table}. Next: thoraxnet check {table}")


def _folder(args: argparse.Namespace) -> Path:
    imported = import_folder(args.source, args.out, args.classes, args.patient)
    print(*(f"{note}\n" for note in imported.notes), sep="", end="")
    return imported.table


def _annotations(args: argparse.Namespace) -> Path:
    from thoraxnet.data.importers.annotations.importer import import_annotations

    imported = import_annotations(
        args.tool, args.source, args.out, args.images, args.classes, args.patient
    )
    print(*imported.notes, sep="\n")
    return imported.table


def _luna16(args: argparse.Namespace) -> Path:
    inputs = [args.candidates] if args.candidates else []
    with in_place(args.out, "prepare luna16", (COHORT, NODULES, EXCLUDED), inputs=inputs):
        imported = import_luna16(args.source, args.out, args.candidates)
    print(*imported.notes, sep="\n")
    return imported.table


def _candidates(args: argparse.Namespace) -> Path:
    from thoraxnet.data.importers.candidates import import_candidates

    inputs = [path for path in (args.source, args.annotations, args.excluded) if path]
    with in_place(
        args.out, "prepare candidates", (COHORT, NODULES, EXCLUDED, SCANS), inputs=inputs
    ):
        imported = import_candidates(args.source, args.annotations, args.out, args.excluded)
    print(*imported.notes, sep="\n")
    return imported.table


def _lidc(args: argparse.Namespace) -> Path:
    from thoraxnet.data.importers.lidc.crops import Rules
    from thoraxnet.data.importers.lidc.importer import PROGRESS, SKIPPED, import_lidc

    def unedited_log(out: Path) -> list[str]:
        """Know an earlier version's log by its being written no later than the cohort table."""
        log, table = out / SKIPPED, out / COHORT
        if not log.is_file() or (table.is_file() and log.stat().st_mtime > table.stat().st_ctime):
            return []
        return [SKIPPED]

    if not (args.out / PROGRESS).is_dir():
        require_unused(args.out)
    rules = Rules(args.min_readers, args.rating_3 == "dropped", args.margin)
    # An import may take hours, so it writes as it goes. It replaces no crop and no cohort table.
    with in_place(args.out, "prepare lidc", [SKIPPED], recognise=unedited_log):
        imported = import_lidc(args.source, args.out, rules)
    if imported.resumed:
        print(f"Finished earlier: {imported.resumed} series.")
    if imported.skipped:
        print(f"Skipped, and named in {args.out / SKIPPED}:")
    kinds = Counter((item["what"].split()[0], item["reason"]) for item in imported.skipped)
    for (kind, reason), count in kinds.most_common(MOST_REASONS):
        print(f"  {count} × {kind}: {reason}")
    if not imported.rows:
        raise InputError(f"{args.source} gave no nodule")
    print(f"Nodules: {len(imported.rows)}. Patients: {len({r['patient'] for r in imported.rows})}.")
    if earlier := rewrite_table(args.out / COHORT, imported.rows):
        print(f"The earlier table is now {earlier}.")
    return args.out / COHORT


def _phantom(args: argparse.Namespace) -> Path:
    fits = args.frames is None or args.kind == "ultrasound"
    require(fits, "--frames", args.frames, "left out for CT")
    print(SYNTHETIC)
    given = {name: getattr(args, name) for name in ("patients", "frames", "seed")}
    options = {name: value for name, value in given.items() if value is not None}
    with staged(args.out, "prepare phantom", [COHORT]) as stage:
        phantom_writer(args.kind)(stage, **options)
    return args.out / COHORT
