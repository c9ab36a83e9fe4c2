"""The words in a cohort's `label` column, and which of them is the positive class."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from thoraxnet.data.errors import Problem, listing

STANDARD = {"benign": 0, "malignant": 1, "0": 0, "1": 1}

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

    Without `positive`, a cohort for a trained model may use the words that it was trained on.
    """
    words = {row: label_word(cell) for row, cell in cells.items() if cell}
    counts = Counter(words.values())
    if positive is not None:
        positive = label_word(positive)
        if counts and positive not in counts:
            message = f"--data.positive is {positive!r}, but the labels are {listing([*counts])}"
            return {}, ("", positive), [Problem(0, message)]
        negative = next((word for word, _ in counts.most_common() if word != positive), "")
        classes, meaning = (negative, positive), {negative: 0, positive: 1}
        allowed = f"a cohort has two classes, here {negative!r} and {positive!r}"
    elif trained_on is not None and [STANDARD.get(word) for word in trained_on] != [0, 1]:
        classes, meaning = trained_on, {trained_on[0]: 0, trained_on[1]: 1}
        allowed = f"use the model's {listing(trained_on)}, or name a class with --data.positive"
    else:
        classes = ("0", "1") if counts.keys() == {"0", "1"} else ("benign", "malignant")
        meaning = STANDARD
        allowed = "use benign/malignant or 0/1, or name the positive class with --data.positive"
    problems = [
        Problem(row, f"label {cells[row]!r} is not known; {allowed}. {_way_out(word)}")
        for row, word in words.items()
        if word not in meaning
    ]
    return {row: meaning[word] for row, word in words.items() if word in meaning}, classes, problems


def _way_out(word: str) -> str:
    return f"--data.filter {f'label!={word}'!r} leaves such rows out of a cohort"
