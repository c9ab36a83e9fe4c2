"""Whose image each file in class folders is: by its DICOM header, its folder or its name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from thoraxnet.data.errors import InputError, counted, listing
from thoraxnet.data.importers.folders.blinding import codes_for, openings, without_labels
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.patient_names import (
    PERSON_WORDS,
    grouping,
    patient_patterns,
    read_names,
)

HEADER = "PatientID"
"""As `--patient`, this takes every patient from the DICOM header."""
PLACEHOLDER = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|[0x*?_-]*", re.I)
PERSON = re.compile(rf"(?<![a-z])(?:{'|'.join(sorted(PERSON_WORDS))})[-_ ]?\d+", re.I)
SCANNERS_NAME = re.compile(r"(i|im|img|image)[-_]?\d+", re.I)
MOST_READINGS = 6


@dataclass(frozen=True)
class Placed:
    """An image, with what its path says of it."""

    image: Entry
    split: str
    label: str
    folders: tuple[str, ...]
    """Those below its class folder that name no split and no mode."""

    @property
    def path(self) -> str:
        return self.image.name.as_posix()


def find_patients(files: Sequence[Placed], pattern: str | None) -> tuple[list[str], list[str]]:
    """Return each file's patient, with no label in its name, and notes on how they were found."""
    notes: list[str] = []
    if pattern is None:
        patients = _without_guessing(files, notes)
    else:
        patients = [_matched(pattern, file) for file in files]
    if hidden := codes_for(patients, [file.label for file in files]):
        name = min(hidden)
        notes.append(
            f"A patient's name that reveals the label is replaced: {name!r} is {hidden[name]!r}."
        )
    return [hidden.get(patient, patient) for patient in patients], notes


def _without_guessing(files: Sequence[Placed], notes: list[str]) -> list[str]:
    """Take the patients from headers, folders and names, and refuse where those disagree."""
    ids = _usable_ids(files, notes)
    by_path, doubt = _by_path(files)
    with_id = [number for number, patient_id in enumerate(ids) if patient_id]
    in_folders = [number for number in with_id if files[number].folders]
    by_header = grouping(ids[number] for number in in_folders)
    folders_agree = by_header == grouping(by_path[number] for number in in_folders)
    per_class = grouping((files[number].label, by_path[number]) for number in in_folders)
    if not folders_agree and by_header != per_class:
        raise _ambiguous("the folders and the DICOM headers name other patients", files)
    loose = [number for number in with_id if not files[number].folders]
    if not doubt and _names_contradict([by_path[n] for n in loose], [ids[n] for n in loose]):
        raise _ambiguous("the files' names and their DICOM headers name other patients", files)
    if len(with_id) == len(files):
        notes.append(f"Patients were read from the PatientID of {counted(len(files), 'image')}.")
        return by_path if folders_agree and len(in_folders) == len(files) else ids
    if doubt:
        raise _ambiguous(doubt, files)
    named = [number for number, file in enumerate(files) if not (file.folders or ids[number])]
    # Where a path does not say that it names a person, the rest of the header may join files.
    identities = [
        ("", "") if file.folders or PERSON.search(patient) else file.image.identity
        for file, patient in zip(files, by_path, strict=True)
    ]
    links = [values for values in zip(*identities, strict=True) if len({*values} - {""}) > 1]
    anonymous = [by_path[number] for number in named if any(identities[number])]
    if not links and len(anonymous) > 1 and all(map(SCANNERS_NAME.fullmatch, anonymous)):
        raise _ambiguous("neither the headers nor the scanner's file names tell them", files)
    patients = _joined(by_path, ids, *links)
    if named:
        notes.append(
            f"Patients were read from the names of {counted(len(named), 'file')}: "
            f"{files[named[0]].image.name.name!r} is patient {patients[named[0]]!r}. If one "
            "person's images got different patients, use a folder for each patient or "
            "--patient PATTERN, or the split will leak."
        )
    return patients


def _names_contradict(named: Sequence[str], ids: Sequence[str]) -> bool:
    """Tell whether names say plainly who is who, and the headers say otherwise."""
    has_id_per_file = len(set(ids)) == len(ids)
    is_plain = has_id_per_file or all(map(PERSON.search, named))
    return is_plain and grouping(named) != grouping(ids)


def _usable_ids(files: Sequence[Placed], notes: list[str]) -> list[str]:
    """Return each file's PatientID, or nothing where anonymising has left a placeholder."""
    ids = [file.image.patient_id for file in files]
    labels = {file.label for file in files}
    useless = {i for i in {*ids} - {""} if PLACEHOLDER.fullmatch(i) or i.lower() in labels}
    if len({*ids} - useless - {""}) == 1 and sum(map(bool, ids)) > 1:
        useless = {*ids} - {""}
    if useless:
        notes.append(
            f"The PatientID {listing(sorted(useless))} names no single patient, and is not used."
        )
    return ["" if patient_id in useless else patient_id for patient_id in ids]


