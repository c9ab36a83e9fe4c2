"""The report on a study of several tasks, in each of which a model meets one of its parts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import COMPARISON, RunFolder, write_json
from thoraxnet.common.report import performance
from thoraxnet.common.report.baselines import SHORTCUT, baselines_in, separation
from thoraxnet.common.report.comparison import all_cautions
from thoraxnet.common.report.distance_error import distance_errors, distance_tables
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.page import Page, Plot, Section, Table, write_page
from thoraxnet.common.report.parts import part_of, ranked_features
from thoraxnet.common.report.single import is_synthetic
from thoraxnet.common.report.versus import ALPHA
from thoraxnet.common.report.wording import TITLES, number, p_equals, p_value, with_interval
from thoraxnet.common.stats.calibration import hosmer_lemeshow
from thoraxnet.common.stats.pairs import compare_pairs, holm, rate_gaps, wilcoxon
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.sizes import SIZE

RATES = ("balanced_accuracy", "sensitivity", "specificity")
BASELINES = {SIZE: "size_alone", SHORTCUT: "shortcuts_alone"}
TESTS = (
    "In each task the two are compared by DeLong's test for the AUC, and by Wilcoxon's signed-rank "
    "test across folds for the other metrics. On five folds, Wilcoxon's has little power."
)

Figures = Mapping[str, Mapping[str, Any]]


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
    figures = {table.name: summarise(table) for table in (*tables, *rivals)}
    for pair, table, rival, run in zip(pairs, tables, rivals, runs, strict=True):
        pair |= {
            f"p_{name}": wilcoxon(gaps) for name, gaps in rate_gaps(table, rival, RATES).items()
        }
        areas = {baseline.name: summarise(baseline)["auc"] for baseline in baselines_in(table)}
        figures[table.name] |= {key: areas.get(column) for column, key in BASELINES.items()}
        for scorer in (table, rival):
            shifted = scorer if run.config.calibrate else _at_prevalence(scorer)
            figures[scorer.name]["hosmer_lemeshow_at_prevalence"] = hosmer_lemeshow(shifted)
            figures[scorer.name] |= distance_errors(scorer, run.config.data.task)
    for name in (f"p_{rate}" for rate in RATES):
        for pair, adjusted in zip(pairs, holm([pair[name] for pair in pairs]), strict=True):
            pair[f"{name}_holm"] = adjusted

    gaps = np.array([pair["auc_difference"] or 0 for pair in pairs])
    clear = [pair["auc_difference"] for pair in pairs if pair.get("p_holm", 1) < ALPHA]
    overall = {"auc_difference": float(gaps.mean()), "p_wilcoxon": wilcoxon(gaps)}
    which = f"This describes the task {tables[0].name}. Each task's folder has a report of its own."
    page = Page(
        title=title,
        result=f"Against “{other}”, the model's AUC is clearly higher in "
        f"{sum(gap > 0 for gap in clear)} of {len(pairs)} tasks, and clearly lower in "
        f"{sum(gap < 0 for gap in clear)}.",
        findings=[
            f"Over the tasks, the mean difference is {gaps.mean():+.4f} (Wilcoxon, "
            f"{p_equals(overall['p_wilcoxon'])}). The tasks share cases, so that p is a guide.",
            "“Clearly” is DeLong's test at 5%, after Holm's correction for the number of tasks.",
            *notes,
        ],
        warnings=all_cautions(tables, runs),
        sections=[
            Section(
                "Performance",
                plots=performance.fold_boxes(tables),
                tables=[
                    _areas(pairs, figures, other),
                    _rates(pairs, figures, other),
                    *distance_tables(pairs, figures, other),
                ],
            ),
            Section("Curves", plots=_curves(tables, rivals)),
            Section("Tasks", tables=[_tasks(tables, runs, figures)]),
            methods_section(tables[0], runs[0], [TESTS, which]),
        ],
    )
    write_page(out, page)
    synthetic = any(map(is_synthetic, tables))
    result = {"pairs": pairs, "over_tasks": overall, "scorers": figures, "synthetic": synthetic}
    write_json(out / COMPARISON, result)
    return result


def _curves(tables: Sequence[Predictions], rivals: Sequence[Predictions]) -> list[Plot]:
    """Draw each task's ROC curves and decision curves, of the model and of its part."""
    drawn = []
    for both in zip(tables, rivals, strict=True):
        task = both[0].name
        file = re.sub("[^a-z0-9]", "_", task.lower())
        for plot in (*performance.roc_plot(both), performance.decision_plot(both)):
            drawn.append(Plot(f"{plot.name}_{file}", f"{task}. {plot.caption}", plot.svg))
    return drawn


def _at_prevalence(table: Predictions) -> Predictions:
    """Move probabilities that were learned at even odds to the odds of these cases."""
    share = table.label.mean()
    positive, negative = table.score * share, (1 - table.score) * (1 - share)
    return replace(table, score=positive / (positive + negative))


def _areas(pairs: Sequence[Mapping[str, Any]], figures: Figures, other: str) -> Table:
    rows = [
        [
            pair["a"],
            with_interval(figures[pair["a"]]["auc"]),
            number(pair["auc_b"]),
            with_interval(pair, "auc_difference"),
            *(p_value(pair.get(test)) for test in ("p", "p_holm")),
            *(_baseline_cell(figures[pair["a"]][key]) for key in BASELINES.values()),
        ]
        for pair in pairs
    ]
    header = ["Task", "Model (95% CI)", other, "Difference", "p, DeLong", "p, Holm"]
    header += ["Size alone", "Shortcuts alone"]
    return Table("tasks_auc", "The AUC. Size alone takes larger as positive.", header, rows)


def _baseline_cell(area: Mapping[str, Any] | None) -> str:
    value = area["value"] if area else None
    if value is None:
        return "–"
    if value < 0.5:
        return f"{number(value)} ({number(separation(value))} in reverse)"
    return number(value)


def _rates(pairs: Sequence[Mapping[str, Any]], figures: Figures, other: str) -> Table:
    rows = []
    for pair in pairs:
        both, row = [figures[pair[side]] for side in "ab"], [pair["a"]]
        for rate in RATES:
            row += [
                " / ".join(number(metrics[rate]["value"]) for metrics in both),
                p_value(pair[f"p_{rate}"]),
            ]
        fits = (metrics["hosmer_lemeshow_at_prevalence"].get("p") for metrics in both)
        rows.append([*row, " / ".join(map(p_value, fits))])
    titles = [text for rate in RATES for text in (TITLES[rate], f"p, {TITLES[rate].lower()}")]
    caption = (
        f"The model / “{other}”, with Wilcoxon's p across folds, uncorrected. For Hosmer-Lemeshow, "
        "probabilities that were not calibrated are moved from even odds to the task's prevalence."
    )
    return Table("tasks_rates", caption, ["Task", *titles, "p, Hosmer-Lemeshow"], rows)


def _tasks(tables: Sequence[Predictions], runs: Sequence[RunFolder], figures: Figures) -> Table:
    rows = [
        [
            table.name,
            " against ".join(run.about.classes[::-1]),
            next(iter(ranked_features(run)[1]), "–"),
            *(f"{figures[table.name][n]['value']:,}" for n in ("cases", "positives", "patients")),
        ]
        for table, run in zip(tables, runs, strict=True)
    ]
    header = ["Task", "Classes", "Most important feature", "Cases", "Positive", "Patients"]
    return Table("tasks", "The positive class comes first.", header, rows, 3)
