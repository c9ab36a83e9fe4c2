"""The sections on one scorer: discrimination, calibration, folds and subgroups."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.plots import DIAGONAL, UNIT, Line
from thoraxnet.common.report.wording import TITLES, number, p_equals, scorer, with_interval
from thoraxnet.common.stats import curves
from thoraxnet.common.stats.calibration import risk_groups
from thoraxnet.common.stats.delong import auc, logit_interval
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.rates import confusion, rates
from thoraxnet.common.stats.roc import roc, threshold_for
from thoraxnet.common.stats.subgroups import parse_subgroup, subgroups
from thoraxnet.data.cohort.labels import Classes

RISKS = np.linspace(0.01, 0.95, 95)


def roc_plot(tables: Sequence[Predictions]) -> list[Plot]:
    drawn = [
        Line(*curve, f"{scorer(table.name)}, AUC {number(auc(table).value)}", colour)
        for colour, table in enumerate(tables)
        if (curve := curves.mean_roc(table))
    ]
    averaged = any(len(set(table.cells)) > 1 for table in tables)
    caption = "ROC curve" + (", averaged over folds or readers." if averaged else ".")
    svg = plots.lines([DIAGONAL, *drawn], ("1 − specificity", "Sensitivity"))
    return [Plot("roc", caption, svg)] if drawn else []


def discrimination(
    table: Predictions, others: Sequence[Predictions], figures: Mapping[str, Any], classes: Classes
) -> Section:
    drawn = roc_plot([table, *others])
    if found := curves.precision_recall(table):
        share = figures["positives"]["value"] / figures["cases"]["value"]
        both = [
            Line(*found[0], f"Average precision {number(found[1])}"),
            Line((0, 1), (share, share), f"Chance {number(share)}", None),
        ]
        svg = plots.lines(both, ("Sensitivity (recall)", "PPV (precision)"))
        drawn.append(Plot("precision_recall", "Precision-recall curve.", svg))
    caption = "These scores have no threshold; --threshold gives one."
    if table.has_threshold:
        low, high = table.threshold.min(), table.threshold.max()
        at = (
            f"a threshold of {low:.3g}"
            if low == high
            else f"each model's own threshold ({low:.2g} to {high:.2g})"
        )
        caption = f"All but the AUC and the Brier score are at {at}."
        averaged = ", averaged over each case's scorings" if (table.weights < 1).any() else ""
        svg = plots.matrix(confusion(table), classes)
        drawn.append(Plot("confusion", f"Confusion matrix, in cases{averaged}.", svg))
    shown = [name for name in TITLES if name != "auc_pooled" or len(set(table.fold)) > 1]
    rows = [[TITLES[name], with_interval(figures[name])] for name in shown]
    notes = [f"AUC: {figures['auc']['note']}."] if "note" in figures["auc"] else []
    return Section(
        "Performance", notes, drawn, [Table("metrics", caption, ["Metric", "Value (95% CI)"], rows)]
    )


def calibration(
    tables: Sequence[Predictions], test: Mapping[str, Any] | None = None
) -> Section | None:
    """Make the calibration section, for those scorers that give probabilities."""
    placed = [(colour, table) for colour, table in enumerate(tables) if table.probabilities]
    if not placed:
        return None
    points = [DIAGONAL]
    for colour, table in placed:
        found = risk_groups(table)
        points.append(Line(found.predicted, found.observed, scorer(table.name), colour, "o"))
    reliability = plots.lines(points, ("Predicted probability", "Observed share"))
    text = []
    if test and test["value"] is None:
        text = [f"The Hosmer-Lemeshow test is undefined: {test['undefined']}."]
    elif test:
        text = [
            f"Hosmer-Lemeshow χ² = {test['value']:.1f} on {test['df']} degrees of freedom, "
            f"{p_equals(test['p'])}. A small p means that the probabilities are off."
        ]
    drawn = [
        Plot("calibration", "Calibration curve, by groups of equal size.", reliability),
        decision_plot(tables),
    ]
    return Section("Calibration and clinical use", text, drawn)


def decision_plot(tables: Sequence[Predictions]) -> Plot:
    """Draw the net benefit of those scorers that give probabilities."""
    benefits = [
        Line(RISKS, curves.net_benefit(table, RISKS), scorer(table.name), colour)
        for colour, table in enumerate(tables)
        if table.probabilities
    ]
    share = float(np.average(tables[0].label, weights=tables[0].weights))
    guides = [
        Line(RISKS, share - (1 - share) * RISKS / (1 - RISKS), "Call all positive, or none", None),
        Line((0, 1), (0, 0), colour=None),
    ]
    top = max(share, 1e-3)
    axes = ("Threshold probability", "Net benefit")
    svg = plots.lines([*benefits, *guides], axes, (UNIT, (-0.2 * top, 1.1 * top)))
    return Plot(
        "decision_curve", "Decision curve. A model helps where it is above both guides.", svg
    )


def fold_boxes(tables: Sequence[Predictions]) -> list[Plot]:
    values = {
        scorer(t.name): list(auc(t).by_cell.values()) for t in tables if len(set(t.cells)) > 1
    }
    values = {name: found for name, found in values.items() if found}
    caption = "The AUC of each fold or reading."
    return [Plot("folds", caption, plots.boxes(values, "AUC"))] if values else []


def rate_boxes(tables: Sequence[Predictions]) -> list[Plot]:
    each = {
        scorer(t.name): [rates(t.where(rows)) for _, rows in groups(t.cells)]
        for t in tables
        if t.has_threshold and len(set(t.cells)) > 1
    }
    drawn = []
    for name in ("accuracy", "balanced_accuracy") if each else ():
        values = {
            who: [v for fold in by_fold if (v := fold[name]["value"]) is not None]
            for who, by_fold in each.items()
        }
        caption = f"The {TITLES[name].lower()} of each fold or reading."
        drawn.append(Plot(f"folds_{name}", caption, plots.boxes(values, TITLES[name])))
    return drawn


def folds(table: Predictions) -> Section | None:
    """Make the section on folds, with each threshold against the test's (EBUSNet's table 6)."""
    several = len(set(table.cells)) > 1
    varies = table.probabilities and table.has_threshold and (table.threshold != 0.5).any()
    if not (several or varies):
        return None
    areas, rows, gaps = auc(table).by_cell, [], []
    for cell, members in sorted(groups(table.cells), key=lambda item: (len(item[0]), item[0])):
        first, curve = members[0], roc(table.label[members], table.score[members])
        row = [table.repeat[first] or "–", table.fold[first] or "–", f"{len(members):,}"]
        row.append(number(areas[cell]) if curve else "undefined: only one class")
        if varies:
            best = threshold_for(curve) if curve else None
            gap = None if best is None else abs(best - table.threshold[first])
            gaps.append(gap or 0)
            row += [number(value) for value in (table.threshold[first], best, gap)]
        rows.append(row)
    header = ["Repeat", "Fold", "Cases", "AUC"]
    caption = "The result of each fold."
    if varies:
        header += ["Threshold used", "Best on these cases", "Gap"]
        caption = (
            "The threshold that was used, against Youden's on the scored cases themselves, which "
            f"no metric here uses. The gaps sum to {sum(gaps):.3f}."
        )
    skip = 0 if len(set(table.repeat)) > 1 else 1 if several else 2
    shown = Table("folds", caption, header[skip:], [row[skip:] for row in rows], 2 - skip)
    return Section(
        "Folds" if several else "Threshold",
        plots=[*fold_boxes([table]), *rate_boxes([table])],
        tables=[shown],
    )


def subgroup_metrics(table: Predictions, requests: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Estimate each subgroup's metrics. Its AUC pools the folds, each of which has too few."""
    return {
        parse_subgroup(request)[0]: {
            part.name: {
                "cases": {"value": part.count(part.cases)},
                "positives": {"value": part.count(part.cases, part.label == 1)},
                "auc": logit_interval(auc(part, pooled=True)),
                **rates(part),
            }
            for part in subgroups(table, request)
        }
        for request in requests
    }


