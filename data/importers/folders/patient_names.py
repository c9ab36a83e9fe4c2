"""Read patients from file names, and notice where the names allow more than one reading.

A name is a row of words and numbers. The patient ends with the first of them that varies, as in
`P01_2`. That is doubted where the rest does not look like a frame's number or a view.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from thoraxnet.data.importers.folders.pairing import MODE_WORD

TOKEN = re.compile(r"\d+|[^\W\d_]+")
PERSON_WORDS = {"p", "pt", "pat", "patient", "sub", "subj", "subject"}
PATIENT_WORDS = {*PERSON_WORDS, "case", "id", "pid", "mrn"}
FRAME_WORDS = {"f", "frame", "im", "img", "image", "pic", "slice", "view", "clip", "scan", "us"}
LESION_WORDS = {"lesion", "node", "nodule", "ln", "station", "visit", "series"}
SITE_WORDS = {"site", "centre", "center", "hospital", "batch", "scanner"}
VIEW_WORDS = {
    *("long", "longitudinal", "trans", "transverse", "trv", "sag", "sagittal", "axial", "coronal"),
    *("rad", "radial", "arad", "antiradial", "left", "right", "lt", "rt", "upper", "lower", "copy"),
}
TAGS = PATIENT_WORDS | FRAME_WORDS | LESION_WORDS | SITE_WORDS
"""Words that say what the number after them counts."""
DATE = re.compile(r"(19|20)\d\d((0\d|1[0-2])[0-3]\d(\d{4}|\d{6})?)?")
FEW_GROUPS = 8
"""So few patients, each with more files than there are patients, may be sites or scanners."""
SHAPES_TRIED = 5


@dataclass(frozen=True)
class _Name:
    """A file's name, cut where the patient is taken to end."""

    patient: str
    head: list[str]
    """The patient's words and numbers, from the first that varies and the word before it."""
    tail: list[str]
    """What follows, up to a mode's word."""
    tokens: list[str]
    """All of it, from the first token that varies."""


def read_names(stems: Sequence[str], labels: Sequence[str]) -> tuple[list[str], bool]:
    """Return each file's patient by the plainest reading, and whether another is as plausible."""
    plain = [" ".join(MODE_WORD.split(stem)[::2]) for stem in stems]
    shared = _shared_tokens([TOKEN.findall(name.lower()) for name in plain], labels)
    names = [_cut(stem, shared) for stem in stems]
    patients = [name.patient for name in names]
    # Letter case does not tell two people apart.
    spelling = {patient.casefold(): patient for patient in reversed(patients)}
    patients = [spelling[patient.casefold()] for patient in patients]
    # Smith_deep and Smith_wide may be one person, or two as Smith_John and Smith_Mary are.
    worded = [name for name in names if "".join(name.tokens[:2]).isalpha()]
    shares_word = len({n.tokens[0] for n in worded}) < len({n.patient.casefold() for n in worded})
    is_doubtful = shares_word or any(map(_has_odd_parts, names)) or _counts_oddly(names)
    return patients, is_doubtful and _has_rival(names, patients)


def grouping(values: Iterable[Hashable]) -> tuple[int, ...]:
    """Number values by first appearance, so that readings that group files alike are equal."""
    numbers: dict[Hashable, int] = {}
    return tuple(numbers.setdefault(value, len(numbers)) for value in values)


def patient_patterns(stems: Sequence[str]) -> Iterator[str]:
    """Propose `--patient` expressions: each start of a name, and then each later part alone."""
    shapes = {_shape(stem): stem for stem in reversed(stems)}
    for stem in [*shapes.values()][-SHAPES_TRIED:]:
        fields = [*re.finditer(r"[^\W\d_]*\d+|[^\W\d_]+", stem)]
        spans = [(0, field.end()) for field in fields] + [field.span() for field in fields[1:]]
        for start, stop in spans:
            part = stem[start:stop]
            if tagged := re.fullmatch(r"([^\W\d_]+)\d+", part):
                yield rf"({tagged[1]}\d+)[^/]*$"
            last = TOKEN.findall(part.lower())[-1]
            if not MODE_WORD.search(part) and last not in VIEW_WORDS:
                yield f"/{_shape(stem[:start])}({_shape(part)})[^/]*$"
    yield r"([^/]+?)(?:\.[a-zA-Z]\w*)*$"


def _shape(text: str) -> str:
    """Write an expression for any text with words, numbers and separators where this has them."""

    def general(match: re.Match[str]) -> str:
        if match[0].isdigit():
            return r"\d+"
        if match[0].isalpha():
            return "[A-Za-z]+" if match[0].isascii() else r"[^\W\d_]+"
        return match[0] if match[0] in "-_ " else re.escape(match[0])

    return re.sub(rf"{TOKEN.pattern}|.", general, text)


