"""The words in a cohort's `label` column, and which of them is the positive class."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from functools import lru_cache

from thoraxnet.data.errors import Problem, listing

STANDARD = {"benign": 0, "malignant": 1, "0": 0, "1": 1}
LABEL_NAME = "label_name"
"""The column of a run's tables that keeps each case's diagnosis, where several are negative."""
OR = " or "
"""It joins the diagnoses of a negative class that has several, into the name of that class."""
NO_DIAGNOSIS = {"na", "n/a", "nan", "null", "-", "?", "unknown", "not available", "missing"}
NO_DIAGNOSIS |= {"pending", "indeterminate", "inconclusive", "non-diagnostic", "nondiagnostic"}
NEGATION = re.compile(r"^(non[-_ ]?|(no|not|without)[-_ ])|[-_ ]free$")

Classes = tuple[str, str]
"""The names of the negative class and of the positive one."""


@lru_cache(1024)
def label_word(cell: str) -> str:
    """Spell a label one way: `Malignant` is `malignant`, and a spreadsheet's `1.0` is `1`."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell.strip().lower())


def read_labels(
    cells: Mapping[int, str], positive: str | None, trained_on: Classes | None = None
) -> tuple[dict[int, int], Classes, list[Problem]]:
    """Turn each row's label into 0 or 1. Rows with an empty or a bad label are left out.

    With `positive`, every other diagnosis is negative. Without it, a cohort for a trained model
    may use the words that the model was trained on.
    """
    words = {row: label_word(cell) for row, cell in cells.items() if cell}
    found = [*dict.fromkeys(words.values())]
    if positive is not None:
        positive = label_word(positive)
        if found and positive not in found:
            message = f"--data.positive is {positive!r}, but the labels are {listing(found)}"
            return {}, ("", positive), [Problem(0, message)]
        others = [word for word in found if word != positive]
        faults = {
            word: why for word in others if len(others) > 1 and (why := _doubt(word, positive))
        }
        meaning = {word: int(word == positive) for word in found if word not in faults}
        classes = (OR.join(sorted(meaning.keys() - {positive})), positive)
    elif trained_on is not None and [STANDARD.get(word) for word in trained_on] != [0, 1]:
        negative, positive = trained_on
        others = sorted(word for word in found if OR + word + OR in OR + negative + OR)
        meaning = dict.fromkeys(others, 0) | {positive: 1}
        classes = (OR.join(others) or negative, positive)
        known = listing([*negative.split(OR), positive])
        advice = f"is not known; use the model's {known}, or name a class with --data.positive"
        faults = dict.fromkeys(set(found) - meaning.keys(), advice)
    else:
        classes = ("0", "1") if set(found) == {"0", "1"} else ("benign", "malignant")
        meaning = STANDARD
        advice = "use benign/malignant or 0/1, or name the positive class with --data.positive"
        faults = dict.fromkeys(set(found) - meaning.keys(), f"is not known; {advice}")
    problems = [
        Problem(row, f"label {cells[row]!r} {faults[word]}. {_way_out(word)}")
        for row, word in words.items()
        if word in faults
    ]
    return {row: meaning[word] for row, word in words.items() if word in meaning}, classes, problems


def has_several_diagnoses(classes: Classes) -> bool:
    """Tell whether the negative class is made of several diagnoses."""
    return OR in classes[0]


def _doubt(word: str, positive: str) -> str:
    """Say why a label must not be taken for one more negative diagnosis, if there is a reason."""
    if word in NO_DIAGNOSIS:
        return "is not a diagnosis, and would count as negative"
    if STANDARD.get(word, word) == STANDARD.get(positive, positive) or _resembles(word, positive):
        return (
            f"looks like another spelling or a kind of {positive!r}, but would count as negative; "
            "spell them alike, or give it a name that is clearly different"
        )
    return ""


def _resembles(word: str, positive: str) -> bool:
    """Tell `metastatic` and `micrometastasis` from `no metastasis`, given `metastasis`."""
    is_negation = NEGATION.sub("", word) == NEGATION.sub("", positive)
    # One letter matters in a grade or an abbreviation: `stage ii`, `nsclc`.
    if is_negation or len(positive.rpartition(" ")[2]) <= 5:
        return False
    return positive in word or SequenceMatcher(None, word, positive).ratio() >= 0.8


def _way_out(word: str) -> str:
    return f"--data.filter {f'label!={word}'!r} leaves such rows out of a cohort"
