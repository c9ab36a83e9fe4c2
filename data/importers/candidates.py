"""`prepare candidates`: find the candidates in a user's scans, and label them by their nodules."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import POSITION, SEGMENT, SERIES
from thoraxnet.data.cohort.loose_images import is_loose
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError, counted, listing
from thoraxnet.data.importers.imported import TABLE, Imported, relative_path
from thoraxnet.data.importers.luna16.tables import (
    DIAMETER,
    EXCLUDED,
    NODULES,
    SCANS,
    Points,
    points_of,
    read_points,
)
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.atomic import write_text
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.volumes.candidates import find_candidates
from thoraxnet.data.volumes.whole_scans import ScanFile, list_scans, read_whole_scan

COLUMNS = ("patient", "case", "image", "label", *POSITION)
OF_ONE_LESION = (*COLUMNS, "mask", SEGMENT, "mode", DIAMETER)
"""The columns of a table of scans that do not hold for its candidates. Others are copied."""


def import_candidates(
    source: Path, annotations: Path, out: Path, excluded: Path | None = None
) -> Imported:
    """Write a cohort with a row for each candidate, and the three tables that `froc` reads.

    As in LUNA16, a candidate is a nodule if it is nearer to one's centre than its radius. Others
    that lie in an `excluded` finding are left out.
    """
    scans = list_scans(source, but=out)
    patient_of = _patients_by_name(scans, source)
    nodules = _by_patient(read_points(annotations, DIAMETER), patient_of)
    doubtful = points_of([], [])
    if excluded:
        doubtful = _by_patient(read_points(excluded, DIAMETER, may_be_empty=True), patient_of)
    notes = _check_nodules(nodules, annotations, scans, source)
    copied = _copied_cells(source)

    rows, searched, reached = [], [], 0
    found = over_files(volumes=True)(_positions_in, scans, "Finding candidates")
    for scan, positions in zip(scans, found, strict=True):
        if isinstance(positions, str):
            notes.append(f"Left out {scan.name}: {positions}")
            continue
        hits = nodules.within([scan.patient]).hit_by(positions)
        labels = hits.sum(axis=0) > 0
        ignored = doubtful.within([scan.patient]).hit_by(positions).any(axis=0) & ~labels
        shared = copied.get(scan.patient, {}) | ({SERIES: scan.series} if scan.series else {})
        rows += [row | shared for row in _rows(scan, positions[~ignored], labels[~ignored], out)]
        searched.append(scan.patient)
        reached += int(hits.any(axis=1).sum())
    nodules = nodules.within(searched)
    if not len(nodules.scans):
        raise InputError("\n".join([*notes, f"no scan with a nodule is left in {source}"]))
    if not reached:
        raise InputError(
            f"no candidate lies in any nodule of {annotations}; positions are world millimetres, "
            "as ITK and DICOM give them (LPS). For those from RAS, negate x and y"
        )

    nodules.write(out / NODULES, DIAMETER)
    doubtful.within(searched).write(out / EXCLUDED, DIAMETER)
    write_text(out / SCANS, "".join(f"{name}\n" for name in searched))
    write_table(out / TABLE, [*dict.fromkeys(name for row in rows for name in row)], rows)
    notes.append(
        f"Found {counted(len(rows), 'candidate')} in {counted(len(searched), 'scan')}. They reach "
        f"{reached:,} of {counted(len(nodules.scans), 'nodule')}."
    )
    return Imported(out / TABLE, notes)


def _patients_by_name(scans: Sequence[ScanFile], source: Path) -> dict[str, str]:
    """Map each name that a scan may have in annotations to its patient, who has no other scan."""
    patient, count = Counter(scan.patient for scan in scans).most_common(1)[0]
    if count > 1:
        several = listing([scan.name for scan in scans if scan.patient == patient])
        raise InputError(
            f"{source} has several scans of patient {patient!r}: {several}. A cohort's FROC counts "
            "one scan a patient; give a table with `patient` and `image` that names one of each"
        )
    stems = {scan.patient: scan.name.rpartition("/")[2] for scan in scans}
    uses = Counter(stems.values())
    by_stem = {stem: patient for patient, stem in stems.items() if uses[stem] == 1}
    return by_stem | {name: scan.patient for scan in scans for name in (scan.name, scan.patient)}


def _by_patient(points: Points, patient_of: Mapping[str, str]) -> Points:
    patients = [patient_of.get(name, name) for name in points.scans]
    return replace(points, scans=np.array(patients, object))


def _check_nodules(
    nodules: Points, path: Path, scans: Sequence[ScanFile], source: Path
) -> list[str]:
    """Refuse annotations that cannot label these scans, and note those of other scans."""
    if (nodules.values <= 0).any():
        raise InputError(f"{path}: a {DIAMETER} is {nodules.values.min():g}, but must be above 0")
    patients = {scan.patient for scan in scans}
    strays = Counter(name for name in nodules.scans if name not in patients)
    if strays.total() == len(nodules.scans):
        raise InputError(
            f"{path} names none of the scans in {source}: it has {listing([*strays])}, and they "
            f"are {listing([scan.name for scan in scans])}"
        )
    if not strays:
        return []
    count = counted(strays.total(), "nodule")
    return [f"Left out {count} of scans that {source} lacks: {listing([*strays])}."]


def _copied_cells(source: Path) -> dict[str, dict[str, str]]:
    """Give what a table of scans says of each patient, such as their split or their site."""
    rows = [] if is_loose(source) else read_cohort(source, labelled=False).rows
    return {
        row.patient: {name: cell for name, cell in row.cells.items() if name not in OF_ONE_LESION}
        for row in rows
    }


def _positions_in(scan: ScanFile) -> np.ndarray | str:
    """Find the positions of one scan's candidates, or say what is wrong with it."""
    try:
        return find_candidates(read_whole_scan(scan).image).positions
    except InputError as error:
        return str(error)


def _rows(
    scan: ScanFile, positions: np.ndarray, labels: np.ndarray, out: Path
) -> list[dict[str, object]]:
    image, rows = relative_path(scan.image, out), []
    for number, (position, label) in enumerate(zip(positions.round(3), labels, strict=True)):
        cells = (scan.patient, f"{scan.patient}_{number:03}", image, int(label), *position.tolist())
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows
