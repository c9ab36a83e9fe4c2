"""The sections on what a model is made of: its parts, and the features that it leans on."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from thoraxnet.common.formats.run_folder import IMPORTANCES, PART, RunFolder
from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section, Table
from thoraxnet.common.report.performance import decision_plot, roc_plot
from thoraxnet.common.report.stability import feature_iccs
from thoraxnet.common.report.versus import pairs_table, scorers_table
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
    figures = {part.name: summarise(part) for part in parts}
    tests = compare_pairs([(table, part) for part in parts])
    scorers = replace(scorers_table(figures), name="parts")
    text = ["Each part comes from the same training, and is called at the model's threshold."]
    drawn = [*roc_plot([table, *parts]), decision_plot([table, *parts])]
    drawn = [replace(plot, name=f"parts_{plot.name}") for plot in drawn]
    section = Section(
        "Parts of the model", text, drawn, [scorers, pairs_table(tests, "part_pairs")]
    )
    return section, {test["b"]: figures[test["b"]] | {"pair": test} for test in tests}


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
        "Each measure as a share of its highest value, over all folds. A star marks a mean above "
        f"{HIGH}. Permutation is the fall in the validation AUC; the others use the training cases."
    )
    header = ["Feature", *titles, "Mean"]
    if iccs := feature_iccs(run):
        header.append("ICC")
        caption += " The ICC says how well a feature keeps its value under another mask."
        rows = [[*row, number(iccs.get(name))] for row, name in zip(rows, features, strict=False)]
    svg = plots.bars(dict([*features.items()][:DRAWN]), titles, "Importance")
    return Section(
        "Feature importance",
        plots=[Plot("importances", "The features with the highest mean importance.", svg)],
        tables=[Table("importances", caption, header, rows)],
    )
