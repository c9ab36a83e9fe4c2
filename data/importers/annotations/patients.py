"""The patient and the split of each annotated image."""

import re
from collections import Counter
from collections.abc import Sequence

from thoraxnet.data.cohort.cases import MODE_SPELLINGS, SPLITS, split_name
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.importers.annotations.lesions import DIAGNOSES, Marked
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.pairing import named_folders
from thoraxnet.data.importers.folders.patients import PERSON, Placed, find_patients

PATIENT_FIELD = re.compile(r"patient[-_ ]?(id)?")
TOOLS_FOLDER = re.compile(r"(obj_)?(?P<name>.*?)(_data|20\d\d)?")
"""As in CVAT's `obj_train_data` and COCO's `train2017`."""


def place_images(lesions: Sequence[Marked], labels: Sequence[str]) -> dict[Entry, Placed]:
    """Read each image's path as `prepare folder` does, without the folders that a tool made."""
    of_image = {lesion.image: label for lesion, label in zip(lesions, labels, strict=True)}
    skipped = {*MODE_SPELLINGS, *labels, *DIAGNOSES, "jpegimages", "default"}
    splits, folders = {}, {}
    for image in of_image:
        words = {name: _tools_word(name) for name in named_folders(image)}
        splits[image] = next((word for word in words.values() if word in SPLITS), "")
        folders[image] = [
            n for n, w in words.items() if w not in SPLITS and n.lower() not in skipped
        ]
    while len({tuple(names[:1]) for names in folders.values()}) == 1 and any(folders.values()):
        shared = next(iter(folders.values()))[0]
        if PERSON.search(shared):
            break
        folders = {image: names[1:] for image, names in folders.items()}
    return {
        image: Placed(image, splits[image], label, tuple(folders[image]))
        for image, label in of_image.items()
    }


def _tools_word(folder: str) -> str:
    found = TOOLS_FOLDER.fullmatch(folder.lower())
    return split_name(found["name"] if found else folder)


def patients_of(
    lesions: Sequence[Marked], files: dict[Entry, Placed], pattern: str | None
) -> tuple[dict[Entry, str], list[str]]:
    """Take the patients from the export's own field if it has one, or else as for a folder."""
    given = {
        lesion.image: value
        for lesion in lesions
        for name, value in lesion.attributes.items()
        if PATIENT_FIELD.fullmatch(name) and value
    }
    if pattern is not None or len({*given.values()}) < min(2, len(files)):
        patients, notes = find_patients([*files.values()], pattern)
        return dict(zip(files, patients, strict=True)), notes
    if lacking := [file.path for image, file in files.items() if image not in given]:
        raise InputError(
            f"the export names the patient of other images, but not of {listing(lacking)}; fill "
            "it in, or give --patient PATTERN"
        )
    return given, ["Patients were read from the export's own `patient` field."]


def splits_of(
    files: dict[Entry, Placed], patients: dict[Entry, str], notes: list[str]
) -> dict[Entry, str]:
    """Keep the export's split, unless it is none, or puts a patient on both sides."""
    splits = {image: file.split for image, file in files.items()}
    if len({*splits.values()}) < 2 or not all(splits.values()):
        return {}
    sides = Counter(patient for patient, _ in {(patients[i], side) for i, side in splits.items()})
    if leaking := sorted(patient for patient, count in sides.items() if count > 1):
        notes.append(
            f"The export's split is not kept, because it has {listing(leaking)} on both sides. "
            "Training splits the cohort by patient."
        )
        return {}
    return splits
