"""The reports on segmenters: one alone, or several on the same cases."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import (
    COMPARISON,
    METRICS,
    RunFolder,
    write_json,
)
from thoraxnet.common.report import plots
from thoraxnet.common.report.cohort import cohort_section
from thoraxnet.common.report.comparison import all_cautions
from thoraxnet.common.report.gallery import OVERLAYS, SHOWN, exhibited
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Plot, Section, Table, write_page
from thoraxnet.common.report.single import cautions, is_synthetic, subgroup_requests
from thoraxnet.common.report.training import training_section
from thoraxnet.common.report.wording import KINDS, p_value, sample, scorer, with_interval
from thoraxnet.common.stats.overlap import MEASURES, compare_dice, mean_metrics
from thoraxnet.common.stats.pairs import aligned
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.subgroups import parse_subgroup, subgroups


def write_segmentation(
    table: Predictions, options: Options, out: Path, run: RunFolder
) -> dict[str, Any]:
    options.check(table.columns)
    figures, kind = mean_metrics(table), run.about.kind
    by_subgroup = {
        parse_subgroup(request)[0]: {
            part.name: mean_metrics(part) for part in subgroups(table, request)
        }
        for request in subgroup_requests(table, options)
    }
    rows = {"All": figures} | {
        f"{scorer(column).removesuffix(' alone')}: {level}": metrics
        for column, levels in by_subgroup.items()
        for level, metrics in levels.items()
    }
    svg = plots.histogram(table.score, np.linspace(0, 1, 21), ("Dice", "Cases (%)"))
    drawn = [Plot("dice", "Each case's Dice.", svg), *_fold_boxes([table])]
    dice = with_interval(figures["dice"], lead="95% CI ")
    legend = "The true outline is green, and the model's mask is yellow."
    legend += "" if run.config.explain else " --explain true puts the pictures under them."
    overlays = [picture for group in OVERLAYS for picture in exhibited(run, group, SHOWN)]
    allowed = options.images or not run.config.explain
    page = Page(
        title=f"{run.about.paper}: segmentation, {KINDS[kind][0]}",
        result=f"On {sample(figures)}, the mean Dice is {dice}.",
        findings=[],
        warnings=cautions(table, kind),
        sections=[
            cohort_section(table, run.about.classes, run),
            Section("Performance", plots=drawn, tables=[_figures_table("Subgroup", rows)]),
            Section("Overlays", [legend], pictures=overlays) if allowed else None,
            training_section(run),
            methods_section(table, run, [], segments=True),
        ],
    )
    write_page(out, page)
    figures = figures | run.about.figures | {"synthetic": is_synthetic(table)}
    write_json(out / METRICS, figures | ({"subgroups": by_subgroup} if by_subgroup else {}))
    return figures


def compare_segmenters(
    tables: Sequence[Predictions],
    out: Path,
    run: RunFolder,
    title: str = "Comparison",
    tested: Callable[[str, str], bool] = lambda a, b: True,
) -> dict[str, Any]:
    tables = aligned(tables)
    figures = {table.name: mean_metrics(table) for table in tables}
    pairs = compare_dice([(a, b) for a, b in combinations(tables, 2) if tested(a.name, b.name)])
    rows = [
        [
            pair["a"],
            pair["b"],
            with_interval(pair, "dice_difference"),
            p_value(pair["p"]),
            p_value(pair["p_holm"]),
        ]
        for pair in pairs
    ]
    header = ["A", "B", "Dice, A − B (95% CI)", "p", "p, Holm"]
    tests = Table("pairs", "Paired t-tests, with the patient as the unit.", header, rows, 2)
    best = max(figures, key=lambda name: figures[name]["dice"]["value"])
    dice = with_interval(figures[best]["dice"], lead="95% CI ")
    page = Page(
        title=title,
        result=f"On {sample(figures[best])}, the highest Dice is that of {best}: {dice}.",
        findings=[],
        warnings=all_cautions(tables, []),
        sections=[
            Section(
                "Performance", [], _fold_boxes(tables), [_figures_table("Model", figures), tests]
            ),
            methods_section(tables[0], run, [f"This describes “{tables[0].name}”."], segments=True),
        ],
    )
    write_page(out, page)
    result = {"pairs": pairs, "scorers": figures, "synthetic": any(map(is_synthetic, tables))}
    write_json(out / COMPARISON, result)
    return result


def _figures_table(what: str, figures: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        [
            name,
            f"{metrics['cases']['value']:,}",
            *(with_interval(metrics[figure]) for figure in MEASURES),
        ]
        for name, metrics in figures.items()
    ]
    caption = "Means over cases, with their 95% intervals, on whole pictures at their own size."
    return Table("overlap", caption, [what, "Cases", *MEASURES.values()], rows)


def _fold_boxes(tables: Sequence[Predictions]) -> list[Plot]:
    means = {t.name: [t.score[rows].mean() for _, rows in groups(t.cells)] for t in tables}
    several = len(means[tables[0].name]) > 1
    return (
        [Plot("folds", "The mean Dice of each fold.", plots.boxes(means, "Dice"))]
        if several
        else []
    )
