"""A cohort table from an annotation tool's export. Each box or outline becomes a row."""

import hashlib
import importlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from thoraxnet.data.cohort.cases import OWN_COLUMNS
from thoraxnet.data.cohort.labels import label_word
from thoraxnet.data.errors import InputError, counted, listing, require
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.importers.annotations import FORMATS
from thoraxnet.data.importers.annotations.export_folder import ExportFolder
from thoraxnet.data.importers.annotations.lesions import (
    DIAGNOSES,
    LABEL_FIELD,
    Marked,
    in_classes,
    labels_of,
    list_lesions,
)
from thoraxnet.data.importers.annotations.patients import (
    PATIENT_FIELD,
    patients_of,
    place_images,
    splits_of,
)
from thoraxnet.data.importers.annotations.shapes import Shape
from thoraxnet.data.importers.folders.cases import case_names, lesion_of, require_modes
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.pairing import mode_of
from thoraxnet.data.importers.folders.patients import Placed
from thoraxnet.data.importers.imported import TABLE, Imported, relative_path
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.storage.outputs import staged
from thoraxnet.data.tables.table import write_table

NOT_KEPT = {*OWN_COLUMNS, *BOX, "tag", "occluded", "rotation", "track_id", "keyframe"}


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
    lesions, notes = list_lesions(annotated)
    if not lesions:
        raise InputError(f"{source} holds no box or outline in the format of {FORMATS[tool]}")
    lesions = in_classes(lesions, classes, source)
    labels = labels_of(lesions, {*DIAGNOSES, *map(label_word, classes)})
    files = place_images(lesions, labels)
    require_modes([*files.values()])
    patients, how = patients_of(lesions, files, patient_pattern)

    in_image, seen, identities = Counter(lesion.image for lesion in lesions), Counter[Entry](), []
    for lesion, label in zip(lesions, labels, strict=True):
        image, file, patient = lesion.image, files[lesion.image], patients[lesion.image]
        seen[image] += 1
        frame = image.stem.removeprefix(patient).strip("-_. ")
        name = f"{frame} lesion {seen[image]}".strip() if in_image[image] > 1 else ""
        identities.append(lesion_of(Placed(image, file.split, label, file.folders), patient, name))
    cases, splits = case_names(set(identities)), splits_of(files, patients, notes)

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


def _cautions(lesions: Sequence[Marked], labels: Sequence[str], cases: int) -> list[str]:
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
            "leave out any that is not a lesion with --classes."
        )
    return notes
