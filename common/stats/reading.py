"""Read a prediction table: a model's, or that of human readers."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.common.stats.predictions import (
    COPY_GROUP,
    ROW_FIELDS,
    Predictions,
    groups,
    linked_patients,
    texts,
)
from thoraxnet.common.stats.scores import BadScore, Scale, numbers, read_scores
from thoraxnet.common.stats.subgroups import is_missing
from thoraxnet.data.cohort.cases import split_name
from thoraxnet.data.cohort.labels import (
    LABEL_NAME,
    Classes,
    has_several_diagnoses,
    label_word,
    read_labels,
)
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.tables.table import read_table

REQUIRED = ("case", "label", "score")
COPY_GROUP_COLUMN = re.compile(r"copy[-_. ]?group")
PATIENT_COLUMN = re.compile(r"pid|patients|(patient|subject)[-_. ]?(id|no|nr|number|name)?")


def read_predictions(
    path: Path, name: str, scale: Scale = Scale(), positive: str | None = None
) -> tuple[Predictions, Classes]:
    """Read a prediction table and its classes. With no `patient` column, each case is one."""
    table = read_table(path, REQUIRED)
    rows = list(table.rows)
    cells = {c: texts(row[c] for row in table.rows.values()) for c in table.columns}
    in_use = {c for c in (*ROW_FIELDS, "group") if c in REQUIRED or any(cells.get(c, ()))}
    in_use.discard(COPY_GROUP)  # it is empty for most rows
    if "reader" not in in_use:
        in_use.discard("group")
    _refuse_hidden_leaks(path, cells, "patient" in in_use)
    in_digits = {label_word(cell) for cell in set(cells["label"])} <= {"0", "1"}
    if in_digits and positive not in ("0", "1"):
        positive = None  # a word is meant for another table, beside this one of 0 and 1
    labels, classes, problems = read_labels(dict(zip(rows, cells["label"], strict=True)), positive)
    for column in in_use:
        empty = np.flatnonzero(cells[column] == "")
        problems += [Problem(rows[place], f"{column!r} is empty") for place in empty]
    stop_on(problems, path)
    try:
        scores, probabilities, cut = read_scores(cells["score"], scale)
    except BadScore as error:
        raise InputError(f"{path}, row {rows[error.place]}: score {error}") from error

    thresholds = np.full(len(rows), cut)
    if "threshold" in in_use:
        thresholds = numbers(cells["threshold"])
        stop_on(
            (
                Problem(rows[place], f"threshold {cells['threshold'][place]!r} is not a number")
                for place in np.flatnonzero(np.isnan(thresholds))
            ),
            path,
        )
    if has_several_diagnoses(classes):
        cells[LABEL_NAME] = texts(map(label_word, cells["label"]))
    blank = texts([""] * len(rows))
    readers = cells.get("reader", blank)
    if "group" in in_use:  # each group may have its own reader 1
        readers = readers + " (" + cells["group"] + ")"
    patients = cells["patient" if "patient" in in_use else "case"]
    predictions = Predictions(
        name=name,
        case=cells["case"],
        patient=patients,
        label=np.array([labels[row] for row in rows]),
        score=scores,
        threshold=thresholds,
        fold=cells.get("fold", blank),
        repeat=cells.get("repeat", blank),
        reader=readers,
        copy_group=read_copy_groups(patients, cells),
        probabilities=probabilities,
        columns={c: values for c, values in cells.items() if c not in ROW_FIELDS},
    )
    stop_on(_contradictions(predictions, rows), path)
    return predictions, classes


def read_copy_groups(patients: np.ndarray, cells: dict[str, np.ndarray]) -> np.ndarray:
    """Read the optional `copy_group` column, where a gap such as `NA` names no group."""
    column = next(filter(COPY_GROUP_COLUMN.fullmatch, cells), None)
    names = cells[column] if column else texts([""] * len(patients))
    return linked_patients(patients, np.where(is_missing(names), "", names))


def _refuse_hidden_leaks(path: Path, cells: dict[str, np.ndarray], has_patients: bool) -> None:
    if not has_patients and (near := next(filter(PATIENT_COLUMN.fullmatch, cells), None)):
        raise InputError(f"{path}: rename the column {near!r} to `patient`, which intervals need")
    if used := {split_name(cell) for cell in set(cells.get("split", ()))} & {"train", "val"}:
        raise InputError(
            f"{path}: its `split` column has {min(used)!r} rows, on which a model scores too "
            "well; keep only the test rows, or use `thoraxnet test`"
        )


def _contradictions(table: Predictions, rows: list[int]) -> list[Problem]:
    problems = []
    first = table.first_rows[table.cases]
    for what, values in (("label", table.label), ("patient", table.patient)):
        for place in np.flatnonzero(values != values[first]):
            message = f"case {table.case[place]!r} has another {what} in row {rows[first[place]]}"
            problems.append(Problem(rows[place], message))
    for _, members in groups(table.cells):
        once = np.unique(table.cases[members], return_index=True)[1]
        for place in np.delete(members, once):
            message = "comes twice; tell its rows apart with `fold`, `repeat` or `reader`"
            problems.append(Problem(rows[place], f"case {table.case[place]!r} {message}"))
    return problems


def column_as_scores(table: Predictions, column: str, scale: Scale) -> Predictions:
    """Make a scorer of a column of the cohort, on the cases that have a value in it."""
    filled = table.where(~is_missing(table.columns[column]), name=column)
    try:
        scores, probabilities, cut = read_scores(filled.columns[column], scale)
    except BadScore as error:
        raise InputError(f"case {filled.case[error.place]!r}: {column} {error}") from error
    thresholds = np.full(len(scores), cut)
    return replace(filled, score=scores, threshold=thresholds, probabilities=probabilities)


def once_each(table: Predictions) -> Predictions:
    """Keep one row a case, for a scorer that knows nothing of folds and repeats."""
    single = table.where(table.first_rows)
    blank = texts([""] * len(single.case))
    return replace(single, fold=blank, repeat=blank, reader=blank)
