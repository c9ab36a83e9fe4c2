"""The report on several scorers of the same cases: models, a study's variants, or readers."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import COMPARISON, RunFolder, write_json
from thoraxnet.common.report.analysis import statistics
from thoraxnet.common.report.baselines import (
    as_tested,
    baselines_in,
    compare_with_baselines,
    describe_baseline,
    separation,
)
from thoraxnet.common.report.calibration import calibration_section
from thoraxnet.common.report.cautions import cautions, is_synthetic, shortcuts_allowed
from thoraxnet.common.report.checklist import checklist_section
from thoraxnet.common.report.cohort import cohort_section, describe_differences
from thoraxnet.common.report.folds import compared_folds
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Section, Table, write_page
from thoraxnet.common.report.performance import PATIENT_RULE, roc_plot
from thoraxnet.common.report.single import readers_in
from thoraxnet.common.report.subgroups import (
    compared_subgroups,
    subgroup_metrics,
    subgroup_requests,
)
from thoraxnet.common.report.training import compared_trainings
from thoraxnet.common.report.versus import further_comparisons, pairs_table, scorers_table, verdicts
from thoraxnet.common.report.wording import BY_PATIENT, in_sentence, number, sample, with_interval
from thoraxnet.common.stats.delong import auc
from thoraxnet.common.stats.pairs import Pair, aligned, compare_pairs, kappa, ranked_alike
from thoraxnet.common.stats.patients import by_patient
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError, listing

MOST_SCORERS = 100
MOST_BANDS = 2
"""More confidence bands than these would hide each other."""
MOST_FINDINGS = 10
TEST_TITLES = {"pairs": "Differences in AUC", "baselines": "Differences in AUC from the baselines"}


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
    given = aligned([*models, *_panels([table for table in tables if len(set(table.reader)) > 1])])
    members = {panel.name: _readers(panel) for panel in given[len(models) :]}
    readers = [reader for panel in members.values() for reader in panel]
    options = Options.of(run.config) if run else Options()
    baselines = _strongest_baselines(given)
    how = [describe_baseline(baseline.name, run) for baseline in baselines]
    baselines += readers_in(given[0], options)
    _require_distinct([table.name for table in (*given, *readers, *baselines)])
    ranked = {table.name: table for table in ranked_alike([*given, *readers, *baselines])}
    models, main, readers, baselines = (
        [ranked[table.name] for table in some] for some in (models, given, readers, baselines)
    )

    metrics = {name: summarise(table) for name, table in ranked.items()}
    wanted = [*combinations(main, 2), *product(models, readers)] or [*combinations(readers, 2)]
    pairs = [(a, b) for a, b in wanted if tested(a.name, b.name)]
    # The baselines answer another question, so they do not add to the others' correction.
    tests = {
        "pairs": compare_pairs(pairs, as_given=True),
        "baselines": compare_with_baselines([*product(models, baselines)]),
    }
    all_tests = [*tests["pairs"], *tests["baselines"]]
    baselines = as_tested(baselines, tests["baselines"])
    scorers = {t.name: metrics.get(t.name) or summarise(t) for t in (*main, *readers, *baselines)}
    results = [scorers_table(scorers)]
    results += [pairs_table(found, key, TEST_TITLES[key]) for key, found in tests.items() if found]
    agreement = {name: _mean_kappa(panel) for name, panel in members.items()}
    results += [_agreement_table(agreement, members)] if agreement else []
    patients_section, of_patients = _by_patient([*main, *readers], pairs)
    requests = subgroup_requests(main[0], options) if run else []
    by_subgroup = {t.name: found for t in given if (found := subgroup_metrics(t, requests))}

    best = max(scorers, key=lambda name: scorers[name]["auc"]["value"] or 0)
    area, overall = with_interval(scorers[best]["auc"], lead="95% CI "), scorers[main[0].name]
    cases, shown = overall["cases"]["value"], [*main, *baselines]
    findings = [line for found in tests.values() for line in verdicts(found, cases, best)]
    banded = len(main) if len(main) <= MOST_BANDS else 0
    cohort = cohort_section(given[0], classes, run)
    analysis = [*describe_differences(cohort), statistics(main, all_tests, banded=bool(banded))]
    if run:
        how.insert(
            0, f"This describes “{main[0].name}”. The other variants differ as their names say."
        )
    trained = {t.name: folder for t, folder in zip(tables, compared, strict=False) if folder}
    page = Page(
        title=title,
        result=f"On {sample(overall)}, {in_sentence(best)} had the highest AUC: {area}.",
        findings=[*findings[:MOST_FINDINGS], *notes],
        warnings=[*shortcuts_allowed([run, *compared]), *cautions(tables, compared)],
        sections=[
            cohort,
            Section("Diagnostic performance", plots=roc_plot(shown, banded), tables=results),
            patients_section,
            calibration_section(shown, scorers, banded),
            compared_subgroups(given, by_subgroup),
            methods_section(given[0], run, [" ".join(how), " ".join(analysis)]),
            further_comparisons(scorers, all_tests),
            compared_folds(given),
            compared_trainings(trained),
            checklist_section() if run else None,
        ],
    )
    write_page(out, page)
    result = {**tests, "scorers": metrics, "synthetic": is_synthetic(*tables)}
    more = {"group_kappa": agreement, BY_PATIENT: of_patients, "subgroups": by_subgroup}
    result |= {name: part for name, part in more.items() if part}
    write_json(out / COMPARISON, result)
    return result


def _require_distinct(names: Sequence[str]) -> None:
    if len(names) > MOST_SCORERS:
        raise InputError(f"{len(names)} models and readers are past the limit of {MOST_SCORERS}")
    if len(set(names)) < len(names):
        raise InputError(f"two models or readers share a name: {listing(names)}")


def _by_patient(
    tables: Sequence[Predictions], pairs: Sequence[Pair]
) -> tuple[Section | None, dict[str, Any]]:
    """Repeat the comparison with each patient as one case, if any patient has several."""
    if not tables[0].has_several_cases_a_patient:
        return None, {}
    scorers = {table.name: summarise(by_patient(table)) for table in tables}
    shared = [(by_patient(a.on_cases_of(b)), by_patient(b.on_cases_of(a))) for a, b in pairs]
    tests = compare_pairs(shared, as_given=True)
    title = "Performance by patient"
    shown = [scorers_table(scorers, "scorers_by_patient", title, counted="Patients")]
    if tests:
        shown.append(pairs_table(tests, "pairs_by_patient", "Differences in AUC by patient"))
    section = Section("Results by patient", [PATIENT_RULE], tables=shown)
    return section, {"scorers": scorers, "pairs": tests}


def _agreement_table(
    agreement: Mapping[str, float | None], members: Mapping[str, Sequence[Predictions]]
) -> Table:
    rows = [[name, str(len(members[name])), number(value)] for name, value in agreement.items()]
    caption = "Agreement between readers. It is Cohen's kappa, averaged over each group's pairs."
    return Table("agreement", caption, ["Group", "Readers", "Kappa"], rows)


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
