"""The section on how the cases were scanned, and the subgroups that follow from it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from thoraxnet.common.formats.run_folder import CASES, RunFolder
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.reading import once_each
from thoraxnet.common.stats.scores import numbers
from thoraxnet.common.stats.subgroups import GAP, as_categories, is_missing, levels
from thoraxnet.data.cohort.cases import ACQUISITION
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError

LENGTHS = ACQUISITION[:3]
MOST_LISTED = 10
"""Rarer kernels and manufacturers share a row."""


def acquisition_section(
    table: Predictions, classes: Classes, run: RunFolder | None
) -> Section | None:
    """Describe the scans of the whole cohort, or of the scored cases if there is no run."""
    if not table.columns.keys() & set(ACQUISITION):
        return None
    if rows := run.rows(CASES, "case") if run else []:
        columns = {name: texts(row[name] for row in rows) for name in rows[0]}
    else:
        cases = once_each(table)
        columns = cases.columns | {"label": texts(cases.label)}
    labels = columns["label"]
    parts = {"All": np.ones(len(labels), bool)}
    parts |= {f"Label: {name}": labels == str(label) for label, name in enumerate(classes)}
    parts = {title: members for title, members in parts.items() if members.any()}
    body = [["Cases", *(f"{members.sum():,}" for members in parts.values())]]
    for name in filter(columns.__contains__, ACQUISITION):
        is_length = name in LENGTHS and _holds_numbers(columns[name])
        body += (_lengths if is_length else _categories)(_title(name), columns[name], parts)
    caption = "Lengths are the median (range). Categories are cases (%)."
    absent = [_title(name).lower() for name in ACQUISITION if name not in columns]
    text = [f"Neither the files nor the cohort table give: {', '.join(absent)}."] if absent else []
    header = ["Characteristic", *parts]
    return Section("Acquisition", text, tables=[Table("acquisition", caption, header, body)])


def acquisition_subgroups(table: Predictions) -> list[str]:
    """Name the acquisition columns that divide the cases. Of two that do so alike, the later."""
    by_division = {}
    for name in filter(table.columns.__contains__, ACQUISITION):
        with suppress(InputError):  # nobody asked for it, so an unfit column stops nothing
            found = dict(levels(table.columns[name], name))
            if len(found.keys() - {GAP}) > 1:
                by_division[frozenset(rows.tobytes() for rows in found.values())] = name
    return [*by_division.values()]


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _holds_numbers(cells: np.ndarray) -> bool:
    return bool((np.isfinite(numbers(cells)) | is_missing(cells)).all())


def _lengths(title: str, cells: np.ndarray, parts: Mapping[str, np.ndarray]) -> Iterator[list[str]]:
    values = numbers(cells)
    yield [f"{title}, mm", *(_median_and_range(values[members]) for members in parts.values())]
    if np.isnan(values).any():
        yield [f"{title}: {GAP}", *_shares(np.isnan(values), parts)]


def _median_and_range(values: np.ndarray) -> str:
    if np.isnan(values).all():
        return GAP
    return "{:.3g} ({:.3g} to {:.3g})".format(*np.nanquantile(values, [0.5, 0, 1]))


def _categories(
    title: str, cells: np.ndarray, parts: Mapping[str, np.ndarray]
) -> Iterator[list[str]]:
    categories = as_categories(cells)
    listed = [level for level, _ in Counter(sorted(categories)).most_common(MOST_LISTED)]
    for level in listed:
        yield [f"{title}: {level}", *_shares(categories == level, parts)]
    if (others := ~np.isin(categories, listed)).any():
        yield [f"{title}: all others", *_shares(others, parts)]


def _shares(holds: np.ndarray, parts: Mapping[str, np.ndarray]) -> list[str]:
    return [f"{holds[members].sum():,} ({holds[members].mean():.0%})" for members in parts.values()]
