"""The section on whether the probabilities are right, and whether acting on them would help."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.plots import UNIT, Line
from thoraxnet.common.report.wording import LONG_TITLES, metric, scorer
from thoraxnet.common.stats import curves
from thoraxnet.common.stats.calibration import LINE, calibration_curve, risk_groups
from thoraxnet.common.stats.predictions import Predictions

RISKS = np.linspace(0.01, 0.95, 95)
CAPTION = (
    "Calibration. Values are given with their 95% CI. The ideal intercept is 0: below 0 the "
    "probabilities are too high on average, and above 0 too low. The ideal slope is 1: below 1 "
    "they are too extreme, and above 1 too cautious. The Brier score is the mean squared error of "
    "the probabilities, so lower is better."
)


def calibration_section(
    tables: Sequence[Predictions], metrics: Mapping[str, Mapping[str, Any]], banded: int
) -> Section | None:
    """Make the section for those scorers that give probabilities, with bands as in `roc_plot`."""
    names, shown = [table.name for table in tables if table.probabilities], (*LINE, "brier")
    if not names:
        return None
    rows = [[scorer(name), *(metric(metrics[name], key) for key in shown)] for name in names]
    table = Table("calibration", CAPTION, ["Model", *(LONG_TITLES[key] for key in shown)], rows)
    drawn = [_calibration_plot(tables, banded), decision_plot(tables)]
    return Section("Calibration and clinical usefulness", [], drawn, [table])


def _calibration_plot(tables: Sequence[Predictions], banded: int) -> Plot:
    placed = [(colour, table) for colour, table in enumerate(tables) if table.probabilities]
    drawn = []
    for colour, table in placed:
        name, curve = scorer(table.name), calibration_curve(table)
        if curve:
            band = curve if colour < banded else None
            drawn.append(Line(curve.x, curve.y, name, colour, band=band))
        if not curve or len(placed) == 1:
            found, label = risk_groups(table), "" if curve else name
            drawn.append(Line(found.predicted, found.observed, label, colour, "o", joined=False))
    caption = "Calibration curve. It shows how often cases with a given probability were positive."
    if any(line.band for line in drawn):
        caption += " The shading is the 95% CI."
    if any(line.marker for line in drawn):
        caption += " The points are groups of cases of about equal size."
    ideal = Line((0, 1), (0, 1), "Perfect calibration", None)
    axes = ("Predicted probability", "Observed proportion")
    return Plot("calibration", caption, plots.lines([*drawn, ideal], axes))


def decision_plot(tables: Sequence[Predictions]) -> Plot:
    """Draw the net benefit of those scorers that give probabilities."""
    benefits = [
        Line(RISKS, curves.net_benefit(table, RISKS), scorer(table.name), colour)
        for colour, table in enumerate(tables)
        if table.probabilities
    ]
    share = float(np.average(tables[0].label, weights=tables[0].weights))
    guides = [
        Line(RISKS, share - (1 - share) * RISKS / (1 - RISKS), "Treat all as positive", None),
        Line((0, 1), (0, 0), "Treat none as positive", None, faint=True),
    ]
    top = max(share, 1e-3)
    axes = ("Threshold probability", "Net benefit")
    drawing = plots.lines([*benefits, *guides], axes, (UNIT, (-0.2 * top, 1.1 * top)))
    caption = (
        "Decision curve. The threshold probability is the risk at which one would act, such as by "
        "a biopsy. A model is useful at the thresholds where its curve is above both grey lines."
    )
    return Plot("decision_curve", caption, drawing)
