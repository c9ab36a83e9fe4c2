"""The report on one model's predictions."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import METRICS, RunFolder, write_json
from thoraxnet.common.report import performance
from thoraxnet.common.report.baselines import METHODS, baselines_in, compare_with_baselines
from thoraxnet.common.report.cohort import cohort_section
from thoraxnet.common.report.detection import run_section
from thoraxnet.common.report.explanations import explanation_sections
from thoraxnet.common.report.methods import methods_section
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.page import Page, Section, write_page
from thoraxnet.common.report.parts import importance_section, parts_section
from thoraxnet.common.report.training import training_section
from thoraxnet.common.report.versus import pairs_table, scorers_table, verdicts
from thoraxnet.common.report.wording import (
    AT_SPECIFICITY,
    KINDS,
    in_sentence,
    of_detection,
    sample,
    with_interval,
)
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED, cross_fitted
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.reading import column_as_scores, once_each
from thoraxnet.common.stats.resampling import sensitivity_at
from thoraxnet.common.stats.scores import Scale
from thoraxnet.common.stats.subgroups import (
    as_measurement,
    is_missing,
    parse_subgroup,
)
from thoraxnet.common.stats.summary import summarise
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.cohort.sizes import SIZE
from thoraxnet.data.phantoms.lesions import SYNTHETIC

SHORTCUTS_ALLOWED = (
    "Run with --data.allow_shortcuts true: something outside the lesion may give the label away, "
    "so these results may not hold for other patients."
)


def write_report(
    table: Predictions, classes: Classes, options: Options, out: Path, run: RunFolder | None = None
) -> dict[str, Any]:
    """Write `report.html`, and last of all `metrics.json`, which marks a run as finished."""
    options.check(table.columns)
    figures = summarise(table)
    others, how = _comparators(table, options, run)
    by_name = {other.name: other for other in others}
    pairs = [(table, other) for other in others]
    pairs += [(by_name[COMBINED], by_name[CLINICAL])] if COMBINED in by_name else []
    tests = compare_with_baselines(pairs)
    their_figures = {other.name: summarise(other) for other in others}
    by_subgroup = performance.subgroup_metrics(table, subgroup_requests(table, options))

    versus = [scorers_table({table.name: figures} | their_figures), pairs_table(tests)]
    kind = run.about.kind if run else ""
    model_parts, part_figures = parts_section(table, run) if run else (None, {})
    detection, found = run_section(table, run.path) if run else (None, {})
    figures |= found
    if wanted := options.at_specificity:
        figures[AT_SPECIFICITY] = {**sensitivity_at(table, wanted), "specificity": wanted}
    page = Page(
        title=f"{run.about.paper}: {KINDS[kind][0]}" if run else "Diagnostic performance",
        result=_result(table, figures, classes, kind),
        findings=[
            *_at_threshold(figures),
            *of_detection(figures),
            *verdicts(tests, figures["cases"]["value"]),
        ],
        warnings=[*shortcuts_allowed([run]), *cautions(table, kind)],
        sections=[
            cohort_section(table, classes, run),
            performance.discrimination(table, others, figures, classes),
            detection,
            Section("Against other scorers", tables=versus) if others else None,
            model_parts,
            *explanation_sections(table, classes, run, options.images),
            importance_section(run) if run else None,
            performance.calibration([table, *others], figures["hosmer_lemeshow"]),
            performance.folds(table),
            performance.subgroup_section(by_subgroup, table.has_folds),
            training_section(run, table) if run else None,
            methods_section(table, run, how),
        ],
    )
    write_page(out, page)
    if len(set(table.threshold)) == 1 and table.has_threshold:
        figures["threshold"] = {"value": float(table.threshold[0])}
    figures |= (run.about.figures if run else {}) | {"synthetic": is_synthetic(table)}
    parts = {"comparators": their_figures, "pairs": tests, "subgroups": by_subgroup}
    parts["parts"] = part_figures
    figures |= {name: part for name, part in parts.items() if part}
    write_json(out / METRICS, figures)
    return figures


def subgroup_requests(table: Predictions, options: Options) -> list[str]:
    """List the subgroups that were asked for, and lesion size wherever it is known."""
    asked = SIZE in [parse_subgroup(request)[0] for request in options.subgroups]
    known = SIZE in table.columns and as_measurement(table.columns[SIZE]) is not None
    return [*options.subgroups, SIZE] if known and not asked else [*options.subgroups]


def is_synthetic(table: Predictions) -> bool:
    return any(cell.lower() == "true" for cell in set(table.columns.get("synthetic", ())))


def shortcuts_allowed(runs: Iterable[RunFolder | None]) -> list[str]:
    """Return a warning if any of these runs was told to go on in spite of shortcuts."""
    allowed = any(run.config.data.allow_shortcuts for run in runs if run)
    return [SHORTCUTS_ALLOWED] if allowed else []


def cautions(table: Predictions, kind: str = "") -> list[str]:
    """List the reasons to distrust a table's results, for the top of a report."""
    found = [SYNTHETIC] if is_synthetic(table) else []
    if kind == "validate":
        found.append("These cases chose the checkpoint and the threshold, so the figures flatter.")
    if kind == "calibrate":
        found.append("These cases set the calibration and the threshold, so those results flatter.")
    if table.has_folds:
        in_folds, in_passes = (
            set(zip(k, table.cluster, strict=True)) for k in (table.cells, table.passes)
        )
        if len(in_folds) > len(in_passes):
            found.append(f"In {table.name}, some patients are in several folds: the split leaks.")
    return found


