"""`prepare lidc`: pair the download's series with their annotation files, in any layout."""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from thoraxnet.data.errors import InputError, require
from thoraxnet.data.importers.lidc.annotations import read_reading, series_of
from thoraxnet.data.importers.lidc.crops import Cells, Rules, write_nodules
from thoraxnet.data.parallel import in_processes
from thoraxnet.data.storage.atomic import write_text
from thoraxnet.data.storage.files import files_under, reading
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.volumes.slices import Slice, read_slices

SKIPPED, PROGRESS = "skipped.csv", "progress"
FOLDERS = ("images", "masks", PROGRESS)
CORRECTION = ("resubmitted", "correction")
"""Words in the name of the file that replaces the reading of LIDC-IDRI-0101."""
SUPERSEDED_BYTES = 452_425
"""The size of the file that it replaces, for a download whose files were renamed."""


@dataclass(frozen=True)
class Imported:
    rows: list[Cells]
    skipped: list[Cells]
    resumed: int
    """How many series an earlier run had finished."""


@dataclass(frozen=True)
class Job:
    annotations: Path
    slices: list[Slice]
    record: Path


def import_lidc(source: Path, out: Path, rules: Rules) -> Imported:
    """Write a cohort of LIDC-IDRI's nodules. A stopped import goes on from its last series."""
    require(source.is_dir(), "SOURCE", str(source), "the download's folder")
    require(rules.least_readers >= 1, "--min_readers", rules.least_readers, "1 or more")
    require(0 <= rules.margin <= 500, "--margin", rules.margin, "0 to 500")
    files = files_under(source.resolve(), but=[out / name for name in FOLDERS])
    readings, skipped = _readings([path for path in files if path.suffix.lower() == ".xml"])
    if not readings:
        raise InputError(f"{source} holds no annotation file of LIDC-IDRI; add its XML files")
    for name in FOLDERS:
        (out / name).mkdir(parents=True, exist_ok=True)
    records = {series: _record(out, path, rules) for series, path in readings.items()}
    done = {series: kept for series, path in records.items() if (kept := _finished(path, out))}
    known = {name for record in done.values() for name in record["files"]}
    others = [path for path in files if path.suffix.lower() != ".xml" and str(path) not in known]

    slices: dict[str, list[Slice]] = defaultdict(list)
    for path, found in zip(others, in_processes(_header, others, "Headers"), strict=True):
        if isinstance(found, str):
            skipped.append({"what": f"file {path}", "reason": found})
        elif found:
            slices[found[0].series] += found
    for series in slices.keys() & done.keys():  # more of it has arrived since
        for path in filter(Path.is_file, map(Path, done.pop(series)["files"])):
            slices[series] += read_slices(path)
    jobs = [
        Job(readings[series], slices[series], records[series])
        for series in slices.keys() & readings
    ]
    results = [*done.values(), *in_processes(partial(_series, rules, out), jobs, "Nodules")]

    for series in sorted(slices.keys() - readings):
        what = f"series {series} of {slices[series][0].patient}"
        skipped.append({"what": what, "reason": "no annotation file names it"})
    for series in sorted(readings.keys() - slices - done.keys()):
        reason = "its CT series is not in the download"
        skipped.append({"what": f"file {readings[series]}", "reason": reason})
    rows = sorted((row for result in results for row in result["rows"]), key=lambda r: r["case"])
    skipped += sorted((s for result in results for s in result["skipped"]), key=lambda s: s["what"])
    write_table(out / SKIPPED, ("what", "reason"), skipped)
    return Imported(rows, skipped, len(done))


def _readings(paths: list[Path]) -> tuple[dict[str, Path], list[Cells]]:
    """Find each series' annotation file. The release repeats some, and corrects one."""
    chosen: dict[str, Path] = {}
    skipped = []
    for path in sorted(paths, key=_precedence):
        try:
            if not (series := series_of(path)):
                raise InputError("it is not a reading of a CT series")
            if chosen.setdefault(series, path) != path:
                raise InputError("another file, or its correction, is used for its series")
        except InputError as error:
            skipped.append({"what": f"file {path}", "reason": str(error)})
    return chosen, skipped


def _precedence(path: Path) -> tuple[bool, bool]:
    corrects = any(word in path.name.lower() for word in CORRECTION)
    return not corrects, path.is_file() and path.stat().st_size == SUPERSEDED_BYTES


def _record(out: Path, annotations: Path, rules: Rules) -> Path:
    key = hashlib.sha256(repr(rules).encode() + annotations.read_bytes()).hexdigest()[:32]
    return out / PROGRESS / f"{key}.json"


def _finished(path: Path, out: Path) -> dict[str, Any] | None:
    if not path.is_file():
        return None
    record = json.loads(path.read_bytes())
    written = [out / row[name] for row in record["rows"] for name in ("image", "mask")]
    since = path.stat().st_mtime_ns
    sources = [Path(name) for name in record["files"]]
    fresh = all(file.is_file() and file.stat().st_mtime_ns <= since for file in written + sources)
    return record if fresh else None


def _header(path: Path) -> list[Slice] | str:
    try:
        with reading(path, "slice"):
            return read_slices(path)
    except InputError as error:
        return str(error)


def _series(rules: Rules, out: Path, job: Job) -> dict[str, Any]:
    first = job.slices[0]
    what = f"series {first.series} of {first.patient}"
    try:
        marks = read_reading(job.annotations).annotations
        rows, skipped = write_nodules(job.slices, marks, rules, out)
        skipped += [] if marks else [{"what": what, "reason": "no reader outlined a nodule"}]
    except InputError as error:
        rows, skipped = [], [{"what": what, "reason": str(error)}]
    record = {"rows": rows, "skipped": skipped, "files": [str(piece.path) for piece in job.slices]}
    if not any("cannot be read" in item["reason"] for item in skipped):  # else, try again next time
        write_text(job.record, json.dumps(record))
    return record
