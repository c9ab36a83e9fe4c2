"""A cohort table from class folders: `[split/]class/[patient/][lesion/][mode/]picture`."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from thoraxnet.data.cohort import MODE_SPELLINGS, SPLITS, mode_name, split_name
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.masks import read_mask
from thoraxnet.data.outputs import staged
from thoraxnet.data.pictures import SUFFIXES, is_dicom, read_frames
from thoraxnet.data.table import write_table

COLUMNS = ("patient", "case", "mode", "image", "mask", "label", "split")
IMAGE_FOLDERS = {"image", "images", "img", "imgs"}
MASK_FOLDERS = {"mask", "masks", "annotations", "segmentations", "labels", "gt"}
MASK_ENDING = re.compile(r"[-_. ](mask|seg|segmentation|roi|gt|tumou?r)([-_ ]?\d+)?$", re.I)
DOUBTFUL = {"roi", "tumor", "tumour"}
"""Pictures end in these too, so they mark a mask only beside a file without them."""
MODE_WORD = re.compile(rf"(?<![a-z])({'|'.join(MODE_SPELLINGS)})(?![a-z])", re.I)
NUMBERED_FRAME = re.compile(r"(\D*\d+)[-_. (a-z].*", re.I)
"""`p07_2`, `case7 left` and `12b`: a number, and then something that tells frames apart."""
NAMED_FRAME = re.compile(r"(\D+?)[-_. (]*\d*\)?")
"""`ANFO_002`: the word is the patient, unless each class has just one word (`img_002`)."""


@dataclass(frozen=True)
class Place:
    """What a file's path says about it."""

    split: str
    label: str
    folders: tuple[str, ...]
    mode: str
    stem: str


@dataclass(frozen=True)
class Imported:
    table: Path
    notes: list[str]


def import_folder(
    source: Path, out: Path, classes: Sequence[str] = (), patient_pattern: str | None = None
) -> Imported:
    """Write `out/cohort.csv`, which points at the files where they lie."""
    images, masks, skipped = _sort_files(source, out, {name.lower() for name in classes})
    found = sorted({place.label for place in images.values()})
    if absent := [name for name in classes if name.lower() not in found]:
        raise InputError(f"{source} has no pictures in a class folder named {listing(absent)}")
    if not images:
        raise InputError(
            f"{source} has no pictures in class folders; expected a layout such as "
            "benign/patient1/a.png and malignant/patient2/b.png"
        )
    patients, notes = _patients(images, source, patient_pattern)
    has_modes = any(place.mode for place in images.values())
    if has_modes and (plain := [str(path) for path, place in images.items() if not place.mode]):
        raise InputError(
            f"other pictures name their mode, but not {listing(plain)}; put gray, doppler or "
            "elastography in the name of each file or of its folder"
        )

    rows: list[dict[str, str]] = []
    used: set[Path] = set()
    with staged(out, "prepare folder", ["cohort.csv"]) as stage:
        for path, place in images.items():
            # A tree of masks beside the class folders may have no class folders of its own.
            classless = Place(place.split, "", place.folders, place.mode, place.stem)
            own = masks.get(place) or masks.get(classless, [])
            used.update(own)
            mask = _one_mask(path, own, stage, out)
            case = "/".join([patients[path], place.label, *_lesion(place, patients[path])])
            cells = (patients[path], case, place.mode, _from(out, path), _from(out, mask))
            rows.append(dict(zip(COLUMNS, (*cells, place.label, place.split), strict=True)))
        write_table(stage / "cohort.csv", [c for c in COLUMNS if any(row[c] for row in rows)], rows)

    if (cases := len({row["case"] for row in rows})) < len(rows):
        notes.append(f"{len(rows)} pictures make {cases} cases. Each case gets one prediction.")
    if len(found) > 2:
        notes.append(
            f"There are {len(found)} classes, {listing(found)}. Choose two with --classes."
        )
    if orphans := [str(path) for paths in masks.values() for path in paths if path not in used]:
        notes.append(f"No picture matches the masks {listing(orphans)}.")
    if skipped:
        notes.append(f"Left out, as no picture in a chosen class folder: {listing(skipped)}.")
    return Imported(out / "cohort.csv", notes)


def _lesion(place: Place, patient: str) -> tuple[str, ...]:
    """The folders below the patient's, or what lies between patient and mode in `p1_4R_gray`."""
    word = MODE_WORD.search(place.stem)
    if place.folders or not word or not place.stem.startswith(patient):
        return place.folders[1:]
    between = place.stem[len(patient) : word.start()].strip("-_. ")
    return (between,) if between else ()


