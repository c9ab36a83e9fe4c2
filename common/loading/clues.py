"""Tabulate what is known of each case apart from its lesion, for the audit of shortcuts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.predictions import numbered, texts
from thoraxnet.data.cohort.cases import UNNAMED_MODE, Case, Row
from thoraxnet.data.cohort.traits import SCANNER_TAGS, Traits
from thoraxnet.data.radiomics.names import FEATURE
from thoraxnet.data.tables.table import as_number

MASKS, PADDING, MODES = "missing or blank masks", "padding", "missing modes"
SIZE, FORMAT, SPACING = "frame size", "file format or compression", "pixel spacing"
SCANNER, MARKS, COLOUR = "the scanner", "burnt-in marks, such as callipers or text", "colour"
CAUSE_OF = {
    **dict.fromkeys(("height", "width", "aspect"), SIZE),
    **dict.fromkeys(("format", "jpeg_step", "jpeg_grid"), FORMAT),
    **dict.fromkeys(("pixel_mm", "slice_mm"), SPACING),
    **dict.fromkeys(SCANNER_TAGS, SCANNER),
    **dict.fromkeys(("marks", "rim_marks", "dots", "dark_marks", "lines", "text"), MARKS),
    "coloured_marks": MARKS,
    **dict.fromkeys(("colour", "tint"), COLOUR),
    "border": "blank borders",
}
COLOUR_MODES, COLOUR_TRAITS = ("doppler", "elastography"), ("colour", "tint", "coloured_marks")
"""In these modes, colour is the lesion's own sign."""
COHORT_COLUMNS = ("pixel_mm", "scanner", "manufacturer")
"""A cohort's columns that stand in for a file's tags."""
IDENTIFIER = re.compile(r"unnamed.*|(.*[ _.])?(id|index|idx|row|nr|mrn)|(row|case|patient).?n.*")
DIAGNOSIS = re.compile(r"(?<![a-z])(diagnos|icd|label|patholog|histolog|outcome|malignan|benign)")
RESTATING = "the column {!r}, which restates the label"
RESTATES = 0.95
"""How well a column must agree with the label to be taken for it, and not for a strong feature."""


@dataclass(frozen=True)
class Clue:
    """One number for each case, or NaN. Categories are numbered."""

    cause: str
    values: np.ndarray


def file_clues(
    cases: Sequence[Case], traits: Mapping[int, Traits], modes: Sequence[str]
) -> Iterator[Clue]:
    """Yield which modes each case has, and each trait's mean over the case's files in a mode."""
    by_mode: dict[str, tuple[list[int], list[Row]]] = defaultdict(lambda: ([], []))
    for place, case in enumerate(cases):
        for row in case.rows:
            places, rows = by_mode[row.mode]
            places.append(place)
            rows.append(row)
    for mode in sorted(by_mode.keys() & set(modes)):
        owners, rows = np.array(by_mode[mode][0]), by_mode[mode][1]
        cause = MODES if mode == UNNAMED_MODE else f"which cases have a {mode} image"
        yield Clue(cause, (np.bincount(owners, minlength=len(cases)) > 0).astype(float))
        for name, values in _trait_columns(rows, traits):
            if not (mode in COLOUR_MODES and name in COLOUR_TRAITS):
                yield Clue(CAUSE_OF[name], case_means(owners, values, len(cases)))