def by_subgroup_table(tables: Sequence[Predictions], request: str) -> Table:
    column = parse_subgroup(request)[0]
    found = {table.name: subgroup_metrics(table, [request])[column] for table in tables}
    levels = found[tables[0].name]
    rows = [
        [
            scorer(name),
            *(
                with_interval(by_level[level]["auc"]) if level in by_level else "–"
                for level in levels
            ),
        ]
        for name, by_level in found.items()
    ]
    header = [
        "Scorer",
        *(f"{level} ({metrics['cases']['value']:,} cases)" for level, metrics in levels.items()),
    ]
    caption = f"The AUC, with any folds pooled, by {scorer(column).removesuffix(' alone').lower()}."
    return Table(f"by_{re.sub('[^a-z]', '_', column)}", caption, header, rows)


def subgroup_section(found: Mapping[str, Mapping[str, Any]], pooled: bool) -> Section | None:
    shown = ("auc", "sensitivity", "specificity")
    rows = [
        [
            scorer(column).removesuffix(" alone"),
            level,
            *(f"{figures[name]['value']:,}" for name in ("cases", "positives")),
            *(with_interval(figures[name]) for name in shown),
        ]
        for column, by_level in found.items()
        for level, figures in by_level.items()
    ]
    header = ["By", "Subgroup", "Cases", "Positive", *(TITLES[name] for name in shown)]
    caption = "At the same threshold as above." + (" AUCs here pool the folds." if pooled else "")
    return (
        Section("Subgroups", tables=[Table("subgroups", caption, header, rows, 2)])
        if rows
        else None
    )
