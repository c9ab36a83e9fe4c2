"""Results within subgroups of the cases, and against each diagnosis of the negative class."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.report.acquisition import acquisition_subgroups
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.report.wording import TITLES, metric, scorer, title_with_unit
from thoraxnet.common.stats.delong import auc, logit_interval
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.rates import rates
from thoraxnet.common.stats.subgroups import as_measurement, parse_subgroup, subgroups
from thoraxnet.data.cohort.labels import LABEL_NAME
from thoraxnet.data.cohort.sizes import SIZE

POOLED = " A subgroup has too few cases in each fold, so these AUCs pool the folds."

BySubgroup = Mapping[str, Mapping[str, Any]]
"""Metrics, by the name of their subgroup."""


def subgroup_requests(table: Predictions, options: Options) -> list[str]:
    """List the subgroups that were asked for, and lesion size and acquisition where known."""
    asked = [parse_subgroup(request)[0] for request in options.subgroups]
    known = SIZE in table.columns and as_measurement(table.columns[SIZE]) is not None
    usual = [*([SIZE] if known else []), *acquisition_subgroups(table)]
    return [*options.subgroups, *(name for name in usual if name not in asked)]


def subgroup_metrics(table: Predictions, requests: Sequence[str]) -> dict[str, BySubgroup]:
    """Estimate the metrics of each subgroup, by column.

    Where several diagnoses are negative, each makes a subgroup with all the positive cases.
    """
    columns = {parse_subgroup(request)[0]: request for request in requests}
    # Of a study's variants, only those on radiomic features may know the acquisition.
    parts = {name: subgroups(table, r) for name, r in columns.items() if name in table.columns}
    if LABEL_NAME in table.columns:
        positive, diagnoses = table.label == 1, table.columns[LABEL_NAME]
        parts[LABEL_NAME] = [
            table.where(positive | (diagnoses == name), name)
            for name in sorted(set(diagnoses[~positive]))
        ]
    return {
        column: {part.name: _metrics(part) for part in found}
        for column, found in parts.items()
        if found
    }


def _metrics(part: Predictions) -> dict[str, Any]:
    return {
        "cases": {"value": part.count(part.cases)},
        "positives": {"value": part.count(part.cases, part.label == 1)},
        "auc": logit_interval(auc(part, pooled=True)),
        **rates(part),
    }


def subgroup_section(table: Predictions, found: Mapping[str, BySubgroup]) -> Section | None:
    """Make the section on one model's subgroups."""
    pooled = POOLED if table.has_folds else ""
    tables = [_by_diagnosis(table, found[LABEL_NAME], pooled)] if LABEL_NAME in found else []
    shown = ("auc", "sensitivity", "specificity") if table.has_threshold else ("auc",)
    rows = [
        [
            title_with_unit(column, table.columns),
            level,
            *(f"{metrics[name]['value']:,}" for name in ("cases", "positives")),
            *(metric(metrics, name) for name in shown),
        ]
        for column, by_level in found.items()
        for level, metrics in by_level.items()
        if column != LABEL_NAME
    ]
    if rows:
        header = ["By", "Subgroup", "Cases", "Positive", *(TITLES[name] for name in shown)]
        caption = "Results in subgroups. Values are given with their 95% CI."
        caption += " The threshold is that of the main results." if table.has_threshold else ""
        tables.append(Table("subgroups", caption + pooled, header, rows, 2))
    return Section("Subgroups", tables=tables) if tables else None


def _by_diagnosis(table: Predictions, found: BySubgroup, pooled: str) -> Table:
    shown = ("auc", "specificity") if table.has_threshold else ("auc",)
    rows = [
        [
            name,
            f"{metrics['cases']['value'] - metrics['positives']['value']:,}",
            *(metric(metrics, key) for key in shown),
        ]
        for name, metrics in found.items()
    ]
    caption = (
        "Results against each other diagnosis. Each AUC compares all the positive cases with the "
        "cases of that diagnosis alone."
    )
    if table.has_threshold:
        caption += " The specificity is the proportion of its cases classified as negative."
    header = ["Diagnosis", "Cases", *(f"{TITLES[key]} (95% CI)" for key in shown)]
    return Table("diagnoses", caption + pooled, header, rows)


def compared_subgroups(
    tables: Sequence[Predictions], found: Mapping[str, Mapping[str, BySubgroup]]
) -> Section | None:
    """Tabulate several scorers' AUCs. `found` has each one's `subgroup_metrics`, by its name."""
    pooled = POOLED if any(table.has_folds for table in tables) else ""
    shown = []
    for column, levels in {c: v for own in found.values() for c, v in own.items()}.items():
        rows = []
        for name, own in found.items():
            if theirs := own.get(column):
                areas = (metric(theirs[v], "auc") if v in theirs else "–" for v in levels)
                rows.append([scorer(name), *areas])
        title = f"AUC by {title_with_unit(column, tables[0].columns).lower()}"
        header = [f"{level} ({m['cases']['value']:,} cases)" for level, m in levels.items()]
        if column == LABEL_NAME:
            title, header = "AUC against each other diagnosis", [f"Against {v}" for v in levels]
        caption = f"{title}. Values are given with their 95% CI.{pooled}"
        shown.append(Table(f"by_{column}", caption, ["Model or reader", *header], rows))
    return Section("Subgroups", tables=shown) if shown else None
