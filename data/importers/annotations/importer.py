"""A cohort table from an annotation tool's export. Each box or outline becomes a row."""

import hashlib
import importlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thoraxnet.data.cohort.cases import MODE_SPELLINGS, OWN_COLUMNS, SPLITS, split_name
from thoraxnet.data.cohort.labels import label_word
from thoraxnet.data.errors import InputError, counted, listing, require
from thoraxnet.data.images.boxes import BOX, overlap_of
from thoraxnet.data.importers.annotations import FORMATS
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.shapes import Annotated, Shape
from thoraxnet.data.importers.folders.cases import case_names, lesion_of, require_modes
from thoraxnet.data.importers.folders.importer import TABLE, Imported, relative_path
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.pairing import mode_of, named_folders
from thoraxnet.data.importers.folders.patients import PERSON, Placed, find_patients
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.storage.outputs import staged
from thoraxnet.data.tables.table import write_table

DIAGNOSES = ("benign", "malignant")
LABEL_FIELD = re.compile(r"label|class|diagnosis|pathology|histology")
PATIENT_FIELD = re.compile(r"patient[-_ ]?(id)?")
NOT_KEPT = {*OWN_COLUMNS, *BOX, "tag", "occluded", "rotation", "track_id", "keyframe"}
TOOLS_FOLDER = re.compile(r"(obj_)?(?P<name>.*?)(_data|20\d\d)?")
"""As in CVAT's `obj_train_data` and COCO's `train2017`."""
SAME_LESION = 0.5
"""A box that overlaps an outline's box by more than this, over their union, marks that lesion."""


@dataclass(frozen=True)
class _Marked:
    """One lesion in one image, which becomes a row."""

    image: Entry
    shape: Shape
    category: str
    attributes: dict[str, str]


def import_annotations(
    tool: str,
    source: Path,
    out: Path,
    images: Path | None = None,
    classes: Sequence[str] = (),
    patient_pattern: str | None = None,
) -> Imported:
    """Write `out/cohort.csv`, which points at the images where they lie, and any masks beside it.

    `tool` is one of `FORMATS`. `images` is the images' folder, if they are not in the export.
    """
    require(tool in FORMATS, "the format", tool, f"one of {listing([*FORMATS])}")
    reader = importlib.import_module(f"{__package__}.{tool}")
    annotated = [*with_progress(reader.read_export(ExportFolder(source, images)), "Reading")]
    lesions, notes = _lesions(annotated)
    if not lesions:
        raise InputError(f"{source} holds no box or outline in the format of {FORMATS[tool]}")
    lesions = _in_classes(lesions, classes, source)
    labels = _labels(lesions, {*DIAGNOSES, *map(label_word, classes)})
    files = _placed(lesions, labels)
    require_modes([*files.values()])
    patients, how = _patients(lesions, files, patient_pattern)

    in_image, seen, identities = Counter(lesion.image for lesion in lesions), Counter[Entry](), []
    for lesion, label in zip(lesions, labels, strict=True):
        image, file, patient = lesion.image, files[lesion.image], patients[lesion.image]
        seen[image] += 1
        frame = image.stem.removeprefix(patient).strip("-_. ")
        name = f"{frame} lesion {seen[image]}".strip() if in_image[image] > 1 else ""
        identities.append(lesion_of(Placed(image, file.split, label, file.folders), patient, name))
    cases, splits = case_names(set(identities)), _splits(files, patients, notes)

    with staged(out, f"prepare {tool}", [TABLE]) as stage:
        rows = [
            {
                "patient": identity.patient,
                "case": cases[identity],
                "mode": mode_of(lesion.image),
                "image": relative_path(lesion.image.path, out),
                "mask": _saved(lesion.shape, stage),
                **dict(zip(BOX, map(str, lesion.shape.box), strict=True)),
                "label": identity.label,
                "split": splits.get(lesion.image, ""),
                **{k: v for k, v in lesion.attributes.items() if _is_kept(k, v, identity.label)},
            }
            for lesion, identity in zip(lesions, identities, strict=True)
        ]
        columns = dict.fromkeys(name for row in rows for name in row)
        write_table(stage / TABLE, [c for c in columns if any(row.get(c) for row in rows)], rows)
    counts = f"{counted(len(cases), 'case')} of {counted(len({*patients.values()}), 'patient')}"
    found = f"Found {counted(len(lesions), 'lesion')} in {counted(len(files), 'image')}: {counts}."
    return Imported(out / TABLE, [*how, found, *notes, *_cautions(lesions, labels, len(cases))])


