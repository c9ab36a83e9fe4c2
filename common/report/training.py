"""The section on how training went, from a run's logs."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from thoraxnet.common.formats.run_folder import FEATURES, TRAINING, RunFolder
from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section
from thoraxnet.common.report.performance import roc_plot
from thoraxnet.common.report.plots import Line
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.scores import numbers

CURVES = {
    "train/loss": "Training loss",
    "val/loss": "Validation loss",
    "val/auc": "Validation AUC",
    "val/dice": "Validation Dice",
}
ACCURACIES = {
    "train/accuracy": "Training accuracy",
    "val/uncalibrated_accuracy": "Validation accuracy",
}
ACCURACY_RULE = (
    " Here accuracy is measured at a probability of 0.5, before calibration. Training accuracy is "
    "that on the images as the model saw them, after any balancing and augmentation."
)

Log = dict[str, dict[int, float]]
"""Each logged name's value by epoch."""


def training_section(run: RunFolder, test: Predictions | None = None) -> Section | None:
    """Make the section on one model's training. `test` goes beside the training cases' ROC."""
    trainings = run.trainings
    logs = [_log(training) for training in trainings] if run.about.in_epochs else []
    drawn = []
    for name, title in CURVES.items():
        drawn += _by_epoch(name, title, {"": [log[name] for log in logs]})
    both = {title: [log[name] for log in logs] for name, title in ACCURACIES.items()}
    drawn += _by_epoch("accuracy", "Accuracy", both, ACCURACY_RULE)
    drawn += _tracked(logs) if logs else []
    drawn += _training_roc(trainings, test) if test else []
    areas = [row["auc"] for training in trainings for row in training.rows(FEATURES, "auc")]
    if areas:
        strength = 0.5 + np.abs(np.array(areas, float) - 0.5)
        caption = (
            "AUCs of the features that the network learned. Each feature was used alone as a score "
            f"for the test cases, in its better direction. {(strength > 0.8).mean():.1%} of them "
            f"are above 0.8, and {(strength > 0.9).mean():.1%} are above 0.9."
        )
        drawing = plots.histogram(strength, np.linspace(0.5, 1, 21), ("AUC", "Features (%)"))
        drawn.append(Plot("features", caption, drawing))
    return Section("Training", plots=drawn, folded=True) if drawn else None


def compared_trainings(runs: Mapping[str, RunFolder]) -> Section | None:
    """Draw the training curves of several models, each as the mean over its folds."""
    logs = {
        model: [_log(training) for training in run.trainings]
        for model, run in runs.items()
        if run.about.in_epochs
    }
    averaged = " Each line is the mean over a model's trainings."
    averaged = averaged if any(len(folds) > 1 for folds in logs.values()) else ""
    drawn = []
    for name, title in (ACCURACIES | {"train/loss": CURVES["train/loss"]}).items():
        means = {model: [_mean([log[name] for log in folds])] for model, folds in logs.items()}
        rule = ACCURACY_RULE if name in ACCURACIES else " Compare only the same loss function."
        drawn += _by_epoch(name, title, means, averaged + rule)
    return Section("Training", plots=drawn, folded=True) if drawn else None


def _mean(curves: Sequence[Mapping[int, float]]) -> dict[int, float]:
    """Average curves over the epochs that all of them reached."""
    epochs = [epoch for epoch in curves[0] if all(epoch in curve for curve in curves)]
    return {epoch: float(np.mean([curve[epoch] for curve in curves])) for epoch in epochs}


def _by_epoch(
    file: str, title: str, series: Mapping[str, Sequence[Mapping[int, float]]], remark: str = ""
) -> list[Plot]:
    """Draw each series in one colour, with a line for each of its folds that logged it."""
    lines = []
    for colour, (label, folds) in enumerate(series.items()):
        for fold, curve in enumerate(filter(None, folds)):
            epochs, values = zip(*sorted(curve.items()), strict=True)
            marker = "o" if len(epochs) == 1 else ""
            lines.append(
                Line(epochs, values, "" if fold else label, colour, marker, faint=len(folds) > 1)
            )
    if not lines:
        return []
    ending = ". There is one line for each fold." if any(line.faint for line in lines) else "."
    drawing = plots.lines(lines, ("Epoch", title), (None, None))
    return [Plot(file, f"{title} by epoch{ending}{remark}", drawing)]


def _tracked(logs: Sequence[Log]) -> list[Plot]:
    """Draw a plot for each group of learned numbers, such as `pi/resnet50` and `pi/vgg16`."""
    names = [name for name, curve in logs[0].items() if curve and name.count("/") == 1]
    drawn = []
    for group in sorted({name.split("/")[0] for name in names} - {"train", "val"}):
        series = {
            name.split("/")[1]: [log[name] for log in logs]
            for name in names
            if name.startswith(f"{group}/")
        }
        drawn += _by_epoch(f"learned_{group}", "Weight π" if group == "pi" else group, series)
    return drawn


def _training_roc(trainings: Sequence[RunFolder], test: Predictions) -> list[Plot]:
    """Draw the ROC curve of the training cases beside the test's, if the run scored them."""
    scored = [training.rows(TRAINING, "label", "score") for training in trainings]
    if not all(scored):
        return []
    rows = [row for fold in scored for row in fold]
    labels, scores = (numbers([row[name] for row in rows]) for name in ("label", "score"))
    models = texts(number for number, fold in enumerate(scored) for _ in fold)
    fitted = replace(Predictions.plain(labels.astype(int), scores), name="Training", fold=models)
    caption = (
        "ROC curves of the training and the test cases. The training curve is no measure of "
        "performance. A wide gap between the two is a sign of overfitting."
    )
    drawn = roc_plot([fitted, replace(test, name="Test")])
    return [Plot("roc_training", caption, plot.drawing) for plot in drawn]


def _log(training: RunFolder) -> Log:
    """Read a training's logs. A resumed run has several, and the later overrides the earlier."""
    found: Log = defaultdict(dict)
    for path in sorted(training.path.glob("logs/*/metrics.csv"), key=lambda p: (len(str(p)), p)):
        # Not `read_table`, which would refuse the empty or cut-off log of a killed run.
        for row in csv.DictReader(path.read_text().split("\n")[:-1]):
            for name in row:
                if "/" in (name or "") and row[name] and row.get("epoch"):
                    found[name][int(row["epoch"])] = float(row[name])
    return found
