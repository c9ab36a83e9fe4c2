"""The section on how training went, from a run's logs."""

import csv
import re
from collections import defaultdict

import numpy as np

from thoraxnet.common.formats.run_folder import FEATURES, RunFolder
from thoraxnet.common.report import plots
from thoraxnet.common.report.page import Plot, Section
from thoraxnet.common.report.plots import Line

CURVES = {"train/loss": "Training loss", "val/loss": "Validation loss", "val/auc": "Validation AUC"}
CURVES["val/dice"] = "Validation Dice"


def training_section(run: RunFolder) -> Section | None:
    trainings = run.trainings
    logs = [_log(training) for training in trainings]
    drawn = []
    for name, title in CURVES.items():
        curves = [list(zip(*sorted(log[name].items()), strict=True)) for log in logs if log[name]]
        marker = "o" if all(len(epochs) == 1 for epochs, _ in curves) else ""
        each = [Line(x, y, marker=marker, faint=len(curves) > 1) for x, y in curves]
        if each and run.about.in_epochs:
            caption = f"{title} by epoch" + (", one line a fold." if len(each) > 1 else ".")
            svg = plots.lines(each, ("Epoch", title), (None, None))
            drawn.append(Plot(name.replace("/", "_"), caption, svg))
    drawn += _tracked(logs) if run.about.in_epochs else []
    areas = [row["auc"] for training in trainings for row in training.rows(FEATURES, "auc")]
    if areas:
        strength = 0.5 + np.abs(np.array(areas, float) - 0.5)
        caption = (
            "The AUC of each learned feature alone on the scored cases, taken in its better "
            f"direction: {(strength > 0.8).mean():.1%} exceed 0.8, and "
            f"{(strength > 0.9).mean():.1%} exceed 0.9."
        )
        svg = plots.histogram(strength, np.linspace(0.5, 1, 21), ("AUC", "Features (%)"))
        drawn.append(Plot("features", caption, svg))
    return Section("Training", plots=drawn) if drawn else None


def _tracked(logs: list[dict[str, dict[int, float]]]) -> list[Plot]:
    """A plot for each group of learned numbers, such as `pi/resnet50` and `pi/vgg16`."""
    names = [name for name, own in logs[0].items() if own and name.count("/") == 1]
    drawn = []
    for group in sorted({name.split("/")[0] for name in names} - {"train", "val"}):
        own = [name for name in names if name.startswith(f"{group}/")]
        each = [
            Line(
                sorted(log[name]),
                [v for _, v in sorted(log[name].items())],
                name.split("/")[1] * (not fold),
                colour,
                faint=fold > 0,
            )
            for colour, name in enumerate(own)
            for fold, log in enumerate(logs)
        ]
        title = "Weight π" if group == "pi" else group
        caption = f"{title} by epoch" + (". Later folds are faint." if len(logs) > 1 else ".")
        file = re.sub("[^a-z]", "_", group.lower())
        drawn.append(
            Plot(f"learned_{file}", caption, plots.lines(each, ("Epoch", title), (None, None)))
        )
    return drawn


def _log(training: RunFolder) -> dict[str, dict[int, float]]:
    """A resumed run has several logs. Where they overlap, the later one stands."""
    found: dict[str, dict[int, float]] = defaultdict(dict)
    for path in sorted(training.path.glob("logs/*/metrics.csv"), key=lambda p: (len(str(p)), p)):
        # Not `read_table`, which would refuse the empty or cut-off log of a killed run.
        for row in csv.DictReader(path.read_text().split("\n")[:-1]):
            for name in row:
                if "/" in (name or "") and row[name] and row.get("epoch"):
                    found[name][int(row["epoch"])] = float(row[name])
    return found
