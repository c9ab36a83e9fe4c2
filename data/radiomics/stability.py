"""Measure each lesion under several masks: its readers', or else small changes of its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.radiomics.changed_masks import CHANGES
from thoraxnet.data.radiomics.extraction import Features, extract
from thoraxnet.data.radiomics.extractor import Extractor
from thoraxnet.data.radiomics.names import DIAGNOSTICS
from thoraxnet.data.radiomics.repeats import Repeats


def extract_with_repeats(
    rows: Sequence[Row], extractor: Extractor, root: Path
) -> tuple[Features, Repeats]:
    """Measure each row's features, and measure them again under its other masks."""
    if any(len(row.reader_masks) > 1 for row in rows):
        found, masks, values = _by_reader(rows, extractor, root)
    else:
        found, masks = extract(rows, extractor, root, changed_masks=True), ["mask", *CHANGES]
        values = np.concatenate([found.values[:, None], found.changed], axis=1)
    # A case counts once, however many rows it has.
    firsts = {row.case: place for place, row in reversed([*enumerate(found.rows)])}
    cases = sorted(firsts)
    repeats = Repeats(cases, masks, found.names, values[[firsts[case] for case in cases]])
    return found, repeats.of_features([n for n in found.names if not n.startswith(DIAGNOSTICS)])


def _by_reader(
    rows: Sequence[Row], extractor: Extractor, root: Path
) -> tuple[Features, list[str], np.ndarray]:
    found = extract(rows, extractor, root)
    columns = sorted({column for row in rows for column in row.reader_masks})
    slots = [(n, column) for n, row in enumerate(found.rows) for column in row.reader_masks]
    redrawn = [
        replace(found.rows[n], mask=found.rows[n].reader_masks[column]) for n, column in slots
    ]
    again = extract(redrawn, extractor, root)
    measured = {(row.number, row.mask): v for row, v in zip(again.rows, again.values, strict=True)}
    values = np.full((len(found.rows), len(columns), len(found.names)), np.nan)
    for (place, column), row in zip(slots, redrawn, strict=True):
        values[place, columns.index(column)] = measured.get((row.number, row.mask), np.nan)
    return replace(found, problems=found.problems + again.problems), columns, values
