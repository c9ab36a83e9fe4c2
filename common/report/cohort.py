"""The section on who was studied: the flow diagram, and the tables of their characteristics."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from thoraxnet.common.formats.run_folder import (
    CASES,
    EXCLUDED,
    FRAMES_USED,
    MISSING_MODES,
    PART,
    RESULT_COLUMNS,
    SHARE,
    RunFolder,
)
from thoraxnet.common.report.acquisition import acquisition_columns
from thoraxnet.common.report.baselines import size_definition
from thoraxnet.common.report.flow import flow_diagram
from thoraxnet.common.report.page import INDENT, Section, Table
from thoraxnet.common.report.wording import class_names, p_value, sentence_case, title_with_unit
from thoraxnet.common.stats.characteristics import class_difference, standardised_difference
from thoraxnet.common.stats.predictions import COPY_GROUP, Predictions, numbered, texts
from thoraxnet.common.stats.reading import once_each
from thoraxnet.common.stats.subgroups import GAP, as_categories, as_measurement, median_of_lists
from thoraxnet.data.cohort.cases import ACQUISITION, POSITION
from thoraxnet.data.cohort.labels import LABEL_NAME, Classes
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE, SIZE_UNIT
from thoraxnet.data.errors import counted
from thoraxnet.data.images.boxes import BOX

MOST_LEVELS = 12
"""A column with more is free text or an identifier, and stays out of the report."""
MOST_DIAGNOSES = 6
"""With more, the flow diagram counts the two classes."""
NOT_DESCRIBED = {"case", "patient", "label", "split", "synthetic", "series_uid", LABEL_NAME}
NOT_DESCRIBED |= {COPY_GROUP, SIZE_UNIT, FRAMES_USED, *POSITION, *BOX, *ACQUISITION}
OF_DETECT = {"scan", "finding", "slice", "nodule_score", "malignancy_score"}
"""In a table from `detect`, these name a scan or are a model's output, and describe no lesion."""
SPLITS = {"train": "Training", "val": "Validation", "folds": "Cross-validation", "test": "Test"}
GIVEN_SIZES = ("gives_size", "gives_short_axis")
VALUES = "Values are the median (interquartile range), or the number of cases (%)."
SMD = "SMD is the absolute standardised mean difference"

Columns = Mapping[str, np.ndarray]


def cohort_section(table: Predictions, classes: Classes, run: RunFolder | None) -> Section:
    columns = cohort_columns(table, run)
    labels, names = columns.get("label", columns["split"] * 0), class_names(classes)
    by_class = {
        sentence_case(name): labels == str(label)
        for label, name in enumerate(names)
        if str(label) in labels
    }
    by_split = {title: columns["split"] == split for split, title in SPLITS.items()}
    by_split = {title: members for title, members in by_split.items() if members.any()}
    diagnoses = texts(names[int(label)] if label else "" for label in labels)
    if 0 < len(set(columns.get(LABEL_NAME, ()))) <= MOST_DIAGNOSES:
        diagnoses = columns[LABEL_NAME]
    excluded = run.rows(EXCLUDED, "patient", "reason") if run else None
    parts = by_split if len(by_split) > 1 else by_class
    included = "Included"
    if table.cross_validated and len(by_split) < 2:
        included = f"In {len(set(table.fold))}-fold cross-validation"
    flow = flow_diagram(columns["patient"], diagnoses, parts, excluded, included)

    left_out = NOT_DESCRIBED | RESULT_COLUMNS | (OF_DETECT if "nodule_score" in columns else set())
    described = {
        name: median_of_lists(cells)
        for name, cells in columns.items()
        if name not in left_out and not name.startswith((PART, SHARE))
    }
    note = VALUES
    if any((cells != columns[name]).any() for name, cells in described.items()):
        note += " Where a case has several values, such as readers' ratings, their median is used."
    if SIZE in columns and (size := size_definition(run)):
        note += f" {size}"
        if run and SHORT_AXIS in columns and not any(map(run.about.cohort.get, GIVEN_SIZES)):
            note += " The short axis is in the same unit."
    tables = [
        _by_class("cohort", "Characteristics of the cases.", columns, described, by_class, note)
    ]
    if len(by_split) > 1:
        outcome = {"diagnosis": diagnoses} if len(by_class) > 1 else {}
        tables.append(_by_split(columns, outcome | described, by_split))
    if scanned := acquisition_columns(columns):
        title = "How the cases were scanned."
        tables.append(_by_class("acquisition", title, columns, scanned, by_class, VALUES))
    text = []
    if COPY_GROUP in columns and any(columns[COPY_GROUP]):
        text.append(_copies_sentence(columns["patient"], columns[COPY_GROUP]))
    return Section("Patients", text, [flow], tables)


def describe_differences(cohort: Section) -> list[str]:
    """Give the methods' sentence on standardised differences, if the section shows any."""
    sentence = "Characteristics were compared by standardised mean differences [@austin,yang]."
    return [sentence] if any("SMD" in table.header for table in cohort.tables) else []


