"""Cells of text to scores: numbers, or grades in an order that the user gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thoraxnet.data.cohort.labels import label_word
from thoraxnet.data.errors import InputError, listing, require
from thoraxnet.data.tables.table import as_number

NUMBER = re.compile(r"[-+\u2212]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
CONFIDENCE_SCALE = {1, 2, 4, 5}
"""EBUSNet's readers: benign, tends to benign, tends to malignant, malignant."""


class BadScore(InputError):
    def __init__(self, place: int, message: str) -> None:
        super().__init__(message)
        self.place = place


@dataclass(frozen=True)
class Scale:
    """How to read scores that are no model's probabilities."""

    grades: Sequence[str] = ()
    """From the least to the most suspicious."""
    cut: str | None = None
    """The least score or grade that is called positive, where a table has no threshold."""

    def __post_init__(self) -> None:
        grades = [label_word(grade) for grade in self.grades]
        require(len(set(grades)) == len(grades), "--grades", self.grades, "each named once")
        known = self.cut is None or label_word(self.cut) in grades or NUMBER.fullmatch(self.cut)
        require(bool(known), "the threshold", self.cut, "a number, or one of --grades")


def numbers(cells: Sequence[str] | np.ndarray) -> np.ndarray:
    """Read cells from `read_table`, with a decimal point or comma. Anything else gives NaN."""
    return np.array([as_number(cell) if NUMBER.fullmatch(cell) else np.nan for cell in cells])


def read_scores(cells: np.ndarray, scale: Scale) -> tuple[np.ndarray, bool, float]:
    """Return the scores, whether they are probabilities, and the threshold that goes with them."""
    ranks = {label_word(grade): float(rank) for rank, grade in enumerate(scale.grades, start=1)}
    if ranks and {label_word(cell) for cell in set(cells)} != {"0", "1"}:  # those are calls
        rank_of = {cell: ranks.get(label_word(cell), np.nan) for cell in set(cells)}
        graded = np.array([rank_of[cell] for cell in cells])
        if not np.isnan(graded).any():
            if scale.cut is not None and label_word(scale.cut) not in ranks:
                raise InputError(f"the threshold {scale.cut!r} is not in {listing(scale.grades)}")
            return graded, False, ranks.get(label_word(scale.cut or ""), np.nan)

    scores = numbers(cells)
    if not np.isfinite(scores).all():
        place = int(np.argmax(np.isnan(graded) if ranks else ~np.isfinite(scores)))
        allowed = (
            f"one of {listing(scale.grades)}" if ranks else "a number; order grades with --grades"
        )
        raise BadScore(place, f"{cells[place]!r} is not {allowed}")
    in_unit = bool(scores.min() >= 0 and scores.max() <= 1)
    cut = numbers([scale.cut or ""])[0]
    if np.isnan(cut) or (in_unit and not 0 <= cut <= 1):  # it is meant for another table
        on_confidence_scale = set(scores) <= CONFIDENCE_SCALE and scores.min() < 3 < scores.max()
        cut = 0.5 if in_unit else 3 if on_confidence_scale else np.nan
    return scores, in_unit and not np.isin(scores, (0, 1)).all(), cut
