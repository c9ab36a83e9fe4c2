"""The supplement's section on each fold's result and threshold."""

from collections.abc import Sequence

from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.wording import TITLES, number, scorer
from thoraxnet.common.stats.delong import auc
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.rates import rates
from thoraxnet.common.stats.roc import roc, threshold_for

BOX = "The box shows the median and the interquartile range."


def fold_boxes(tables: Sequence[Predictions]) -> list[Plot]:
    values = {
        scorer(t.name): list(auc(t).by_cell.values()) for t in tables if len(set(t.cells)) > 1
    }
    values = {name: found for name, found in values.items() if found}
    caption = f"AUC of each {_unit(tables)}. {BOX}"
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
        caption = f"{TITLES[name]} of each {_unit(tables)}. {BOX}"
        drawn.append(Plot(f"folds_{name}", caption, plots.boxes(values, TITLES[name])))
    return drawn


def _unit(tables: Sequence[Predictions]) -> str:
    """Name what a table has several results of."""
    if any(len(set(table.fold)) > 1 for table in tables):
        return "fold"
    return "reader" if any(len(set(table.reader)) > 1 for table in tables) else "repeat"


def compared_folds(tables: Sequence[Predictions]) -> Section | None:
    """Show how much each scorer varies between its folds, repeats or readers."""
    drawn = [*fold_boxes(tables), *rate_boxes(tables)]
    return Section(f"Results of each {_unit(tables)}", plots=drawn, folded=True) if drawn else None


def folds_section(table: Predictions) -> Section | None:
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
            used = round(float(table.threshold[first]), 3)
            best = round(threshold_for(curve), 3) if curve else None
            gap = None if best is None else abs(best - used)
            gaps.append(gap or 0)
            row += [number(value) for value in (used, best, gap)]
        rows.append(row)
    header = ["Repeat", "Fold", "Cases", "AUC"]
    title = f"Results of each {_unit([table])}" if several else "Check of the threshold"
    caption = f"{title}."
    if varies:
        header += ["Threshold used", "Best threshold in hindsight", "Difference"]
        caption += (
            " The best threshold in hindsight is the one with the highest Youden index on these "
            "same cases. It would make the results look too good, so none of them uses it. A small "
            "difference means that the threshold that was used suits new patients."
        )
        caption += f" The differences add up to {sum(gaps):.3f}." if several else ""
    skip = 0 if len(set(table.repeat)) > 1 else 1 if several else 2
    shown = Table("folds", caption, header[skip:], [row[skip:] for row in rows], 2 - skip)
    return Section(title, [], [*fold_boxes([table]), *rate_boxes([table])], [shown], folded=True)
