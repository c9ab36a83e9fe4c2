"""What a job tells its user. With several processes, only the first speaks and writes."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning_utilities.core.rank_zero import rank_zero_only

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.report.record import COHORT, PAGE, PREDICTIONS
from thoraxnet.common.report.wording import headline, of_detection, with_interval
from thoraxnet.data.check import describe
from thoraxnet.data.errors import MAX_LISTED, listing
from thoraxnet.data.labels import Classes
from thoraxnet.data.table import read_table


def is_first_process() -> bool:
    return getattr(rank_zero_only, "rank", 0) == 0  # Lightning sets it, once it is imported


def say(message: str) -> None:
    if is_first_process():
        print(message, flush=True)


def say_gaps(inputs: Inputs) -> None:
    """A mode that is missing in one class alone would give the label away, so count by class."""
    classes = inputs.cohort.classes
    for mode, counts in zip(inputs.frames, inputs.index.counts.T, strict=True):
        if lacking := [case for case, count in zip(inputs.cases, counts, strict=True) if not count]:
            say(f"No {mode} in {describe(lacking, classes)}: their other modes serve.")
    reasons = defaultdict(list)
    for case, reason in inputs.left_out():
        reasons[reason].append(case)
    for reason, cases in reasons.items():
        few = f": {listing([case.name for case in cases])}" if len(cases) <= MAX_LISTED else ""
        say(
            f"Left out, because {reason}: {describe(cases, classes)}. excluded.csv names them{few}."
        )


def say_results(title: str, folder: Path, figures: Mapping[str, Any]) -> None:
    say(f"{title}{' (synthetic)' if figures['synthetic'] else ''}, with 95% intervals:")
    for name, shown in headline(figures).items():
        say(f"  {shown:<15}{with_interval(figures[name])}")
    for sentence in of_detection(figures):
        say(sentence)
    say(f"Report: {folder / PAGE}")


def say_scores(folder: Path, classes: Classes) -> None:
    """A few cases are shown, since whoever predicts on one image wants to see its score."""
    if (folder / PREDICTIONS).is_file():
        rows = read_table(folder / PREDICTIONS, ["case"]).rows.values()
        for row in rows if len(rows) <= MAX_LISTED else ():
            score, threshold = float(row["score"]), float(row["threshold"])
            called = classes[score >= threshold]
            say(f"  {row['case']}: {score:.3f}, called {called} at a threshold of {threshold:.3f}")
        say(f"Predictions: {folder / PREDICTIONS}")
    else:
        say(f"Masks, and a cohort that names them: {folder / COHORT}")
