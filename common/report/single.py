"""The report on one model's predictions."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import METRICS, RunFolder, write_json
from thoraxnet.common.report.analysis import statistics
from thoraxnet.common.report.baselines import (
    as_tested,
    baselines_in,
    compare_with_baselines,
    describe_baseline,
)
from thoraxnet.common.report.calibration import calibration_section
from thoraxnet.common.report.cautions import cautions, is_synthetic, shortcuts_allowed
from thoraxnet.common.report.checklist import checklist_section, clear_tables
from thoraxnet.common.report.cohort import cohort_section, describe_differences
from thoraxnet.common.report.detection import run_section
from thoraxnet.common.report.explanations import explanation_sections
from thoraxnet.common.report.folds import folds_section
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Section, write_page
from thoraxnet.common.report.parts import importance_section, parts_section
from thoraxnet.common.report.performance import further_metrics, performance_section
from thoraxnet.common.report.stability import stability_section
from thoraxnet.common.report.subgroups import subgroup_metrics, subgroup_requests, subgroup_section
from thoraxnet.common.report.training import training_section
from thoraxnet.common.report.versus import further_comparisons, pairs_table, scorers_table, verdicts
from thoraxnet.common.report.wording import (
    AT_SPECIFICITY,
    BY_PATIENT,
    KINDS,
    class_names,
    in_sentence,
    of_detection,
    of_patients,
    sample,
    sensitivity_and_specificity,
    with_interval,
)
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED, cross_fitted
from thoraxnet.common.stats.pairs import ranked_alike
from thoraxnet.common.stats.patients import by_patient
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import column_as_scores, once_each
from thoraxnet.common.stats.resampling import sensitivity_at
from thoraxnet.common.stats.scores import Scale
from thoraxnet.common.stats.subgroups import is_missing
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.labels import Classes, has_several_diagnoses


def write_report(
    table: Predictions, classes: Classes, options: Options, out: Path, run: RunFolder | None = None
) -> dict[str, Any]:
    """Write `report.html`, and last of all `metrics.json`, which marks a run as finished."""
    options.check(table.columns)
    metrics = summarise(table)
    if table.has_several_cases_a_patient:
        metrics[BY_PATIENT] = summarise(by_patient(table))
    if wanted := options.at_specificity:
        metrics[AT_SPECIFICITY] = {**sensitivity_at(table, wanted), "specificity": wanted}
    detection, found = run_section(table, run.path) if run else (None, {})
    metrics |= found

    others, how = _comparators(table, options, run)
    if table.has_folds:
        others = ranked_alike([table, *others])[1:]
    by_name = {other.name: other for other in others}
    pairs = [(table, other) for other in others]
    pairs += [(by_name[COMBINED], by_name[CLINICAL])] if COMBINED in by_name else []
    tests = compare_with_baselines(pairs)
    comparators = {other.name: summarise(other) for other in others}
    shown = as_tested(others, tests)
    scorers = {table.name: metrics}
    scorers |= {other.name: comparators.get(other.name) or summarise(other) for other in shown}
    by_subgroup = subgroup_metrics(table, subgroup_requests(table, options))

    kind = run.about.kind if run else ""
    cohort = cohort_section(table, classes, run)
    model_parts, part_metrics = parts_section(table, run) if run else (None, {})
    analysis = [*describe_differences(cohort), statistics([table, *others], tests, banded=True)]
    versus = [scorers_table(scorers), pairs_table(tests)]
    clear = clear_tables(run, table.columns, compared=bool(others)) if run else []
    page = Page(
        title=f"{run.about.paper}: {KINDS[kind][0]}" if run else "Diagnostic performance",
        result=_result(table, metrics, classes, kind),
        findings=[
            *sensitivity_and_specificity(metrics),
            *of_patients(metrics),
            *of_detection(metrics),
            *verdicts(tests, metrics["cases"]["value"]),
        ],
        warnings=[*shortcuts_allowed([run]), *cautions([table], [run])],
        sections=[
            cohort,
            performance_section(table, shown, metrics, classes),
            detection,
            Section("Comparisons", tables=versus) if others else None,
            calibration_section([table, *shown], scorers, banded=1),
            subgroup_section(table, by_subgroup),
            importance_section(run) if run else None,
            stability_section(run),
            *explanation_sections(table, classes, run, options.images),
            methods_section(table, run, [" ".join(how), " ".join(analysis)]),
            further_metrics(table, metrics),
            further_comparisons(scorers, tests),
            folds_section(table),
            model_parts,
            training_section(run, table) if run else None,
            checklist_section(clear) if run else None,
        ],
    )
    write_page(out, page)
    if len(set(table.threshold)) == 1 and table.has_threshold:
        metrics["threshold"] = {"value": float(table.threshold[0])}
    metrics |= (run.about.figures if run else {}) | {"synthetic": is_synthetic(table)}
    more = {"comparators": comparators, "pairs": tests, "subgroups": by_subgroup}
    metrics |= {name: part for name, part in (more | {"parts": part_metrics}).items() if part}
    write_json(out / METRICS, metrics)
    return metrics


def _comparators(
    table: Predictions, options: Options, run: RunFolder | None
) -> tuple[list[Predictions], list[str]]:
    """Return the other scorers of these cases, and a sentence on each for the methods."""
    others = baselines_in(table)
    how = [describe_baseline(baseline.name, run) for baseline in others]
    trained_with = Options.of(run.config).covariates if run else ()
    named = ", ".join(options.covariates)
    as_trained = set(options.covariates) == set(trained_with)
    if options.covariates and as_trained and COMBINED in table.columns:
        stored = [column_as_scores(table, name, Scale()) for name in (CLINICAL, COMBINED)]
        others += [replace(model, threshold=model.threshold * np.nan) for model in stored]
        how.append(
            f"The clinical model was a ridge logistic regression on {named}, fitted on the "
            "training cases. It was combined with the image score on the validation cases."
        )
    elif options.covariates:
        others += cross_fitted(table, options.covariates)
        how.append(
            f"The clinical models were ridge logistic regressions on {named}, without and with the "
            "image score. They were evaluated on these cases by five-fold cross-validation."
        )
    if readers := readers_in(table, options):
        columns = ", ".join(f"“{reader.name}”" for reader in readers)
        cut = f", with {options.scale.cut} or higher taken as positive" if options.scale.cut else ""
        how.append(f"The model was compared with the readers' assessments in {columns}{cut}.")
    return others + readers, how


def readers_in(table: Predictions, options: Options) -> list[Predictions]:
    if not options.readers:
        return []
    cases = once_each(table)
    named = [name for name in options.readers if not is_missing(cases.columns[name]).all()]
    return [column_as_scores(cases, name, options.scale) for name in named]


def _result(table: Predictions, metrics: Mapping[str, Any], classes: Classes, kind: str) -> str:
    held_out = kind in ("fit", "test") or (kind == "crossval" and table.folds_share_cases)
    opening = "On" if held_out or not kind else KINDS[kind][1]
    where = f"{opening} {sample(metrics, 'held-out case' if held_out else 'case')}"
    if metrics["auc"]["value"] is None:
        return f"{where}, the AUC is {with_interval(metrics['auc'])}."
    negative, positive = class_names(classes)
    if has_several_diagnoses(classes):
        negative = "the other diagnoses"
    elif positive == "positive":
        negative += " cases"
    area = with_interval(metrics["auc"], lead="95% CI ")
    who = in_sentence(table.name)
    return f"{where}, {who} distinguished {positive} from {negative} with an AUC of {area}."
