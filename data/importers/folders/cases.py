"""Which imported images show one lesion, and what its case is called."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.importers.folders.blinding import without_labels
from thoraxnet.data.importers.folders.listing import Entry
from thoraxnet.data.importers.folders.pairing import MODE_WORD, mode_of
from thoraxnet.data.importers.folders.patients import Placed


@dataclass(frozen=True)
class Lesion:
    """What the rows of one case have in common."""

    patient: str
    label: str
    names: tuple[str, ...]
    """Those of its folders, its mask and its segment, where they tell it from the others."""
    scan: Entry | None
    """Unlike 2D images, two scans are never frames of one case."""


def lesion_of(file: Placed, patient: str, mask_name: str) -> Lesion:
    """Find the lesion: the folders below the patient's, or the `4R` in `p1_4R_gray`."""
    stem = without_labels(file.image.stem, [file.label])
    names, word = file.folders[1:], MODE_WORD.search(stem)
    if word and not file.folders and stem.startswith(patient):
        names = (stem[len(patient) : word.start()].strip("-_. "),)
    scan = file.image if file.image.kind == "3d" else None
    return Lesion(patient, file.label, tuple(filter(None, (*names, mask_name))), scan)


def case_names(lesions: Collection[Lesion]) -> dict[Lesion, str]:
    """Name each case by its patient and lesion. Namesakes get numbers that tell nothing."""
    labels = {lesion.label for lesion in lesions}
    scans = Counter(patient for patient, _ in {(one.patient, one.scan) for one in lesions})
    namesakes = defaultdict(list)
    for lesion in lesions:
        parts = [*lesion.names]
        if lesion.scan and scans[lesion.patient] > 1:
            parts.insert(0, lesion.scan.stem)
        parts = [without_labels(part, labels) for part in parts if part != lesion.patient]
        namesakes["/".join(filter(None, [lesion.patient, *parts]))].append(lesion)

    def shuffled(lesion: Lesion) -> bytes:
        scan = (lesion.scan.name.as_posix(), lesion.scan.series) if lesion.scan else None
        identity = (lesion.patient, lesion.label, lesion.names, scan)
        return hashlib.sha256(ascii(identity).encode()).digest()

    return {
        lesion: f"{name}#{number}" if len(found) > 1 else name
        for name, found in namesakes.items()
        for number, lesion in enumerate(sorted(found, key=shuffled), start=1)
    }


def require_modes(files: Sequence[Placed]) -> None:
    """Refuse images of which only some name their mode."""
    plain = [str(file.image.path) for file in files if not mode_of(file.image)]
    if 0 < len(plain) < len(files):
        raise InputError(
            f"other images name their mode, but not {listing(plain)}; put gray, doppler or "
            "elastography in the name of each file or of its folder"
        )
