"""The sections on how well one model tells the classes apart, by case and by patient."""

from collections.abc import Mapping, Sequence
from typing import Any

from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.plots import DIAGONAL, Line
from thoraxnet.common.report.wording import (
    BY_PATIENT,
    LONG_TITLES,
    class_names,
    metric,
    number,
    p_equals,
    scorer,
)
from thoraxnet.common.stats import curves
from thoraxnet.common.stats.delong import auc
from thoraxnet.common.stats.patients import by_patient
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.rates import RATIOS, confusion
from thoraxnet.data.cohort.labels import Classes

AT_THRESHOLD = ("sensitivity", "specificity", "ppv", "npv", "accuracy", *RATIOS)
PATIENT_RULE = (
    "A patient is positive if any of their cases is positive, and is classified as positive if "
    "any of their cases is. For the AUC, a patient has the highest score of their cases."
)

Metrics = Mapping[str, Any]


def roc_plot(tables: Sequence[Predictions], banded: int = 0) -> list[Plot]:
    """Draw the ROC curves, with a confidence band around each of the first `banded`."""
    drawn = [
        Line(
            *curve,
            f"{scorer(table.name)}, AUC {number(auc(table).value)}",
            colour,
            band=curves.roc_band(table) if colour < banded else None,
        )
        for colour, table in enumerate(tables)
        if (curve := curves.mean_roc(table)) and not (colour and _is_chance(table))
    ]
    caption = "ROC curves." if len(drawn) > 1 else "ROC curve."
    if any(line.band for line in drawn):
        caption += " The shading is the 95% CI of the sensitivity at each specificity."
    if any(len(set(table.cells)) > 1 for table in tables):
        over = "readers" if any(len(set(table.reader)) > 1 for table in tables) else "repeats"
        in_folds = any(len(set(table.fold)) > 1 and not table.pooled for table in tables)
        caption += f" Curves are averaged over the {'folds' if in_folds else over}."
    drawing = plots.lines([DIAGONAL, *drawn], ("1 − specificity", "Sensitivity"))
    return [Plot("roc", f"{caption} The dotted line is chance.", drawing)] if drawn else []


def _is_chance(table: Predictions) -> bool:
    """Tell whether a scorer ties all its cases, so that its curve would hide the diagonal."""
    return all(len(set(table.score[rows])) == 1 for _, rows in groups(table.cells))


def performance_section(
    table: Predictions, others: Sequence[Predictions], metrics: Metrics, classes: Classes
) -> Section:
    """Make the main section: the ROC curve, the confusion matrix and the table of metrics."""
    drawn = roc_plot([table, *others], banded=1)
    levels = {"": (table, metrics)}
    if BY_PATIENT in metrics:
        levels = {"case": (table, metrics), "patient": (by_patient(table), metrics[BY_PATIENT])}
    once = bool((table.weights == 1).all())
    caption = "Diagnostic performance. Values are given with their 95% CI."
    if table.has_threshold:
        caption += (
            f" All but the AUC are at {_threshold(table)}. The predictive values hold only where "
            "the positive class is as common as here: "
            f"{metrics['positives']['value'] / metrics['cases']['value']:.0%} of the cases."
        )
        averaged = "" if once else " Each case was scored several times, so these are means."
        drawing = plots.matrix(confusion(table), class_names(classes))
        drawn.append(Plot("confusion", f"Confusion matrix, by case.{averaged}", drawing))
    else:
        caption += " For the sensitivity and the specificity, give a cut-off with --threshold."
    if len(levels) > 1:
        caption += f" {PATIENT_RULE}"
    names = ("auc", *AT_THRESHOLD) if table.has_threshold else ("auc",)
    columns = {"Metric": [LONG_TITLES[name] for name in names]}
    for level, (scored, found) in levels.items():
        columns[f"By {level}" if level else "Value"] = [metric(found, name) for name in names]
        if once and table.has_threshold:
            fractions = _fractions(scored)
            columns[f"{level or 'case'}s".title()] = [fractions.get(name, "") for name in names]
    rows = [*zip(*columns.values(), strict=True)]
    notes = [f"A note on the AUC: {metrics['auc']['note']}."] if "note" in metrics["auc"] else []
    shown = Table("metrics", caption, [*columns], rows)
    return Section("Diagnostic performance", notes, drawn, [shown])


def further_metrics(table: Predictions, metrics: Metrics) -> Section:
    """Make the supplement's section on the metrics that fewer papers report."""
    drawn = []
    if found := curves.precision_recall(table):
        share = metrics["positives"]["value"] / metrics["cases"]["value"]
        both = [
            Line(*found[0], f"Average precision {number(found[1])}"),
            Line((0, 1), (share, share), f"Chance {number(share)}", None),
        ]
        drawing = plots.lines(both, ("Sensitivity (recall)", "PPV (precision)"))
        drawn.append(Plot("precision_recall", "Precision-recall curve.", drawing))
    names, caption = ["balanced_accuracy", "f1"], "Further metrics."
    if table.has_folds:
        names.append("auc_pooled")
        caption += (
            " The AUC to publish is the one in the main text, which is the mean of the folds' "
            "AUCs. Pooling the folds mixes the scores of different models, and tends to give less."
        )
    rows = [[LONG_TITLES[name], metric(metrics, name)] for name in names]
    text, test = [], metrics["hosmer_lemeshow"]
    if test["value"] is not None:
        text.append(
            f"The Hosmer-Lemeshow test of calibration gave χ² = {test['value']:.1f} on "
            f"{test['df']} degrees of freedom, {p_equals(test['p'])}. A small p-value means that "
            "the predicted probabilities differ from what was observed."
        )
    shown = Table("further_metrics", caption, ["Metric", "Value (95% CI)"], rows)
    return Section("Further metrics", text, drawn, [shown], folded=True)


def _threshold(table: Predictions) -> str:
    low, high = (f"{value:.3g}" for value in (table.threshold.min(), table.threshold.max()))
    if low == high:
        return f"a threshold of {low}"
    return f"the threshold of the model that scored each case ({low} to {high})"


def _fractions(table: Predictions) -> dict[str, str]:
    """Give the numerator and the denominator of each proportion."""
    (tn, fp), (fn, tp) = confusion(table).round().astype(int)
    counts = {
        "sensitivity": (tp, tp + fn),
        "specificity": (tn, tn + fp),
        "ppv": (tp, tp + fp),
        "npv": (tn, tn + fn),
        "accuracy": (tp + tn, tp + tn + fp + fn),
    }
    return {name: f"{right:,} of {total:,}" for name, (right, total) in counts.items()}
