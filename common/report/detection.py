"""The FROC of marks in scans: a report of its own, or a section of a run's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import METRICS, write_json
from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Page, Plot, Section, Table, write_page
from thoraxnet.common.report.plots import UNIT, Line
from thoraxnet.common.report.wording import CPM, with_interval
from thoraxnet.common.stats.curves import Band
from thoraxnet.common.stats.froc import MOST_MARKS, RATES, marks_of, match, sensitivities
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.resampling import RESAMPLES
from thoraxnet.data.errors import counted
from thoraxnet.data.importers.luna16.tables import (
    DIAMETER,
    EXCLUDED,
    NODULES,
    Points,
    points_of,
    read_points,
)

STEPS = 8
DRAWN = RATES[0] * 2 ** (np.arange(STEPS * (len(RATES) - 1) + 1) / STEPS)
RULES = (
    "Scoring followed the LUNA16 challenge [@luna16]. A mark detects a nodule if it lies within "
    "the nodule's radius, and several marks on one nodule count once. Marks on a finding that the "
    "reference excludes count neither as true nor as false. At most "
    f"{MOST_MARKS} marks are kept for each scan. The competition performance metric (CPM) is the "
    "mean sensitivity at seven rates of false positives. The confidence intervals come from "
    f"{RESAMPLES:,} bootstrap samples of the scans."
)


def froc_section(
    marks: Points,
    nodules: Points,
    excluded: Points,
    scans: Sequence[str],
    notes: Sequence[str],
    clusters: np.ndarray | None = None,
) -> tuple[Section, dict[str, Any]]:
    """Score the marks. Scans with the same number in `clusters` are resampled together."""
    froc = match(marks, nodules, excluded, scans)
    curve, cpm = sensitivities(froc, DRAWN, clusters)
    at_rates = {f"{rate:g}": metric for rate, metric in zip(RATES, curve[::STEPS], strict=True)}
    heights = ([point.get(key) for point in curve] for key in ("value", "low", "high"))
    band = Band(DRAWN, *np.array([*heights], float))
    drawn = [Line(band.x, band.y, band=band)]
    axes = ("False positives a scan", "Sensitivity")
    plot = Plot(
        "froc",
        "FROC curve. The shading is the 95% CI.",
        plots.lines(drawn, axes, (None, UNIT), RATES),
    )
    rows = [[name, with_interval(metric)] for name, metric in (at_rates | {"CPM": cpm}).items()]
    counts = [[name.replace("_", " ").capitalize(), f"{n:,}"] for name, n in froc.counts.items()]
    tables = [
        Table("froc", "Sensitivity at each rate.", [axes[0], "Sensitivity (95% CI)"], rows),
        Table("froc_counts", "Counts of nodules and marks.", ["Count", "Number"], counts),
    ]
    metrics = {"cpm": cpm, "froc": at_rates}
    metrics["froc_counts"] = {name: {"value": n} for name, n in froc.counts.items()}
    return Section("Detection", [RULES, *notes], [plot], tables), metrics


def write_froc(
    marks: Points, nodules: Points, excluded: Points, scans: Sequence[str], out: Path
) -> tuple[dict[str, Any], list[str]]:
    """Write the report on these marks, and return its metrics and warnings."""
    section, metrics = froc_section(marks, nodules, excluded, scans, [])
    marked = set(marks.scans)
    strays, unmarked = len(marked - set(scans)), len(set(scans) - marked)
    warnings = []
    if strays:
        warnings.append(f"Marks in {counted(strays, 'scan')} outside the list are ignored.")
    if unmarked:
        warnings.append(f"There is no mark in {counted(unmarked, 'listed scan')}.")
    cpm = with_interval(metrics["cpm"], lead="95% CI ")
    result = f"On {counted(len(scans), 'scan')}, the CPM, {CPM}, was {cpm}."
    write_page(out, Page("Nodule detection", result, [], warnings, [section]))
    write_json(out / METRICS, metrics)
    return metrics, warnings


def run_section(table: Predictions, folder: Path) -> tuple[Section | None, dict[str, Any]]:
    """Make a run's FROC section, if its cohort came with LUNA16's annotations."""
    if not (folder / NODULES).is_file() or not (marks := marks_of(table)):
        return None, {}
    notes = ["Nodules that no candidate reaches count as missed."]
    if table.has_folds:
        notes.append("The folds' marks are pooled, as in the challenge.")
    excluded = points_of([], [])
    if (folder / EXCLUDED).is_file():
        excluded = read_points(folder / EXCLUDED, DIAMETER, may_be_empty=True)
    else:
        notes.append(
            "The cohort lists no excluded findings, so LUNA16's own score would be higher."
        )
    nodules = read_points(folder / NODULES, DIAMETER, may_be_empty=True)
    clusters = table.clusters[np.unique(table.patients, return_index=True)[1]]
    return froc_section(marks, nodules, excluded, sorted(set(table.patient)), notes, clusters)