def _lesions(annotated: Sequence[Annotated]) -> tuple[list[_Marked], list[str]]:
    """List the lesions by image and from the left, each once, and say what is left out."""
    by_image: dict[Entry, dict[tuple[Shape, str], _Marked]] = defaultdict(dict)
    for found in annotated:
        of_image = by_image[found.image]
        for drawn in found.objects:
            given = (found.attributes | drawn.attributes).items()
            attributes = {name.strip().lower(): value.strip() for name, value in given}
            if drawn.shape:
                marked = _Marked(found.image, drawn.shape, label_word(drawn.category), attributes)
                of_image[marked.shape, marked.category] = marked
    lesions = [
        lesion
        for image in sorted(by_image, key=lambda image: (image.name, image.path))
        for lesion in sorted(by_image[image].values(), key=lambda lesion: lesion.shape.box)
        if not any(_boxes_outline(lesion, other) for other in by_image[image].values())
    ]
    notes = []
    if bare := [image.name.as_posix() for image, found in by_image.items() if not found]:
        notes.append(f"Left out, with no box or outline: {listing(sorted(bare))}.")
    if flat := sum(drawn.shape is None for found in annotated for drawn in found.objects):
        notes.append(f"Left out: {counted(flat, 'mark')} with no area, such as a point or a line.")
    return lesions, notes


def _boxes_outline(box: _Marked, outline: _Marked) -> bool:
    is_pair = not box.shape.png and bool(outline.shape.png) and box.category == outline.category
    return is_pair and overlap_of(box.shape.box, outline.shape.box) > SAME_LESION


def _in_classes(lesions: list[_Marked], classes: Sequence[str], source: Path) -> list[_Marked]:
    chosen = {*map(label_word, classes)}
    names = [{lesion.category, _diagnosis(lesion, chosen)} - {""} for lesion in lesions]
    if absent := sorted(chosen.difference(*names)):
        known = listing(sorted(set().union(*names)))
        raise InputError(f"--classes names {listing(absent)}, but {source} has {known}")
    return [lesion for lesion, has in zip(lesions, names, strict=True) if has & chosen or not chosen]


def _diagnosis(lesion: _Marked, known: set[str]) -> str:
    """Find a label beside a lesion's category: in an attribute, a tag or its image's folder."""
    attributes = lesion.attributes
    named = [value for name, value in attributes.items() if LABEL_FIELD.fullmatch(name) and value]
    words = [*"|".join(attributes.values()).split("|"), *lesion.image.folders]
    found = [*map(label_word, named)] or [word for word in map(label_word, words) if word in known]
    return found[0] if len(set(found)) == 1 else ""


def _labels(lesions: Sequence[_Marked], known: set[str]) -> list[str]:
    """Take the categories as labels, unless they only say what was marked, as `lesion` does."""
    categories = [lesion.category for lesion in lesions]
    diagnoses = [_diagnosis(lesion, known) for lesion in lesions]
    if {*categories} & {*DIAGNOSES} or (len({*categories}) > 1 and not all(diagnoses)):
        return categories
    tags = [label_word(lesion.attributes.get("tag", "")) for lesion in lesions]
    return diagnoses if any(diagnoses) or len({*tags} - {""}) < 2 else tags


def _placed(lesions: Sequence[_Marked], labels: Sequence[str]) -> dict[Entry, Placed]:
    """Read each image's path as `prepare folder` does, without the folders that a tool made."""
    of_image = {lesion.image: label for lesion, label in zip(lesions, labels, strict=True)}
    skipped = {*MODE_SPELLINGS, *labels, *DIAGNOSES, "jpegimages", "default"}
    splits, folders = {}, {}
    for image in of_image:
        words = {name: _tools_word(name) for name in named_folders(image)}
        splits[image] = next((word for word in words.values() if word in SPLITS), "")
        folders[image] = [n for n, w in words.items() if w not in SPLITS and n.lower() not in skipped]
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


def _patients(
    lesions: Sequence[_Marked], files: dict[Entry, Placed], pattern: str | None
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


def _splits(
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


def _saved(shape: Shape, stage: Path) -> str:
    """Write an outline's mask under a name of its content, which tells no label."""
    if not shape.png:
        return ""
    name = f"masks/{hashlib.sha256(shape.png).hexdigest()[:16]}.png"
    (stage / name).parent.mkdir(exist_ok=True)
    (stage / name).write_bytes(shape.png)
    return name


def _is_kept(name: str, value: str, label: str) -> bool:
    """Tell whether an attribute becomes a column. Those of the label and the patient have one."""
    is_label = label_word(value) == label or LABEL_FIELD.fullmatch(name)
    return bool(name) and name not in NOT_KEPT and not (is_label or PATIENT_FIELD.fullmatch(name))


def _cautions(lesions: Sequence[_Marked], labels: Sequence[str], cases: int) -> list[str]:
    notes, classes = [], sorted({*labels} - {""})
    if cases < len(lesions):
        notes.append(
            "A patient's images with one lesion each, and the same label, are one case. If they "
            "show different lesions, give them different names in the `case` column."
        )
    if 0 < (boxed := sum(not lesion.shape.png for lesion in lesions)) < len(lesions):
        notes.append(f"With only a box for {counted(boxed, 'lesion')}, a model learns from boxes.")
    if not classes:
        notes.append("The export holds no diagnosis. To train a classifier, add a `label` column.")
    elif not {*classes} <= {*DIAGNOSES}:
        notes.append(
            f"The labels are {listing(classes)}. Name the positive one with --data.positive, and "
            "leave out any that is no lesion with --classes."
        )
    return notes
