"""The lesions in an export, and the label of each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thoraxnet.data.cohort.labels import label_word
from thoraxnet.data.errors import InputError, counted, listing
from thoraxnet.data.images.boxes import overlap_of
from thoraxnet.data.importers.annotations.shapes import Annotated, Shape
from thoraxnet.data.importers.folders.listing import Entry

DIAGNOSES = ("benign", "malignant")
LABEL_FIELD = re.compile(r"label|class|diagnosis|pathology|histology")
SAME_LESION = 0.5
"""A box that overlaps an outline's box by more than this, over their union, marks that lesion."""


@dataclass(frozen=True)
class Marked:
    """One lesion in one image, which becomes a row."""

    image: Entry
    shape: Shape
    category: str
    attributes: dict[str, str]


def list_lesions(annotated: Sequence[Annotated]) -> tuple[list[Marked], list[str]]:
    """List the lesions by image and from the left, each once, and say what is left out."""
    by_image: dict[Entry, dict[tuple[Shape, str], Marked]] = defaultdict(dict)
    for found in annotated:
        of_image = {}
        for drawn in found.objects:
            given = (found.attributes | drawn.attributes).items()
            attributes = {name.strip().lower(): value.strip() for name, value in given}
            if drawn.shape:
                marked = Marked(found.image, drawn.shape, label_word(drawn.category), attributes)
                of_image[marked.shape, marked.category] = marked
        earlier = by_image[found.image]
        if earlier and of_image and earlier.keys() != of_image.keys():
            raise InputError(
                f"the export annotates {found.image.path} twice, in different ways; keep one"
            )
        earlier |= of_image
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


def _boxes_outline(box: Marked, outline: Marked) -> bool:
    is_pair = not box.shape.png and bool(outline.shape.png) and box.category == outline.category
    return is_pair and overlap_of(box.shape.box, outline.shape.box) > SAME_LESION


def in_classes(lesions: list[Marked], classes: Sequence[str], source: Path) -> list[Marked]:
    """Keep the lesions whose category or diagnosis is among `classes`, if any are given."""
    chosen = {*map(label_word, classes)}
    names = [{lesion.category, _diagnosis(lesion, chosen)} - {""} for lesion in lesions]
    if absent := sorted(chosen.difference(*names)):
        known = listing(sorted(set().union(*names)))
        raise InputError(f"--classes names {listing(absent)}, but {source} has {known}")
    return [
        lesion for lesion, has in zip(lesions, names, strict=True) if has & chosen or not chosen
    ]


def _diagnosis(lesion: Marked, known: set[str]) -> str:
    """Find a label beside a lesion's category: in an attribute, a tag or its image's folder."""
    attributes = lesion.attributes
    named = [value for name, value in attributes.items() if LABEL_FIELD.fullmatch(name) and value]
    words = [*"|".join(attributes.values()).split("|"), *lesion.image.folders]
    found = [*map(label_word, named)] or [word for word in map(label_word, words) if word in known]
    return found[0] if len(set(found)) == 1 else ""


def labels_of(lesions: Sequence[Marked], known: set[str]) -> list[str]:
    """Take the categories as labels, unless they only say what was marked, as `lesion` does."""
    categories = [lesion.category for lesion in lesions]
    diagnoses = [_diagnosis(lesion, known) for lesion in lesions]
    if {*categories} & {*DIAGNOSES} or (len({*categories}) > 1 and not all(diagnoses)):
        return categories
    tags = [label_word(lesion.attributes.get("tag", "")) for lesion in lesions]
    return diagnoses if any(diagnoses) or len({*tags} - {""}) < 2 else tags
