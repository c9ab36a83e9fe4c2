"""The sections on what a model is made of: its parts, and the features that it leans on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import IMPORTANCES, PART, RunFolder
from thoraxnet.common.report import plots
from thoraxnet.common.report.calibration import decision_plot
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.performance import roc_plot
from thoraxnet.common.report.stability import feature_iccs
from thoraxnet.common.report.versus import FURTHER, pairs_table, scorers_table
from thoraxnet.common.report.wording import number
from thoraxnet.common.stats.pairs import compare_pairs
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.scores import numbers
from thoraxnet.common.stats.summary import summarise

DRAWN, LISTED = 5, 15
HIGH = 0.75


def part_of(table: Predictions, column: str, name: str) -> Predictions:
    """Make a scorer of one part, at the model's own threshold."""
    return replace(table, name=name, score=numbers(table.columns[PART + column]))


def parts_section(table: Predictions, run: RunFolder) -> tuple[Section | None, dict[str, Any]]:
    """Make the section on parts, and return each part's metrics and test against the whole."""
    parts = [part_of(table, column, title) for column, title in run.about.parts.items()]
    if not parts:
        return None, {}
    scorers = {part.name: summarise(part) for part in parts}
    tests = compare_pairs([(table, part) for part in parts])
    shown = [
        scorers_table(scorers, "parts", "Performance of each part"),
        scorers_table(scorers, "parts_further", "Further metrics of each part", FURTHER),
        pairs_table(tests, "part_pairs", "Differences in AUC between the model and its parts"),
    ]
    text = [
        "The model combines several parts, which were trained together. Here each part is "
        "evaluated alone, at the threshold of the whole model."
    ]
    drawn = [*roc_plot([table, *parts]), decision_plot([table, *parts])]
    drawn = [replace(plot, name=f"parts_{plot.name}") for plot in drawn]
    section = Section("Parts of the model", text, drawn, shown, folded=True)
    return section, {test["b"]: scorers[test["b"]] | {"pair": test} for test in tests}


def ranked_features(run: RunFolder) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the measures, and each feature's as shares of the highest, best mean first."""
    rows = [row for training in run.trainings for row in training.rows(IMPORTANCES, "feature")]
    measures = [name for name in rows[0] if name != "feature"] if rows else []
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(measures)))
    for row in rows:
        sums[row["feature"]] += numbers([row[name] for name in measures])
    highest = np.max([*sums.values()], axis=0, initial=1e-300)
    shares = {name: values.clip(0) / highest for name, values in sums.items()}
    return measures, dict(sorted(shares.items(), key=lambda item: -item[1].mean()))


def importance_section(run: RunFolder) -> Section | None:
    measures, features = ranked_features(run)
    if not features:
        return None
    titles = [name.replace("_", " ").capitalize().replace("Lasso", "LASSO") for name in measures]
    rows = [
        [f"{name} *" if shares.mean() > HIGH else name, *map(number, (*shares, shares.mean()))]
        for name, shares in [*features.items()][:LISTED]
    ]
    caption = (
        "The most important features. Each measure is scaled so that its top feature has 1, and a "
        f"star marks a mean above {HIGH}. Permutation importance is the fall in the validation AUC "
        "when a feature is shuffled. The other measures come from the training cases."
    )
    header = ["Feature", *titles, "Mean"]
    if iccs := feature_iccs(run):
        header.append("ICC")
        caption += " The ICC says how well a feature keeps its value under another mask."
        rows = [[*row, number(iccs.get(name))] for row, name in zip(rows, features, strict=False)]
    drawing = plots.bars(dict([*features.items()][:DRAWN]), titles, "Importance")
    return Section(
        "Feature importance",
        plots=[Plot("importances", "The features with the highest mean importance.", drawing)],
        tables=[Table("importances", caption, header, rows)],
    )
