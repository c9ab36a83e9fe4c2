"""The report on several scorers of the same cases: models, a study's variants, or readers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.report import performance
from thoraxnet.common.report.cohort import cohort_section
from thoraxnet.common.report.methods import STATISTICS, methods_section
from thoraxnet.common.report.page import Page, Section, Table, write_page
from thoraxnet.common.report.record import Record, write_json
from thoraxnet.common.report.single import cautions, is_synthetic, size_alone
from thoraxnet.common.report.versus import pairs_table, scorers_table, verdict
from thoraxnet.common.report.wording import in_sentence, number, sample, with_interval
from thoraxnet.common.stats.pairs import aligned, compare_pairs, kappa
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.labels import Classes

COMPARISON = "comparison.json"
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
    record: Record | None = None,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """`tested` says which pairs to test. `record` describes the cohort and the methods."""
    models = [table for table in tables if len(set(table.reader)) == 1]
    found = list(_panels([table for table in tables if len(set(table.reader)) > 1]))
    panels, members = [panel for panel, _ in found], {panel.name: own for panel, own in found}
    scorers = [*models, *panels, *(reader for own in members.values() for reader in own)]
    if len(scorers) > MOST_SCORERS:
        raise InputError(f"{len(scorers)} scorers are past the limit of {MOST_SCORERS}")
    if len(by_name := {table.name: table for table in aligned(scorers)}) < len(scorers):
        raise InputError(f"two scorers share a name: {listing([table.name for table in scorers])}")
    names = list(by_name)
    main, readers = names[: len(models) + len(panels)], names[len(models) + len(panels) :]
    wanted = [*combinations(main, 2), *product(main[: len(models)], readers)]
    wanted = [pair for pair in wanted or combinations(readers, 2) if tested(*pair)]
    pairs = [(by_name[a], by_name[b]) for a, b in wanted]
    first = by_name[main[0]]
    if size := next(filter(None, (size_alone(by_name[name]) for name in main)), None):
        main.append(size.name)
        by_name[size.name] = size
        pairs += [(by_name[model.name].on_cases_of(size), size) for model in models]

    figures = {name: summarise(table) for name, table in by_name.items()}
    tests = compare_pairs(pairs)
    agreement = {name: _mean_kappa(own) for name, own in members.items()}
    shown = [by_name[name] for name in main]
    results = [scorers_table(figures), *([pairs_table(tests)] if tests else [])]
    if agreement:
        rows = [[name, str(len(members[name])), number(value)] for name, value in agreement.items()]
        caption = "Agreement within each group: Cohen's kappa, averaged over its pairs of readers."
        results.append(Table("agreement", caption, ["Group", "Readers", "Kappa"], rows))
    best = max(main, key=lambda name: figures[name]["auc"]["value"] or 0)
    about_best = [test for test in tests if best in (test["a"], test["b"])]
    where = sample(figures[main[0]])
    area = with_interval(figures[best]["auc"], lead="95% CI ")
    drawn = [*performance.roc_plot(shown), *performance.fold_boxes(shown)]
    if record:
        which = f"This describes {main[0]}. The other variants differ as their names say."
        methods = methods_section(first, record, [ACROSS_FOLDS, which])
    else:
        methods = Section("Methods", [f"{STATISTICS} {ACROSS_FOLDS}"])
    page = Page(
        title=title,
        result=f"On {where}, the highest AUC is that of {in_sentence(best)}: {area}.",
        findings=[*(verdict(test, len(tests) > 1) for test in about_best[:8]), *notes],
        warnings=list(dict.fromkeys(line for table in tables for line in cautions(table))),
        sections=[
            cohort_section(first, classes, record),
            Section("Performance", plots=drawn, tables=results),
            performance.calibration(shown),
            methods,
        ],
    )
    write_page(out, page)
    result = {"pairs": tests, "scorers": figures, "synthetic": any(map(is_synthetic, tables))}
    result |= {"group_kappa": agreement} if agreement else {}
    write_json(out / COMPARISON, result)
    return result


def _panels(tables: Sequence[Predictions]) -> Iterator[tuple[Predictions, list[Predictions]]]:
    """Each group of readers as one scorer, whose AUC is the mean of theirs, and its readers."""
    for table in tables:
        source = f", {table.name}" if len(tables) > 1 else ""
        named = table.columns.get("group", table.reader * 0)
        for group, rows in groups(named):
            panel = table.where(rows, (f"{group} (group)" if group else "All readers") + source)
            yield panel, [panel.where(own, name + source) for name, own in groups(panel.reader)]


def _mean_kappa(readers: list[Predictions]) -> float | None:
    values = [value for pair in combinations(readers, 2) if (value := kappa(*pair)) is not None]
    return float(np.mean(values)) if values else None
