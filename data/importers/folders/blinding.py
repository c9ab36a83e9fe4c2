"""Keep a class folder's label out of the names of patients and cases."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Sequence


def without_labels(name: str, labels: Collection[str]) -> str:
    """Take the class names out of a name. A class such as `0` or `b` is too short to tell."""
    words = sorted((re.escape(label) for label in labels if len(label) > 2), key=len, reverse=True)
    pattern = rf"(?<![a-z])({'|'.join(words)})(?![a-z])[-_. ]*"
    if not words or not re.search(pattern, name, re.I):
        return name
    return re.sub(pattern, "", name, flags=re.I).strip("-_. ")


def openings(names: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """Give each class whose names all open alike the text before their first digit."""
    found = defaultdict(set)
    for name, label in zip(names, labels, strict=True):
        found[label].add(re.split(r"\d", name.lower())[0].strip("-_. ("))
    return {label: texts.pop() for label, texts in found.items() if len(texts) == 1}


def codes_for(patients: Sequence[str], labels: Sequence[str]) -> dict[str, str]:
    """Code each patient whose name tells the class, as `benign (1)` does, or `b1` beside `m1`."""
    classes, words = set(labels), openings(patients, labels)
    has_word_per_class = 1 < len(set(words.values())) == len(classes) < len(set(patients))

    def tells(patient: str) -> bool:
        is_path = "/" in patient and not classes.isdisjoint(patient.lower().split("/"))
        return has_word_per_class or is_path or without_labels(patient, classes) != patient

    return {
        patient: f"p{hashlib.sha256(patient.encode(errors='backslashreplace')).hexdigest()[:10]}"
        for patient in filter(tells, set(patients))
    }
