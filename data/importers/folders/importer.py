"""A cohort table from class folders: `[split/]class/[patient/][lesion/][mode/]image`."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from thoraxnet.data.cohort.cases import (
    MODE_SPELLINGS,
    SEGMENT,
    SERIES,
    SPLITS,
    Case,
    Cohort,
    Row,
    split_name,
)
from thoraxnet.data.cohort.segment_cases import case_per_segment
from thoraxnet.data.errors import InputError, counted, listing
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.importers.folders.cases import Lesion, case_names, lesion_of, require_modes
from thoraxnet.data.importers.folders.listing import MERGED_MASKS, Entry
from thoraxnet.data.importers.folders.pairing import (
    Paired,
    lesions_of,
    mode_of,
    named_folders,
    pair_files,
)
from thoraxnet.data.importers.folders.patients import Placed, find_patients
from thoraxnet.data.importers.imported import TABLE, Imported, relative_path
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.storage.outputs import staged
from thoraxnet.data.tables.table import write_table


@dataclass(frozen=True)
class _Showing:
    """One image of one lesion, which becomes a row."""

    file: Placed
    lesion: Lesion
    masks: tuple[Path, ...]
    segment: str = ""


def import_folder(
    source: Path, out: Path, classes: Sequence[str] = (), patient_pattern: str | None = None
) -> Imported:
    """Write `out/cohort.csv`, which points at the files where they lie."""
    if not source.is_dir():
        raise InputError(f"{source} is not a folder")
    paired = pair_files(source)
    files = _in_classes(paired, source, classes)
    require_modes(files)
    patients, notes = find_patients(files, patient_pattern)
    showings = _by_segment(
        [
            _Showing(file, lesion_of(file, patient, name), masks)
            for file, patient in zip(files, patients, strict=True)
            for name, masks in lesions_of(file.image, paired.masks[file.image]).items()
        ]
    )
    cases = case_names({showing.lesion for showing in showings})
    with staged(out, "prepare folder", [TABLE]) as stage:
        rows = [_cells(showing, cases[showing.lesion], stage, out) for showing in showings]
        write_table(stage / TABLE, [c for c in rows[0] if any(row[c] for row in rows)], rows)
    counts = f"{counted(len(cases), 'case')} of {counted(len(set(patients)), 'patient')}"
    notes.append(f"Found {counted(len(files), 'image')}: {counts}. Each case gets one prediction.")
    return Imported(out / TABLE, notes + _cautions(paired, showings, out))


def _in_classes(paired: Paired, source: Path, classes: Sequence[str]) -> list[Placed]:
    """Keep the images in the chosen class folders. Outlined images need none if none has any."""
    files = [*map(_placed, paired.masks)]
    labels = {file.label for file in files} - {""}
    if absent := [name for name in classes if name.lower() not in labels]:
        raise InputError(f"{source} has no images in a class folder named {listing(absent)}")
    if labels:
        chosen = {name.lower() for name in classes} or labels
        return [file for file in files if file.label in chosen]
    if not any(paired.masks.values()):
        raise InputError(
            f"{source} has no images in class folders; expected a layout such as "
            "benign/patient1/a.png and malignant/patient2/b.png"
        )
    return files


def _placed(image: Entry) -> Placed:
    split, rest = "", []
    for name in named_folders(image):
        if split_name(name) in SPLITS:
            split = split_name(name)
        elif name.lower() not in MODE_SPELLINGS:
            rest.append(name)
    return Placed(image, split, rest[0].lower() if rest else "", tuple(rest[1:]))


def _by_segment(showings: Sequence[_Showing]) -> list[_Showing]:
    """Make a lesion of each segment or point, where a mask has several."""
    rows = defaultdict(list)
    for number, showing in enumerate(showings):
        mask = showing.masks[0] if len(showing.masks) == 1 else None
        rows[showing.lesion].append(
            Row(number, "", "", "", showing.file.image.path, mask, None, "", {})
        )
    cases = [Case(str(n), "", None, "", tuple(found)) for n, found in enumerate(rows.values())]
    divided = []
    for case in case_per_segment(Cohort(Path(), cases, ("", ""), [])).cases:
        segment = max(row.segment for row in case.rows)
        for row in case.rows:
            showing = showings[row.number]
            if segment:
                lesion = replace(showing.lesion, names=(*showing.lesion.names, segment))
                showing = replace(showing, lesion=lesion, segment=row.segment)
            divided.append(showing)
    return sorted(divided, key=lambda showing: (showing.file.image.name, showing.lesion.names))


def _cells(showing: _Showing, case: str, stage: Path, out: Path) -> dict[str, str]:
    image, masks = showing.file.image, showing.masks
    mask = relative_path(masks[0], out) if masks else ""
    return {
        "patient": showing.lesion.patient,
        "case": case,
        "mode": mode_of(image),
        "image": relative_path(image.path, out),
        SERIES: image.series_cell,
        "mask": _merged(masks, image.path, stage) if len(masks) > 1 else mask,
        SEGMENT: showing.segment,
        "label": showing.file.label,
        "split": showing.file.split,
    }


def _merged(masks: Sequence[Path], image: Path, stage: Path) -> str:
    """Write the union of masks under a name of its content, which no other mask can take."""
    shape = read_frames(image, limit=1)[0].shape
    union = np.any([read_mask(mask, shape, image) for mask in masks], axis=0)
    digest = hashlib.sha256(repr(union.shape).encode() + union.tobytes()).hexdigest()[:16]
    (stage / MERGED_MASKS).mkdir(exist_ok=True)
    Image.fromarray(union).save(stage / MERGED_MASKS / f"{digest}.png")
    return f"{MERGED_MASKS}/{digest}.png"


def _cautions(paired: Paired, showings: Sequence[_Showing], out: Path) -> list[str]:
    """Say what the user should look at, and what was left out."""
    files = Counter(showing.file for showing in showings)
    notes, labels = [], sorted({file.label for file in files})
    if divided := [file.path for file, rows in files.items() if rows > 1]:
        notes.append(
            f"Each segment, point or mask of {listing(divided)} is a case, with its folder's "
            "label. Correct the labels that differ, and delete the rows that are not lesions."
        )
    if len({file.image.kind for file in files}) > 1:
        notes.append("There are both scans and 2D images. A model reads one kind.")
    if labels == [""]:
        notes.append("There are no class folders, so the table has no labels.")
    if len(labels) > 2:
        notes.append(
            f"There are {len(labels)} classes, {listing(labels)}. Choose two with --classes, or "
            "train one against all the others with --data.positive."
        )
    orphans = [mask for mask in paired.orphans if _placed(mask).label in ("", *labels)]
    if orphans:
        notes.append(f"No image matches the masks {listing([str(m.path) for m in orphans])}.")
    taken = {file.image for file in files}
    left_out = [image.path for image in paired.masks if image not in taken] + paired.others
    if names := [str(path) for path in left_out if path.absolute() != out.absolute() / TABLE]:
        notes.append(f"Left out, as not images in a chosen class folder: {listing(names)}.")
    return notes