def cohort_columns(table: Predictions, run: RunFolder | None) -> dict[str, np.ndarray]:
    """Give a cell for each case: of the run's whole cohort, or else of the scored cases."""
    if rows := run.rows(CASES, "case") if run else []:
        return {name: texts(row[name] for row in rows) for name in rows[0]}
    cases = once_each(table)
    known = {"patient": cases.patient, "label": texts(cases.label), "split": cases.fold}
    return cases.columns | known | {COPY_GROUP: cases.copy_group}


def _by_class(
    name: str, title: str, columns: Columns, described: Columns, classes: Columns, note: str
) -> Table:
    """Set the classes side by side, with a standardised difference and a p-value."""
    parts = {"All": np.ones(len(columns["patient"]), bool), **classes}
    caption = [title, note if described else ""]
    everyone, *in_classes = (len(set(columns["patient"][part])) for part in parts.values())
    if sum(in_classes) > everyone:
        caption.append("A patient with cases in both classes is counted in both.")
    if len(classes) < 2 or not described:
        return _table(name, " ".join(filter(None, caption)), columns, described, parts, {})
    positive = columns["label"] == "1"
    groups = columns.get(COPY_GROUP, columns["patient"] * 0)
    clusters = numbered(np.where(groups == "", columns["patient"], groups))[1]
    tests = (
        "the Mann-Whitney test for measurements, Fisher's exact test for two categories, and the "
        "χ² test for more"
    )
    if len(set(clusters)) < len(clusters):
        tests = "a score test that allows for several cases in one patient"
    caption.append(
        f"{SMD} between the two classes: 0.2 is small, 0.5 medium and 0.8 large. The p-values "
        f"come from {tests}, and are not adjusted for the number of tests. Both leave out missing "
        "values."
    )
    measures = {
        "SMD": lambda cells: _smd(cells, positive),
        "p": lambda cells: p_value(class_difference(cells, positive, clusters)),
    }
    return _table(name, " ".join(caption), columns, described, parts, measures)


def _by_split(columns: Columns, described: Columns, splits: Columns) -> Table:
    first, *_, last = splits
    both = splits[first] | splits[last]
    caption = (
        f"Characteristics of the cases in each set. Values are as in the table above. {SMD} "
        f"between the {first.lower()} set and the {last.lower()} set."
    )
    measures = {"SMD": lambda cells: _smd(cells[both], splits[last][both])}
    return _table("splits", caption, columns, described, splits, measures)


def _table(
    name: str,
    caption: str,
    columns: Columns,
    described: Columns,
    parts: Columns,
    measures: Mapping[str, Callable[[np.ndarray], str]],
) -> Table:
    """Describe each column in each part, with the `measures` of a column in its first row."""
    blank = [""] * len(measures)
    patients = [len(set(columns["patient"][part])) for part in parts.values()]
    rows = [
        ["Patients", *(f"{count:,}" for count in patients), *blank],
        ["Cases", *(f"{part.sum():,}" for part in parts.values()), *blank],
    ]
    for column, cells in described.items():
        title = title_with_unit(column, columns)
        for place, row in enumerate(_describe(column, title, cells, parts)):
            rows.append([*row, *(blank if place else (of(cells) for of in measures.values()))])
    return Table(name, caption, ["Characteristic", *parts, *measures], rows)


def _smd(cells: np.ndarray, second: np.ndarray) -> str:
    value = standardised_difference(cells, second)
    return "–" if value is None else "no overlap" if math.isinf(value) else f"{value:.2f}"


def _copies_sentence(patient: np.ndarray, copy_group: np.ndarray) -> str:
    grouped = copy_group != ""
    patients = counted(len(set(patient[grouped])), "patient")
    groups = counted(len(set(copy_group[grouped])), "group")
    return (
        f"The same image was found under more than one patient, so {patients} were joined into "
        f"{groups}. A group is never split between training and testing, and counts as one "
        "patient in the confidence intervals."
    )


def _describe(name: str, title: str, cells: np.ndarray, parts: Columns) -> Iterator[list[str]]:
    def shares(holds: np.ndarray) -> list[str]:
        return [f"{holds[part].sum():,} ({holds[part].mean():.0%})" for part in parts.values()]

    if (values := as_measurement(cells)) is not None:
        yield [title, *(_quartiles(values[part]) for part in parts.values())]
        if np.isnan(values).any():
            yield [f"{INDENT}missing or not a number", *shares(np.isnan(values))]
        return
    categories = as_categories(cells)
    if name == MISSING_MODES:
        categories[cells == ""] = "none"
    levels = sorted(set(categories), key=lambda level: (level == GAP, level))
    if len(levels) <= min(MOST_LEVELS, len(cells) / 2):
        yield [title, *[""] * len(parts)]
        for level in levels:
            yield [INDENT + level.replace("|", " and "), *shares(categories == level)]


def _quartiles(values: np.ndarray) -> str:
    if np.isnan(values).all():
        return "missing"
    middle, low, high = (float(f"{v:.3g}") for v in np.nanquantile(values, [0.5, 0.25, 0.75]))
    return f"{middle:g} ({low:g} to {high:g})"
