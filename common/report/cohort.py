"""The section on who was studied, and who was left out."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from thoraxnet.common.formats.run_folder import CASES, EXCLUDED, FRAMES_USED, PART, SHARE, RunFolder
from thoraxnet.common.report.baselines import SHORTCUT
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.report.wording import p_value
from thoraxnet.common.stats.characteristics import class_difference
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED
from thoraxnet.common.stats.predictions import COPY_GROUP, Predictions, numbered, texts
from thoraxnet.common.stats.reading import once_each
from thoraxnet.common.stats.subgroups import as_categories, as_measurement
from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.cohort.sizes import SIZE, SIZE_FROM_MASKS
from thoraxnet.data.errors import counted

MOST_LEVELS = 12
"""A column with more is free text or an identifier, and stays out of the report."""
NOT_DESCRIBED = {
    "case",
    "patient",
    "label",
    "split",
    "synthetic",
    *POSITION,
    FRAMES_USED,
    CLINICAL,
    COMBINED,
    SHORTCUT,
    COPY_GROUP,
}
SPLITS = {"train": "Training", "val": "Validation", "folds": "Folds", "test": "Test", "": ""}


def cohort_section(table: Predictions, classes: Classes, run: RunFolder | None) -> Section:
    rows = run.rows(CASES, "case") if run else []
    if rows:
        columns = {name: texts(row[name] for row in rows) for name in rows[0]}
    else:
        cases = once_each(table)
        columns = cases.columns | {
            "patient": cases.patient,
            "label": texts(cases.label),
            "split": cases.fold,
            COPY_GROUP: cases.copy_group,
        }
    labels = columns.get("label", columns["split"] * 0)
    parts = {"All": np.ones(len(labels), bool)}
    several = len(set(columns["split"])) > 1
    for split, title in SPLITS.items():
        if several and not any(labels) and split in columns["split"]:
            parts[title] = columns["split"] == split
        for label, name in enumerate(classes):
            members = (columns["split"] == split) & (labels == str(label))
            if members.any():
                parts[f"{title}, {name}" if several else f"Label: {name}"] = members
    body = [
        ["Cases", *(f"{members.sum():,}" for members in parts.values())],
        ["Patients", *(f"{len(set(columns['patient'][members])):,}" for members in parts.values())],
    ]
    described = {
        name: cells
        for name, cells in columns.items()
        if name not in NOT_DESCRIBED and not name.startswith((PART, SHARE))
    }
    for name, cells in described.items():
        body += _describe(name, cells, parts)
    caption = "Measurements are the median (quartiles). Categories are cases (%)."
    if SIZE in columns:
        caption += f" {SIZE_FROM_MASKS}"
    text = []
    if run:
        reasons = Counter(row["reason"] for row in run.rows(EXCLUDED, "reason"))
        text = [f"Left out: {counted(n, 'case')}, because {why}." for why, n in reasons.items()]
        text = text or ["No case of the cohort was left out."]
    if COPY_GROUP in columns and any(columns[COPY_GROUP]):
        text.append(_copies_sentence(columns["patient"], columns[COPY_GROUP]))
    tables = [Table("cohort", caption, ["Characteristic", *parts], body)]
    if set(labels) == {"0", "1"}:
        groups = columns.get(COPY_GROUP, texts([""] * len(labels)))
        clusters = numbered(np.where(groups == "", columns["patient"], groups))[1]
        tables += _by_class(described, labels == "1", clusters, classes)
    return Section("Cohort", text, tables=tables)


def _by_class(
    columns: Mapping[str, np.ndarray], positive: np.ndarray, clusters: np.ndarray, classes: Classes
) -> list[Table]:
    """Set the two classes side by side, with a p-value for each characteristic."""
    parts = {f"Label: {classes[0]}": ~positive, f"Label: {classes[1]}": positive}
    body = []
    for name, cells in columns.items():
        if rows := [*_describe(name, cells, parts)]:
            p = p_value(class_difference(cells, positive, clusters))
            body += [[*rows[0], p], *([*row, ""] for row in rows[1:])]
    tests = (
        "Mann-Whitney's test for measurements, Fisher's exact test for two categories, and "
        "Pearson's χ² for more"
    )
    if len(set(clusters)) < len(clusters):
        tests = "a score test on ranks or categories, with the patient as the unit"
    caption = (
        f"The classes, over all splits. Each p is for a whole characteristic, by {tests}. It "
        "leaves out missing values, and is not corrected for the number of tests."
    )
    counts = ["Cases", *(f"{members.sum():,}" for members in parts.values()), ""]
    header = ["Characteristic", *parts, "p"]
    return [Table("classes", caption, header, [counts, *body])] if body else []


def _copies_sentence(patient: np.ndarray, copy_group: np.ndarray) -> str:
    grouped = copy_group != ""
    patients = counted(len(set(patient[grouped])), "patient")
    groups = counted(len(set(copy_group[grouped])), "group")
    return (
        f"Grouped for sharing an image: {patients}, in {groups}. A group stays on one side of "
        "every split, and counts as one patient in the intervals."
    )


def _describe(name: str, cells: np.ndarray, parts: Mapping[str, np.ndarray]) -> Iterator[list[str]]:
    def shares(holds: np.ndarray) -> list[str]:
        return [f"{holds[part].sum():,} ({holds[part].mean():.0%})" for part in parts.values()]

    values = as_measurement(cells)
    title = "Lesion size" if name == SIZE else name
    if values is not None:
        yield [title, *(_quartiles(values[part]) for part in parts.values())]
        if np.isnan(values).any():
            yield [f"{title}: missing or not a number", *shares(np.isnan(values))]
        return
    categories = as_categories(cells)
    if len(levels := sorted(set(categories))) <= min(MOST_LEVELS, len(cells) / 2):
        for level in levels:
            yield [f"{title}: {level}", *shares(categories == level)]


def _quartiles(values: np.ndarray) -> str:
    if np.isnan(values).all():
        return "missing"
    middle, low, high = (float(f"{v:.3g}") for v in np.nanquantile(values, [0.5, 0.25, 0.75]))
    return f"{middle:g} ({low:g} to {high:g})"
