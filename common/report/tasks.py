"""The report on a study of several tasks, in each of which a model meets one of its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import COMPARISON, SHORTCUT, RunFolder, write_json
from thoraxnet.common.report.analysis import statistics
from thoraxnet.common.report.baselines import baselines_in, separation
from thoraxnet.common.report.calibration import decision_plot
from thoraxnet.common.report.cautions import cautions, is_synthetic, shortcuts_allowed
from thoraxnet.common.report.checklist import checklist_section
from thoraxnet.common.report.distance_error import distance_errors, distance_tables
from thoraxnet.common.report.folds import fold_boxes
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.page import Page, Plot, Section, Table, write_page
from thoraxnet.common.report.parts import part_of, ranked_features
from thoraxnet.common.report.performance import roc_plot
from thoraxnet.common.report.versus import ALPHA, Scorers, Tests, difference
from thoraxnet.common.report.wording import TITLES, number, p_equals, p_value, with_interval
from thoraxnet.common.stats.calibration import hosmer_lemeshow
from thoraxnet.common.stats.pairs import compare_pairs, holm, ranked_alike, rate_gaps, wilcoxon
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.sizes import SIZE

RATES = ("balanced_accuracy", "sensitivity", "specificity")
BASELINES = {SIZE: "size_alone", SHORTCUT: "shortcuts_alone"}
TESTS = (
    "The other metrics were compared fold by fold with Wilcoxon's signed-rank test, which has "
    "little power when the folds are few."
)


def write_tasks(
    tables: Sequence[Predictions],
    runs: Sequence[RunFolder],
    against: str,
    out: Path,
    title: str,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the report on a study of tasks, and return its `comparison.json`."""
    other = runs[0].about.parts[against]
    rivals = [part_of(table, against, f"{table.name}, {other}") for table in tables]
    pairs = compare_pairs([*zip(tables, rivals, strict=True)])
    scorers = {table.name: summarise(table) for table in (*tables, *rivals)}
    for pair, table, rival, run in zip(pairs, tables, rivals, runs, strict=True):
        pair |= {
            f"p_{name}": wilcoxon(gaps) for name, gaps in rate_gaps(table, rival, RATES).items()
        }
        baselines = ranked_alike([table, *baselines_in(table)])[1:]
        areas = {baseline.name: summarise(baseline)["auc"] for baseline in baselines}
        scorers[table.name] |= {key: areas.get(column) for column, key in BASELINES.items()}
        for scorer in (table, rival):
            shifted = scorer if run.config.calibrate else _at_prevalence(scorer)
            scorers[scorer.name]["hosmer_lemeshow_at_prevalence"] = hosmer_lemeshow(shifted)
            scorers[scorer.name] |= distance_errors(scorer, run.config.data.rating_task)
    for name in (f"p_{rate}" for rate in RATES):
        for pair, adjusted in zip(pairs, holm([pair[name] for pair in pairs]), strict=True):
            pair[f"{name}_holm"] = adjusted

    gaps = np.array([pair["auc_difference"] or 0 for pair in pairs])
    clear = [pair["auc_difference"] for pair in pairs if pair.get("p_holm", 1) < ALPHA]
    overall = {"auc_difference": float(gaps.mean()), "p_wilcoxon": wilcoxon(gaps)}
    which = f"This describes the task {tables[0].name}. Each task's folder has a report of its own."
    results = [_areas(pairs, scorers, other), _rates(pairs, scorers, other)]
    results += distance_tables(pairs, scorers, other)
    page = Page(
        title=title,
        result=f"Compared with “{other}”, the model's AUC was significantly higher in "
        f"{sum(gap > 0 for gap in clear)} of {len(pairs)} tasks, and significantly lower in "
        f"{sum(gap < 0 for gap in clear)}.",
        findings=[
            f"Over all the tasks, the mean difference in AUC was {gaps.mean():+.4f} (Wilcoxon's "
            f"test, {p_equals(overall['p_wilcoxon'])}). The tasks share their cases, so this "
            "p-value is only a guide.",
            *notes,
        ],
        warnings=[*shortcuts_allowed(runs), *cautions(tables, runs)],
        sections=[
            Section("Tasks", tables=[_tasks(tables, runs, scorers)]),
            Section("Diagnostic performance", [], fold_boxes(tables), results),
            methods_section(tables[0], runs[0], [which, f"{statistics(tables, pairs)} {TESTS}"]),
            Section("Curves of each task", plots=_curves(tables, rivals), folded=True),
            checklist_section(),
        ],
    )
    write_page(out, page)
    synthetic = is_synthetic(*tables)
    result = {"pairs": pairs, "over_tasks": overall, "scorers": scorers, "synthetic": synthetic}
    write_json(out / COMPARISON, result)
    return result


