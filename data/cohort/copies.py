"""Find the images that a cohort holds twice, and keep them from leaking across a split."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.data.cohort.cases import POSITION, SEGMENT, Cohort, Row
from thoraxnet.data.cohort.copies_search import Partition, find_copies
from thoraxnet.data.cohort.survey import VERSIONS, Survey, SurveyedFrame
from thoraxnet.data.errors import MAX_LISTED, counted, listing
from thoraxnet.data.storage.files import is_volume
from thoraxnet.data.storage.records import Records, key_of

DISAGREE = "a copy of the same image has another label"
PLACE_COLUMNS = (*POSITION, SEGMENT)
"""With its mask and box, they say which of an image's lesions a row is about."""


def copy_sets(
    cohort: Cohort,
    surveyed: Survey,
    more_frames: Iterable[SurveyedFrame] = (),
    *,
    allow_similar: bool = False,
) -> list[list[Row]]:
    """Return the rows of each image that several patients, or several cases' files, hold.

    `more_frames` gives digests that the survey lacks: those of CT scans and of feature rows.
    With `allow_similar`, and always within one patient, only identical pixels are a copy: a
    patient's neighbouring frames or slices are much alike, and may well differ in label.
    """
    rows = sorted(cohort.rows, key=lambda row: row.number)
    file_of, files = _file_numbers(rows, surveyed), Partition(len(rows))
    distinct: dict[str, SurveyedFrame] = {}
    for frame in (*surveyed.frames, *more_frames):
        if frame.row.number in file_of and frame.digest not in surveyed.blank_digests:
            first = distinct.setdefault(frame.digest, frame)
            files.join(file_of[first.row.number], file_of[frame.row.number])
    if not allow_similar:
        for one, other in _similar_frames(distinct.values(), surveyed.cache):
            files.join(file_of[one.row.number], file_of[other.row.number])

    sets = defaultdict(list)
    for row in rows:
        sets[files.first(file_of[row.number])].append(row)
    return [
        alike
        for alike in sets.values()
        if _count(row.patient for row in alike) > 1
        or min(_count(file_of[row.number] for row in alike), _count(r.case for r in alike)) > 1
    ]


def group_copies(
    cohort: Cohort, sets: Sequence[Sequence[Row]], *, by_label: bool = True
) -> tuple[Cohort, list[str]]:
    """Return the cohort with its `copy_groups`, and the sentences that tell the user.

    With `by_label`, the cases of copies whose labels disagree are left out.
    """
    sentences = []
    labels = {case.name: case.label for case in cohort.cases} if sets and by_label else {}
    if disputed := {name for rows in sets for name in _disputed_cases(rows, labels)}:
        cohort = cohort.without([case for case in cohort.cases if case.name in disputed], DISAGREE)
        sentences.append(
            f"Left out: {counted(len(disputed), 'case')}, because {DISAGREE}: "
            f"{listing(sorted(disputed))}."
        )
    if groups := _patient_groups(sets, {case.patient for case in cohort.cases}):
        sentences.append(
            f"Copies of the same images join {len(groups):,} patients into "
            f"{counted(_count(groups.values()), 'group')}: {listing(sorted(groups))}. A group "
            "stays on one side of every split, and counts as one patient in the intervals."
        )
    return replace(cohort, copy_groups=groups), sentences


def describe_copies(rows: Sequence[Row]) -> str:
    """Name the files of one of the `copy_sets`, each with its patient and first row."""
    firsts: dict[tuple[str, str], int] = {}
    for row in rows:
        firsts.setdefault((row.cells.get("image") or row.case, row.patient), row.number)
    named = [
        f"{name!r} of patient {patient!r} in row {number}"
        for (name, patient), number in firsts.items()
    ]
    if len(named) > MAX_LISTED:
        named[MAX_LISTED:] = [f"and {len(named) - MAX_LISTED} more"]
    return ", ".join(named)


def _count(values: Iterable[object]) -> int:
    return len(set(values))


def _file_numbers(rows: Sequence[Row], surveyed: Survey) -> dict[int, int]:
    """Map each row's number to the place of the first row that names the same image."""
    folders = {path for path in {row.image for row in rows} if path.is_dir()}
    firsts: dict[object, int] = {}
    numbers = {}
    for place, row in enumerate(rows):
        image: object = row.image
        if row.number not in surveyed.traits:  # a row of features, whose image need not exist
            image = row.case
        elif row.image in folders:  # it may hold the series of many patients
            image = (row.image, row.patient)
        numbers[row.number] = firsts.setdefault(image, place)
    return numbers


def _similar_frames(
    frames: Iterable[SurveyedFrame], cache: Path | None
) -> list[tuple[SurveyedFrame, SurveyedFrame]]:
    """Pair each copy with the first frame that it shows. The table's order has no say in it."""
    ordered = sorted((frame for frame in frames if frame.landmarks), key=lambda f: f.digest)
    numbers: dict[str, int] = {}
    patients = [numbers.setdefault(frame.row.patient, len(numbers)) for frame in ordered]
    if len(numbers) < 2:
        return []
    key = key_of(VERSIONS, [frame.digest for frame in ordered], patients)
    with Records(cache) as records:
        if key in records:
            firsts = records[key]
        else:
            landmarks = [frame.landmarks for frame in ordered if frame.landmarks]
            records[key] = firsts = find_copies(landmarks, patients)
    return [(ordered[first], ordered[copy]) for copy, first in enumerate(firsts) if first != copy]


def _disputed_cases(rows: Sequence[Row], labels: Mapping[str, int | None]) -> set[str]:
    """Return the cases that give one lesion different labels.

    One image may hold a benign and a malignant lesion. Masks, boxes and positions tell them apart
    in a scan, or within a patient. Between patients, a 2D image's masks may be drawn or trimmed
    differently, so there the patients must agree on which labels the image has.
    """
    rows = [row for row in rows if labels.get(row.case) is not None]
    if _count(labels[row.case] for row in rows) < 2:
        return set()
    of_patient, of_lesion = defaultdict(set), defaultdict(list)
    for row in rows:
        of_patient[row.patient].add(labels[row.case])
        of_lesion[_lesion(row)].append(row.case)
    in_volume = bool(rows[0].cells.get("image")) and is_volume(rows[0].image)
    if not in_volume and _count(map(frozenset, of_patient.values())) > 1:
        return {row.case for row in rows}
    return {
        name for names in of_lesion.values() if _count(map(labels.get, names)) > 1 for name in names
    }


def _lesion(row: Row) -> tuple[object, ...]:
    """Return what marks a row's lesion in its image. A copied mask counts as the same mask."""
    mask: object = row.mask
    if row.mask and row.mask.is_file():
        with row.mask.open("rb") as file:
            mask = hashlib.file_digest(file, "sha256").digest()
    return mask, row.box, *(row.cells.get(name, "") for name in PLACE_COLUMNS)


def _patient_groups(sets: Sequence[Sequence[Row]], kept: set[str]) -> dict[str, str]:
    """Join patients through any chain of copies, and name each group after its first patient."""
    patients = sorted({row.patient for rows in sets for row in rows})
    place_of = {patient: place for place, patient in enumerate(patients)}
    joined, groups = Partition(len(patients)), defaultdict(list)
    for rows in sets:
        for row in rows:
            joined.join(place_of[rows[0].patient], place_of[row.patient])
    for patient in patients:
        if patient in kept:
            groups[joined.first(place_of[patient])].append(patient)
    return {patient: group[0] for group in groups.values() if len(group) > 1 for patient in group}
