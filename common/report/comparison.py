"""The report on several scorers of the same cases: models, a study's variants, or readers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import COMPARISON, RunFolder, write_json
from thoraxnet.common.report import performance
from thoraxnet.common.report.analysis import statistics
from thoraxnet.common.report.baselines import baselines_in, compare_with_baselines, separation
from thoraxnet.common.report.cohort import cohort_section
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Section, Table, write_page
from thoraxnet.common.report.single import (
    cautions,
    is_synthetic,
    readers_in,
    shortcuts_allowed,
    subgroup_requests,
)
from thoraxnet.common.report.training import compared_trainings
from thoraxnet.common.report.versus import pairs_table, scorers_table, verdicts
from thoraxnet.common.report.wording import in_sentence, number, sample, with_interval
from thoraxnet.common.stats.delong import auc
from thoraxnet.common.stats.pairs import aligned, compare_pairs, kappa
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError, listing

MOST_SCORERS = 100
ACROSS_FOLDS = (
    "Where two scorers share their folds, the folds' AUCs are also compared by Nadeau and Bengio's "
    "corrected t-test and by Wilcoxon's signed-rank test."
)


def write_comparison(
    tables: Sequence[Predictions],
    classes: Classes,
    out: Path,
    title: str = "Comparison",
    tested: Callable[[str, str], bool] = lambda a, b: True,
    run: RunFolder | None = None,
    notes: Sequence[str] = (),
    compared: Sequence[RunFolder | None] = (),
) -> dict[str, Any]:
    """Write the report on several scorers, and return its `comparison.json`.

    `tested` says which pairs to test. `run` describes the cohort and the methods. `compared` are
    the runs of all the tables, whose warnings and training curves the report repeats.
    """
    models = [table for table in tables if len(set(table.reader)) == 1]
    main = aligned([*models, *_panels([table for table in tables if len(set(table.reader)) > 1])])
    models, panels = main[: len(models)], main[len(models) :]
    members = {panel.name: _readers(panel) for panel in panels}
    readers = [reader for panel in members.values() for reader in panel]
    baselines = _strongest_baselines(main)
    baselines += readers_in(main[0], Options.of(run.config)) if run else []
    names = [table.name for table in (*main, *readers, *baselines)]
    if len(names) > MOST_SCORERS:
        raise InputError(f"{len(names)} scorers are past the limit of {MOST_SCORERS}")
    if len(set(names)) < len(names):
        raise InputError(f"two scorers share a name: {listing(names)}")

    figures = {table.name: summarise(table) for table in (*main, *readers, *baselines)}
    wanted = [*combinations(main, 2), *product(models, readers)] or [*combinations(readers, 2)]
    # The baselines answer another question, so they do not add to the others' correction.
    tests = {
        "pairs": compare_pairs([(a, b) for a, b in wanted if tested(a.name, b.name)]),
        "baselines": compare_with_baselines([*product(models, baselines)]),
    }
    agreement = {name: _mean_kappa(panel) for name, panel in members.items()}
    results = [
        scorers_table(figures),
        *(pairs_table(found, name) for name, found in tests.items() if found),
    ]
    if agreement:
        rows = [[name, str(len(members[name])), number(value)] for name, value in agreement.items()]
        caption = "Agreement within each group: Cohen's kappa, averaged over its pairs of readers."
        results.append(Table("agreement", caption, ["Group", "Readers", "Kappa"], rows))
    areas = {name: metrics["auc"]["value"] or 0 for name, metrics in figures.items()}
    areas |= {b.name: separation(figures[b.name]["auc"]["value"]) for b in baselines}
    best = max(areas, key=areas.__getitem__)
    overall, shown = figures[main[0].name], [*main, *baselines]
    findings = [
        line
        for found in tests.values()
        for line in verdicts(found, overall["cases"]["value"], best)
    ]
    area = with_interval(figures[best]["auc"], lead="95% CI ")
    if areas[best] > (figures[best]["auc"]["value"] or 0):
        area = f"{number(areas[best])} in reverse, from {area}"
    drawn = [
        *performance.roc_plot(shown),
        *performance.fold_boxes(shown),
        *performance.rate_boxes(shown),
    ]
    for request in subgroup_requests(main[0], Options.of(run.config)) if run else ():
        results.append(performance.by_subgroup_table(models, request))
    if run:
        which = (
            f"This describes the variant “{main[0].name}”. The others differ as their names say."
        )
        methods = methods_section(main[0], run, [ACROSS_FOLDS, which])
    else:
        methods = Section("Methods", [f"{statistics(main)} {ACROSS_FOLDS}"])
    trained = {t.name: folder for t, folder in zip(tables, compared, strict=False) if folder}
    page = Page(
        title=title,
        result=f"On {sample(overall)}, the highest AUC is that of {in_sentence(best)}: {area}.",
        findings=[*findings[:10], *notes],
        warnings=all_cautions(tables, [run, *compared]),
        sections=[
            cohort_section(main[0], classes, run),
            Section("Performance", plots=drawn, tables=results),
            performance.calibration(shown),
            compared_trainings(trained),
            methods,
        ],
    )
    write_page(out, page)
    result = {**tests, "scorers": figures, "synthetic": any(map(is_synthetic, tables))}
    result |= {"group_kappa": agreement} if agreement else {}
    write_json(out / COMPARISON, result)
    return result


def all_cautions(tables: Sequence[Predictions], runs: Sequence[RunFolder | None]) -> list[str]:
    """List the warnings of several tables and their runs, each once."""
    lines = dict.fromkeys(line for table in tables for line in cautions(table))
    return [*shortcuts_allowed(runs), *lines]


def _strongest_baselines(tables: Sequence[Predictions]) -> list[Predictions]:
    """Keep one baseline of each kind. Models that read other inputs have other shortcuts."""
    by_name = defaultdict(list)
    for table in tables:
        for baseline in baselines_in(table):
            by_name[baseline.name].append(baseline)
    return [max(found, key=lambda one: separation(auc(one).value)) for found in by_name.values()]


def _panels(tables: Sequence[Predictions]) -> Iterator[Predictions]:
    """Yield each group of readers as one scorer, whose AUC is the mean of theirs."""
    for table in tables:
        source = f", {table.name}" if len(tables) > 1 else ""
        named = replace(table, reader=table.reader + source)
        for group, rows in groups(table.columns.get("group", table.reader * 0)):
            yield named.where(rows, (f"{group} (group)" if group else "All readers") + source)


def _readers(panel: Predictions) -> list[Predictions]:
    """Split a panel into its readers. One who skipped cases is compared on the others."""
    return [panel.where(rows, name) for name, rows in groups(panel.reader)]


def _mean_kappa(readers: list[Predictions]) -> float | None:
    values = [value for pair in combinations(readers, 2) if (value := kappa(*pair)) is not None]
    return float(np.mean(values)) if values else None
