"""The reports on segmenters: one alone, or several on the same cases."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import COMPARISON, METRICS, RunFolder, write_json
from thoraxnet.common.report import plots
from thoraxnet.common.report.analysis import overlap_statistics
from thoraxnet.common.report.cautions import cautions, is_synthetic
from thoraxnet.common.report.checklist import checklist_section
from thoraxnet.common.report.cohort import cohort_section, describe_differences
from thoraxnet.common.report.gallery import OVERLAYS, SHOWN, exhibited
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Plot, Section, Table, write_page
from thoraxnet.common.report.subgroups import subgroup_requests
from thoraxnet.common.report.training import training_section
from thoraxnet.common.report.wording import KINDS, column_title, p_value, sample, with_interval
from thoraxnet.common.stats.overlap import MEASURES, compare_dice, mean_metrics
from thoraxnet.common.stats.pairs import aligned
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.subgroups import parse_subgroup, subgroups


def write_segmentation(
    table: Predictions, options: Options, out: Path, run: RunFolder
) -> dict[str, Any]:
    """Write the report on one segmenter, and last of all its `metrics.json`."""
    options.check(table.columns)
    overall, kind = mean_metrics(table), run.about.kind
    by_subgroup = {
        parse_subgroup(request)[0]: {
            part.name: mean_metrics(part) for part in subgroups(table, request)
        }
        for request in subgroup_requests(table, options)
    }
    rows = {"All": overall} | {
        f"{column_title(column)}: {level}": metrics
        for column, levels in by_subgroup.items()
        for level, metrics in levels.items()
    }
    histogram = plots.histogram(table.score, np.linspace(0, 1, 21), ("Dice", "Cases (%)"))
    caption = (
        "Distribution of the Dice coefficient. 1 is a perfect overlap with the reference mask."
    )
    drawn = [Plot("dice", caption, histogram), *_fold_boxes([table])]
    cohort = cohort_section(table, run.about.classes, run)
    analysis = " ".join([*describe_differences(cohort), overlap_statistics([table])])
    dice = with_interval(overall["dice"], lead="95% CI ")
    legend = "The reference outline is green, and the model's mask is yellow."
    legend += "" if run.config.explain else " To see the images too, run with --explain true."
    overlays = [picture for group in OVERLAYS for picture in exhibited(run, group, SHOWN)]
    allowed = options.images or not run.config.explain
    page = Page(
        title=f"{run.about.paper}: segmentation, {KINDS[kind][0]}",
        result=f"On {sample(overall)}, the mean Dice coefficient was {dice}.",
        findings=[],
        warnings=cautions([table], [run]),
        sections=[
            cohort,
            Section("Performance", plots=drawn, tables=[_overlap_table("Subgroup", rows)]),
            Section("Examples", [legend], pictures=overlays) if allowed else None,
            methods_section(table, run, [analysis], segments=True),
            training_section(run),
            checklist_section(),
        ],
    )
    write_page(out, page)
    overall = overall | run.about.figures | {"synthetic": is_synthetic(table)}
    write_json(out / METRICS, overall | ({"subgroups": by_subgroup} if by_subgroup else {}))
    return overall


def compare_segmenters(
    tables: Sequence[Predictions],
    out: Path,
    run: RunFolder,
    title: str,
    tested: Callable[[str, str], bool],
    notes: Sequence[str],
) -> dict[str, Any]:
    """Write the report on several segmenters, and return its `comparison.json`."""
    tables = aligned(tables)
    scorers = {table.name: mean_metrics(table) for table in tables}
    pairs = compare_dice([(a, b) for a, b in combinations(tables, 2) if tested(a.name, b.name)])

    def means(pair: Mapping[str, Any]) -> list[float]:
        return [round(scorers[pair[side]]["dice"]["value"], 3) for side in "ab"]

    rows = [
        [
            pair["a"],
            pair["b"],
            *(f"{mean:.3f}" for mean in means(pair)),
            with_interval({**pair, "value": means(pair)[0] - means(pair)[1]}),
            p_value(pair["p_holm"]),
        ]
        for pair in pairs
    ]
    header = ["A", "B", "Dice of A", "Dice of B", "A − B (95% CI)", "p"]
    how = "paired t-tests, with the patient as the unit"
    how += ", adjusted by Holm's method" if len(pairs) > 1 else ""
    tests = Table("pairs", f"Differences in Dice. The p-values are from {how}.", header, rows, 2)
    analysis = [
        f"This describes “{tables[0].name}”.",
        f"{overlap_statistics(tables)} Models were compared by {how}.",
    ]
    best = max(scorers, key=lambda name: scorers[name]["dice"]["value"])
    dice = with_interval(scorers[best]["dice"], lead="95% CI ")
    page = Page(
        title=title,
        result=f"On {sample(scorers[best])}, {best} had the highest mean Dice: {dice}.",
        findings=notes,
        warnings=cautions(tables, [run]),
        sections=[
            Section(
                "Performance", [], _fold_boxes(tables), [_overlap_table("Model", scorers), tests]
            ),
            methods_section(tables[0], run, analysis, segments=True),
        ],
    )
    write_page(out, page)
    result = {"pairs": pairs, "scorers": scorers, "synthetic": is_synthetic(*tables)}
    write_json(out / COMPARISON, result)
    return result


def _overlap_table(what: str, by_name: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [
        [name, f"{metrics['cases']['value']:,}", *(with_interval(metrics[m]) for m in MEASURES)]
        for name, metrics in by_name.items()
    ]
    caption = "Agreement with the reference masks. Values are means over the cases (95% CI)."
    return Table("overlap", caption, [what, "Cases", *MEASURES.values()], rows)


def _fold_boxes(tables: Sequence[Predictions]) -> list[Plot]:
    means = {t.name: [t.score[rows].mean() for _, rows in groups(t.cells)] for t in tables}
    if len(means[tables[0].name]) < 2:
        return []
    return [Plot("folds", "The mean Dice of each fold.", plots.boxes(means, "Dice"))]