def _curves(tables: Sequence[Predictions], rivals: Sequence[Predictions]) -> list[Plot]:
    """Draw each task's ROC curves and decision curves, of the model and of its part."""
    drawn = []
    for both in zip(tables, rivals, strict=True):
        task = both[0].name
        for plot in (*roc_plot(both), decision_plot(both)):
            drawn.append(Plot(f"{plot.name}_{task}", f"{task}: {plot.caption}", plot.drawing))
    return drawn


def _at_prevalence(table: Predictions) -> Predictions:
    """Move probabilities that were learned at even odds to the odds of these cases."""
    share = table.label.mean()
    positive, negative = table.score * share, (1 - table.score) * (1 - share)
    return replace(table, score=positive / (positive + negative))


def _areas(pairs: Tests, scorers: Scorers, other: str) -> Table:
    rows = [
        [
            pair["a"],
            with_interval(scorers[pair["a"]]["auc"]),
            number(pair["auc_b"]),
            difference(pair),
            p_value(pair.get("p_holm")),
            *(_baseline_cell(scorers[pair["a"]][key]) for key in BASELINES.values()),
        ]
        for pair in pairs
    ]
    header = ["Task", "Model (95% CI)", other, "Difference (95% CI)", "p"]
    header += ["Size alone", "Shortcuts alone"]
    caption = (
        "The AUC in each task. The p-values are from DeLong's paired test, adjusted by Holm's "
        "method for the number of tasks. Size alone takes larger lesions as positive, and the "
        "shortcut model cannot see the lesion."
    )
    return Table("tasks_auc", caption, header, rows)


def _baseline_cell(area: Mapping[str, Any] | None) -> str:
    value = area["value"] if area else None
    if value is None:
        return "–"
    if value < 0.5:
        return f"{number(value)} ({number(separation(value))} in reverse)"
    return number(value)


def _rates(pairs: Tests, scorers: Scorers, other: str) -> Table:
    rows = []
    for pair in pairs:
        task, both = pair["a"], [scorers[pair[side]] for side in "ab"]
        for rate in RATES:
            values = (number(metrics[rate]["value"]) for metrics in both)
            rows.append([task, TITLES[rate], *values, p_value(pair[f"p_{rate}"])])
        fits = (metrics["hosmer_lemeshow_at_prevalence"].get("p") for metrics in both)
        rows.append([task, "Hosmer-Lemeshow p-value", *map(p_value, fits), ""])
    caption = (
        "Other metrics in each task. The last column is from Wilcoxon's test across the folds, "
        "and is not adjusted. For the Hosmer-Lemeshow test, probabilities that were learned from "
        "balanced classes and not calibrated were first adjusted to the task's prevalence."
    )
    return Table("tasks_rates", caption, ["Task", "Metric", "Model", other, "p"], rows, 2)


def _tasks(tables: Sequence[Predictions], runs: Sequence[RunFolder], scorers: Scorers) -> Table:
    rows = [
        [
            table.name,
            " against ".join(run.about.classes[::-1]),
            next(iter(ranked_features(run)[1]), "–"),
            *(f"{scorers[table.name][n]['value']:,}" for n in ("cases", "positives", "patients")),
        ]
        for table, run in zip(tables, runs, strict=True)
    ]
    header = ["Task", "Classes", "Most important feature", "Cases", "Positive", "Patients"]
    return Table("tasks", "The tasks. The positive class is named first.", header, rows, 3)
