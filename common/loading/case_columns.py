"""What is known of each case beside its images, for a run's tables and for extra targets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from thoraxnet.common.formats.run_folder import (
    FRAMES_USED,
    MISSING_MODES,
    PART,
    RESULT_COLUMNS,
    SHARE,
)
from thoraxnet.common.loading.inputs import Inputs, parameter_label
from thoraxnet.common.stats.overlap import MEASURES
from thoraxnet.common.stats.predictions import ROW_FIELDS, texts
from thoraxnet.data.cohort.cases import ACQUISITION
from thoraxnet.data.cohort.check import diagnosis
from thoraxnet.data.cohort.labels import LABEL_NAME, has_several_diagnoses
from thoraxnet.data.cohort.ratings import by_reader
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE, SIZE_UNIT, lesion_sizes
from thoraxnet.data.tables.table import as_number

RESERVED = RESULT_COLUMNS | {*ROW_FIELDS, *MEASURES}
RESERVED |= {"group", MISSING_MODES, FRAMES_USED, LABEL_NAME}
"""These mean something in a prediction table, so a cohort's column of that name is renamed."""
Columns = dict[str, np.ndarray]
"""A cell of text for each case, by the column's name."""


def case_columns(
    inputs: Inputs, cache: Path, *, synthetic: bool, predicting: bool = False
) -> Columns:
    """Gather the cohort's other columns, and add sizes, acquisition and missing modes."""
    cohort, cases = inputs.cohort, inputs.cases
    columns = {}
    for name in cohort.other_columns:
        is_taken = name in RESERVED or name.startswith((PART, SHARE))
        columns[f"cohort_{name}" if is_taken else name] = texts(case.cell(name) for case in cases)
    ours = {
        **_acquisition(inputs, columns),
        **_sizes(inputs, columns, cache, predicting=predicting),
        MISSING_MODES: texts(inputs.missing_modes() if len(inputs.frames) > 1 else []),
        FRAMES_USED: texts(inputs.frames_used()),
        "synthetic": texts(["true" if synthetic else ""] * len(cases)),
    }
    if has_several_diagnoses(cohort.classes):
        ours[LABEL_NAME] = texts(diagnosis(case, cohort.classes) for case in cases)
    return columns | {name: cells for name, cells in ours.items() if any(cells)}


def _sizes(inputs: Inputs, given: Columns, cache: Path, *, predicting: bool) -> Columns:
    """Measure what the cohort does not give. A prediction is not held up by a mask's fault."""
    if SIZE in given and SHORT_AXIS in given:
        return {}
    strict = not (predicting or SIZE in given)
    sizes = lesion_sizes(inputs.cohort, cache, parameter_label(inputs.spec), strict=strict)
    measured: dict[str, Mapping[str, object]] = {
        SIZE: sizes.diameters,
        SHORT_AXIS: sizes.short_axes,
        SIZE_UNIT: dict.fromkeys(sizes.diameters, sizes.unit),
    }
    if SIZE in given:  # its unit is unknown, so pixels beside it would mislead
        measured = {SHORT_AXIS: sizes.short_axes} if sizes.unit == "mm" else {}
    return {
        name: texts(by_case.get(case.name, "") for case in inputs.cases)
        for name, by_case in measured.items()
        if name not in given
    }


def _acquisition(inputs: Inputs, given: Columns) -> Columns:
    """Fill the cohort's own acquisition columns with what was recorded with the features."""
    if not inputs.acquisition:
        return {}
    unknown = [""] * len(ACQUISITION)
    recorded = [inputs.acquisition.get(case.name, unknown) for case in inputs.cases]
    columns = dict(zip(ACQUISITION, map(texts, zip(*recorded, strict=True)), strict=True))
    for name in columns.keys() & given.keys():
        columns[name] = np.where(given[name] == "", columns[name], given[name])
    return columns


def read_targets(columns: Mapping[str, np.ndarray], names: Sequence[str], cases: int) -> np.ndarray:
    """Read columns as (cases, names). Readers' `4|5|5` give their mean, and other text NaN."""
    cells = (columns.get(name, [""] * cases) for name in names)
    means = [[np.mean([*map(as_number, by_reader(c) or [""])]) for c in text] for text in cells]
    return np.reshape(means, (len(names), cases)).T


def standardised(targets: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Turn the training cases' targets into z-scores of their ranks. Other cases get NaN."""
    scores = np.full(targets.shape, np.nan, np.float32)
    for column, values in enumerate(targets[training].T):
        known = np.isfinite(values)
        if len(np.unique(values[known])) > 1:
            ordered = np.sort(values[known])
            ranks = np.add(*(np.searchsorted(ordered, values[known], s) for s in ("left", "right")))
            scores[training[known], column] = (ranks - ranks.mean()) / ranks.std()
    return scores