def _comparators(
    table: Predictions, options: Options, run: RunFolder | None
) -> tuple[list[Predictions], list[str]]:
    """Return the other scorers of these cases, and a sentence on each for the methods."""
    others = baselines_in(table)
    how = [METHODS[baseline.name] for baseline in others]
    trained_with = Options.of(run.config).covariates if run else ()
    named = ", ".join(options.covariates)
    as_trained = set(options.covariates) == set(trained_with)
    if options.covariates and as_trained and COMBINED in table.columns:
        stored = [column_as_scores(table, name, Scale()) for name in (CLINICAL, COMBINED)]
        others += [replace(model, threshold=model.threshold * np.nan) for model in stored]
        how.append(
            f"The clinical model is a ridge logistic regression on {named}, fitted on the training "
            "cases, and was combined with the image score on the validation cases."
        )
    elif options.covariates:
        others += cross_fitted(table, options.covariates)
        how.append(
            f"The clinical models are ridge logistic regressions on {named}, without and with the "
            "image score. Each patient was scored by models fitted on the table's other folds."
        )
    return others + readers_in(table, options), how


def readers_in(table: Predictions, options: Options) -> list[Predictions]:
    if not options.readers:
        return []
    cases = once_each(table)
    named = [name for name in options.readers if not is_missing(cases.columns[name]).all()]
    return [column_as_scores(cases, name, options.scale) for name in named]


def _result(table: Predictions, figures: dict[str, Any], classes: Classes, kind: str) -> str:
    held_out = kind in ("fit", "test") or (kind == "crossval" and table.folds_share_cases)
    opening = "On" if held_out or not kind else KINDS[kind][1]
    where = f"{opening} {sample(figures, 'held-out case' if held_out else 'case')}"
    if figures["auc"]["value"] is None:
        return f"{where}, the AUC is {with_interval(figures['auc'])}."
    negative, positive = ("negative", "positive cases") if tuple(classes) == ("0", "1") else classes
    who = in_sentence(table.name)
    area = with_interval(figures["auc"], lead="95% CI ")
    return f"{where}, {who} told {positive} from {negative} with an AUC of {area}."


def _at_threshold(figures: dict[str, Any]) -> list[str]:
    both = [figures[name] for name in ("sensitivity", "specificity")]
    if any(figure["value"] is None for figure in both):
        return []
    return [
        "At the threshold, sensitivity is {} and specificity is {}.".format(
            *map(with_interval, both)
        )
    ]