def _trait_columns(
    rows: Sequence[Row], traits: Mapping[int, Traits]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each trait that varies, with its value in each row."""
    distinct: dict[tuple[tuple[str, float | str], ...], int] = {}
    keys = (tuple(traits.get(row.number, {}).items()) for row in rows)
    place = np.array([distinct.setdefault(key, len(distinct)) for key in keys])
    files = [dict(key) for key in distinct]
    for name in CAUSE_OF:
        cells = [file.get(name, np.nan) for file in files]
        if len(set(cells)) > 1:
            yield name, _as_numbers(cells)[place]
    for name in COHORT_COLUMNS:
        if name in rows[0].cells:
            written = [row.cells[name] for row in rows]
            yield name, _as_numbers([*map(as_number, written)] if name == "pixel_mm" else written)


def _as_numbers(cells: Sequence[float | str]) -> np.ndarray:
    if any(isinstance(cell, str) for cell in cells):
        return numbered(texts(cells))[1].astype(float)
    return np.array(cells, float)


def case_means(owners: np.ndarray, values: np.ndarray, cases: int) -> np.ndarray:
    """Average the values that belong to each case, or give NaN. An owner of -1 is no case."""
    known = ~np.isnan(values) & (owners >= 0)
    counts = np.bincount(owners[known], minlength=cases)
    means = np.bincount(owners[known], values[known], cases) / np.where(counts, counts, np.nan)
    return means.round(6)  # or the rounding error would say how many values there were


def mask_share(
    cases: Sequence[Case], traits: Mapping[int, Traits], modes: Sequence[str]
) -> np.ndarray:
    """Return the share of each case's images that have a box, or a mask that is not blank."""
    owners, masked = [], []
    for place, case in enumerate(cases):
        for row in case.rows:
            if row.mode in modes:
                owners.append(place)
                outlined = row.mask and not traits.get(row.number, {}).get("blank_mask")
                masked.append(bool(outlined or row.box))
    return case_means(np.array(owners, int), np.array(masked, float), len(cases))


def column_clues(cases: Sequence[Case], features: Mapping[str, np.ndarray]) -> Iterator[Clue]:
    """Yield a feature table's gaps, and its columns that count the rows or name a diagnosis."""
    patients = numbered(texts(case.patient for case in cases))[1]
    in_table = np.argsort([case.rows[0].number for case in cases])
    gap_patterns = set()
    for name, values in features.items():
        gaps = np.isnan(values)
        if gaps.any() and gaps.tobytes() not in gap_patterns:
            gap_patterns.add(gaps.tobytes())
            yield Clue(f"the gaps in the column {name!r}", gaps.astype(float))
        if FEATURE.fullmatch(name):
            continue
        if DIAGNOSIS.search(name.lower()):
            yield Clue(RESTATING.format(name), values)
        elif _counts_rows(name, values[in_table], patients[in_table]):
            yield Clue(f"the column {name!r}, which numbers the rows", values)


def _counts_rows(name: str, values: np.ndarray, patients: np.ndarray) -> bool:
    """Tell an identifier: whole numbers, each of one patient, in a run or named as one."""
    known = np.isfinite(values)
    values, patients = values[known], patients[known]
    levels = np.unique(values)
    if len(levels) < 2 or (levels % 1).any():
        return False
    if IDENTIFIER.fullmatch(name.lower()):
        return True
    if len(set(zip(values, patients, strict=True))) > len(levels):
        return False
    steps = np.diff(values)
    in_order = max(np.mean(steps >= 0), np.mean(steps <= 0)) >= RESTATES
    return bool(in_order or np.median(np.diff(levels)) <= 2)


def restating_clues(
    features: Mapping[str, np.ndarray], labels: np.ndarray, training: np.ndarray
) -> Iterator[Clue]:
    """Yield the columns that restate the label in the training cases, as a diagnosis code does."""
    for name, values in features.items():
        known = training[np.isfinite(values[training])]
        if not FEATURE.fullmatch(name) and _restates(values[known], labels[known]):
            yield Clue(RESTATING.format(name), values)


def _restates(values: np.ndarray, labels: np.ndarray) -> bool:
    """Tell a column of codes that each belong to one class, or the label plus a trifle."""
    levels, place = np.unique(values, return_inverse=True)
    if len(levels) < 2 or len(np.unique(labels)) < 2:
        return False
    if np.corrcoef(values, labels)[0, 1] ** 2 >= RESTATES:
        return True
    if len(levels) > len(values) / 2:  # too many to show their class one by one
        return not (levels % 1).any() and plain_auc(labels, values) in (0, 1)
    negative, positive = (
        np.bincount(place[labels == label], minlength=len(levels)) / np.sum(labels == label)
        for label in (0, 1)
    )
    agreement = np.maximum(negative, positive).sum() / 2
    return bool(agreement >= (RESTATES if len(levels) <= len(values) / 4 else 0.999))