def _by_path(files: Sequence[Placed]) -> tuple[list[str], str]:
    """Return each file's patient by its folder or else its name, and any cause for doubt."""
    labels = {file.label for file in files}
    given = [file.folders[0] if file.folders else file.image.stem or "scan" for file in files]
    # `benign (1)` needs its label to differ from `malignant (1)`. `P01_benign` does not.
    words = openings(given, [file.label for file in files])
    numbered = {label for label, word in words.items() if word.endswith(label)}
    patients = [
        name if file.label in numbered else without_labels(name, labels) or name
        for file, name in zip(files, given, strict=True)
    ]
    read = [n for n, file in enumerate(files) if not file.folders or patients[n] != given[n]]
    doubt = ""
    if named := [number for number, file in enumerate(files) if not file.folders]:
        found, is_doubtful = read_names(
            [patients[n] for n in named], [files[n].label for n in named]
        )
        for number, patient in zip(named, found, strict=True):
            patients[number] = patient
        if is_doubtful:
            doubt = "the files' names allow several readings"
    if _restarts((files[number].label, patients[number]) for number in read):
        doubt = doubt or "the same names recur in each class, perhaps for other people"
    if not all(file.folders or file.image.stem for file in files):
        doubt = "a DICOM series lies in no folder of its own"
    if _mixes_people(files):
        doubt = "the files in one folder are named after several patients"
    return patients, doubt


def _restarts(patients: Iterable[tuple[str, str]]) -> bool:
    """Tell whether nearly all of one class's patients are in another, as if each counts from 1."""
    of_class = defaultdict(set)
    for label, patient in patients:
        of_class[label].add(patient)
    return any(
        len(these & those) >= max(3, 0.8 * len(these))
        for these in of_class.values()
        for those in of_class.values()
        if these is not those
    )


def _mixes_people(files: Sequence[Placed]) -> bool:
    """Tell whether a folder such as `site1` stands where a patient's is expected."""
    people: dict[str, set[str]] = defaultdict(set)
    for file in files:
        if file.folders and not PERSON.search(file.folders[0]):
            named = PERSON.search("/".join([*file.folders[1:], file.image.stem]))
            people[file.folders[0]] |= {named[0].lower()} if named else set()
    return any(len(found) > 1 for found in people.values())


def _joined(patients: Sequence[str], *links: Sequence[str]) -> list[str]:
    """Make one patient of those whose files share a PatientID, a PatientName or an examination."""
    same_as: dict[str, str] = {}

    def first_of(patient: str) -> str:
        while patient in same_as:
            patient = same_as[patient]
        return patient

    for values in links:
        seen: dict[str, str] = {}
        for patient, value in zip(patients, values, strict=True):
            if PLACEHOLDER.fullmatch(value):
                continue
            if first_of(seen.setdefault(value, patient)) != first_of(patient):
                same_as[first_of(patient)] = first_of(seen[value])
    return [*map(first_of, patients)]


def _ambiguous(cause: str, files: Sequence[Placed]) -> InputError:
    """Make the refusal that shows each reading, with its count and its `--patient`."""
    by_name = [*patient_patterns([file.image.stem for file in files if file.image.stem])]
    patterns = [HEADER]
    if file := next((file for file in files if file.folders), None):
        above = "[^/]+/" * file.image.folders.index(file.folders[0])
        patterns += [f"^{above}([^/]+)", f"^({above}[^/]+)", f"^{above}[^/]+/([^/]+)/"]
        by_name = [pattern for pattern in by_name if not pattern.startswith("/")]
    patterns += by_name
    if "recur" in cause:  # with the class folder, each class has its own patients
        patterns += [f"(.*/{pattern[2:]}" for pattern in by_name if pattern.startswith("/(")]
    readings: dict[tuple[int, ...], str] = {}
    for pattern in patterns:
        try:
            found = [_matched(pattern, file) for file in files]
        except InputError:
            continue
        if (count := len(set(found))) > 1:
            quoted = pattern if pattern == HEADER else f'"{pattern}"'
            line = f"  {count:,} patients, such as {found[0]!r}: --patient {quoted}"
            readings.setdefault(grouping(found), line)
    return InputError(
        "\n".join(
            [
                f"it is not clear who the patients are: {cause}. For {counted(len(files), 'image')}"
                f", such as {files[0].path!r}, the readings are",
                *[*readings.values()][:MOST_READINGS],
                "Give the right --patient, or put each patient's files in a folder of their own",
            ]
        )
    )


def _matched(pattern: str, file: Placed) -> str:
    if pattern == HEADER:
        if not file.image.patient_id:
            raise InputError(f"--patient is {HEADER}, but {file.path!r} has none")
        return file.image.patient_id
    try:
        match = re.search(pattern, file.path) or re.search(pattern, f"/{file.path}")
    except re.error as error:
        raise InputError(f"--patient {pattern!r} is not a regular expression: {error}") from error
    if match is None or not match[1 if match.re.groups else 0]:
        raise InputError(f"--patient {pattern!r} finds nothing in {file.path!r}")
    return match[1 if match.re.groups else 0]