def _shared_tokens(names: Sequence[list[str]], labels: Sequence[str]) -> int:
    """Count the opening tokens that name nobody: a word of a whole class, or a number of all."""
    for place in range(min(map(len, names))):
        of_class = defaultdict(set)
        for tokens, label in zip(names, labels, strict=True):
            of_class["" if tokens[place].isdigit() else label].add(tokens[place])
        is_patient = place > 0 and names[0][place - 1] in PATIENT_WORDS and "" in of_class
        is_last = any(len(tokens) == place + 1 for tokens in names)
        if is_patient or is_last or any(len(found) > 1 for found in of_class.values()):
            return place
    return 0


def _cut(stem: str, shared: int) -> _Name:
    modes = [mode.span() for mode in MODE_WORD.finditer(stem)]
    matches = [m for m in TOKEN.finditer(stem) if not any(a <= m.start() < b for a, b in modes)]
    if not matches:
        return _Name(stem, [], [], [])
    tokens, last = [match[0].lower() for match in matches], shared
    while not tokens[last].isdigit() and last + 1 < len(tokens):
        following = tokens[last + 1]
        if following.isdigit():
            is_joined = matches[last].end() == matches[last + 1].start()
            is_code = is_joined and (len(tokens[last]) == 1 or last + 2 < len(tokens))
            if tokens[last] not in TAGS and not is_code:
                break
        elif following in VIEW_WORDS | FRAME_WORDS | LESION_WORDS:
            break
        last += 1
    end = matches[last].end()
    patient = MODE_WORD.sub("", stem[:end]).strip("-_. ")
    if patient.count("(") > patient.count(")"):
        patient += ")"
    before_mode = min((start for start, _ in modes if start >= end), default=len(stem))
    # A number with letters joined to its end, such as the station 4R, is a lesion.
    tail = TOKEN.findall(re.sub(r"\d+[a-z]{1,2}(?![a-z\d])", " ", stem[end:before_mode].lower()))
    return _Name(patient, tokens[max(shared - 1, 0) : last + 1], tail, tokens[shared:])


def _tag(name: _Name) -> str:
    """Return the word before the patient's number, if there is one."""
    return name.head[-2] if len(name.head) > 1 and name.head[-1].isdigit() else ""


def _free_numbers(name: _Name) -> list[str]:
    """List the numbers after the patient that are no date, and have no word to explain them."""
    pairs = zip(["", *name.tail], name.tail, strict=False)
    explained = FRAME_WORDS | LESION_WORDS | VIEW_WORDS
    return [
        n for word, n in pairs if n.isdigit() and word not in explained and not DATE.fullmatch(n)
    ]


def _has_odd_parts(name: _Name) -> bool:
    """Tell whether something in one name may be the patient, or a part of it, as well."""
    if not name.head:
        return False
    pairs = zip(name.tokens[1:], name.tokens[2:], strict=False)
    if any(word in PATIENT_WORDS and number.isdigit() for word, number in pairs):
        return True
    numbers = _free_numbers(name)
    if _tag(name) in PATIENT_WORDS:
        return len(numbers) > 1 and len(numbers[0]) > 2
    known = VIEW_WORDS | FRAME_WORDS | LESION_WORDS
    has_words = any(len(word) > 1 and word.isalpha() and word not in known for word in name.tail)
    names_no_patient = _tag(name) in TAGS or name.head[-1] in VIEW_WORDS
    return (
        has_words
        or len(numbers) > 1
        or (names_no_patient and bool(numbers))
        or name.tokens[0] in VIEW_WORDS
    )


def _counts_oddly(names: Sequence[_Name]) -> bool:
    """Tell whether the numbers after the patients fail to look like each patient's frames."""
    if all(name.head and DATE.fullmatch(name.head[-1]) for name in names):
        is_numbering = (
            _tag(names[0]) in PATIENT_WORDS and len({n.patient for n in names}) > FEW_GROUPS
        )
        return not is_numbering and any(map(_free_numbers, names))
    counts = defaultdict(list)
    for name in names:
        if _tag(name) not in PATIENT_WORDS and (numbers := _free_numbers(name)):
            counts[name.patient].append(numbers[0])
    if len(counts) < 2:
        return False
    every = [number for numbers in counts.values() for number in numbers]
    if len(counts) <= FEW_GROUPS and len(every) / len(counts) > max(len(counts), 3):
        return True
    if not all(patient.rstrip(")")[-1].isdigit() for patient in counts):
        return len(set(every)) == len(every)  # one count runs through all the words
    starts = [min(map(int, numbers)) for numbers in counts.values()]
    return sum(start > 1 for start in starts) > len(starts) / 2 or max(map(len, every)) > 2


def _has_rival(names: Sequence[_Name], patients: Sequence[str]) -> bool:
    """Tell whether another start of the names, or a later part, groups the files otherwise."""
    plainest = grouping(patients)
    unviewed = [[t for t in name.tokens if t not in VIEW_WORDS] for name in names]
    for place in range(max(map(len, unviewed))):
        for part in (slice(place + 1), slice(place, place + 1)):
            rival = grouping(tuple(tokens[part]) for tokens in unviewed)
            if max(rival) > 0 and rival != plainest:
                return True
    return False