def _from(out: Path, path: Path | None) -> str:
    return Path(os.path.relpath(path.resolve(), out.resolve())).as_posix() if path else ""


def _sort_files(
    source: Path, out: Path, classes: set[str]
) -> tuple[dict[Path, Place], dict[Place, list[Path]], list[str]]:
    if not source.is_dir():
        raise InputError(f"{source} is not a folder")
    images, masks, skipped = {}, defaultdict(list), []
    files = _files(source, out)
    stems = {path.stem for path in files}
    for path in files:
        *folders, _ = path.relative_to(source).parts
        suffix = path.suffix.lower()
        in_mask_folder = any(name.lower() in MASK_FOLDERS for name in folders)
        stem = path.stem if suffix in (*SUFFIXES, ".json") else path.name
        ending = MASK_ENDING.search(stem)
        if ending and ending[1].lower() in DOUBTFUL and stem[: ending.start()] not in stems:
            ending = None
        place = _place(folders, stem[: ending.start()] if ending else stem)
        if classes and place.label and place.label not in classes:
            skipped.append(str(path))
        elif suffix == ".json" or (suffix in SUFFIXES and (in_mask_folder or ending)):
            masks[place].append(path)
        elif place.label and (suffix in SUFFIXES or is_dicom(path)) and stem != "DICOMDIR":
            images[path] = place
        else:
            skipped.append(str(path))
    return images, masks, skipped


def _files(source: Path, out: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(source, followlinks=True):
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and Path(parent, name).resolve() != out.resolve()
        ]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in files if path.is_file())


def _place(folders: list[str], stem: str) -> Place:
    split, mode, rest = "", "", []
    for name in folders:
        if split_name(name) in SPLITS:
            split = split_name(name)
        elif name.lower() in MODE_SPELLINGS:
            mode = mode_name(name)
        elif name.lower() not in IMAGE_FOLDERS | MASK_FOLDERS:
            rest.append(name)
    if not mode and (word := MODE_WORD.search(stem)):
        mode = mode_name(word[0])
    return Place(split, rest[0].lower() if rest else "", tuple(rest[1:]), mode, stem)


def _patients(
    images: dict[Path, Place], source: Path, pattern: str | None
) -> tuple[dict[Path, str], list[str]]:
    """Where a name is in doubt, files are put together, since keeping them apart could leak."""
    if pattern is not None:
        return {path: _matched(pattern, path.relative_to(source)) for path in images}, []
    patients = {path: place.folders[0] for path, place in images.items() if place.folders}
    stems = {
        path: MODE_WORD.sub("", place.stem).strip("-_. ") or place.stem
        for path, place in images.items()
        if not place.folders
    }
    words = {path: (NAMED_FRAME.fullmatch(stem) or (stem, ""))[1] for path, stem in stems.items()}
    words_of_class = defaultdict(set)
    for path, word in words.items():
        words_of_class[images[path].label].add(word.lower())
    words_vary = any(len(own - {""}) > 1 for own in words_of_class.values())
    for path, stem in stems.items():
        if numbered := NUMBERED_FRAME.fullmatch(stem):
            patients[path] = numbered[1]
        elif words[path] and words_vary:
            patients[path] = words[path]
        else:
            patients[path] = stem
    if not stems:
        return patients, []
    example = next(iter(stems))
    return patients, [
        f"Patients were read from the names of {len(stems)} files: {example.name!r} is patient "
        f"{patients[example]!r}. If one person's pictures got different patients, use a folder "
        "for each patient or --patient PATTERN, or the split will leak."
    ]


def _matched(pattern: str, path: Path) -> str:
    try:
        match = re.search(pattern, path.as_posix())
    except re.error as error:
        raise InputError(f"--patient {pattern!r} is not a regular expression: {error}") from error
    if match is None:
        raise InputError(f"--patient {pattern!r} finds nothing in {path.as_posix()!r}")
    return match[1 if match.re.groups else 0]


def _one_mask(image: Path, masks: list[Path], stage: Path, out: Path) -> Path | None:
    """Return the image's only mask, or write the union of several under a name of its content."""
    if len(masks) <= 1:
        return masks[0] if masks else None
    shape = read_frames(image, limit=1)[0].shape
    union = np.any([read_mask(mask, shape) for mask in masks], axis=0)
    digest = hashlib.sha256(repr(union.shape).encode() + union.tobytes()).hexdigest()[:16]
    name = f"merged_masks/{digest}.png"
    (stage / name).parent.mkdir(exist_ok=True)
    Image.fromarray(union).save(stage / name)
    return out / name
