"""What a job tells its user. With several processes, only the first speaks and writes."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.report.page import PAGE
from thoraxnet.common.report.wording import headline, of_detection, with_interval
from thoraxnet.data.check import describe


def is_first_process() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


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
        say(f"Left out, because {reason}: {describe(cases, classes)}. excluded.csv names them.")


def say_results(title: str, folder: Path, figures: Mapping[str, Any]) -> None:
    say(f"{title}{' (synthetic)' if figures['synthetic'] else ''}, with 95% intervals:")
    for name, shown in headline(figures).items():
        say(f"  {shown:<15}{with_interval(figures[name])}")
    for sentence in of_detection(figures):
        say(sentence)
    say(f"Report: {folder / PAGE}")
