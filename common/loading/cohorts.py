"""Which cohort a command reads, and how. No torch."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from thoraxnet.data.cohort import REQUIRED, Cohort
from thoraxnet.data.cohort_table import read_cohort
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.labels import Classes
from thoraxnet.data.layout import Layout
from thoraxnet.data.loose import is_loose, loose_cohort
from thoraxnet.data.tasks import Task, with_task


@dataclass(frozen=True)
class CohortSource:
    layout: Layout = field(default_factory=Layout)
    positive: str | None = None
    task: Task | None = None
    required: tuple[str, ...] = REQUIRED

    def in_mode(self, modes: Sequence[str] | None) -> "CohortSource":
        """With one mode chosen, loose images are taken to be in it."""
        mode = modes[0] if modes and len(modes) == 1 else ""
        return replace(self, layout=replace(self.layout, mode=mode))

    def read(
        self, path: Path, trained_on: Classes | None, to_predict: bool, labelled: bool
    ) -> Cohort:
        if is_loose(path):
            if not to_predict:
                raise InputError(
                    f"{path} is no cohort table, and only `predict` takes images themselves; "
                    "`thoraxnet prepare folder` writes one"
                )
            return replace(loose_cohort(path, self.layout), classes=trained_on or ("", ""))
        mask = self.layout.mask
        require(not mask, "data.mask", str(mask), "left out: a table has a `mask` column")
        labelled = labelled and not self.task
        of_features = to_predict and "image" not in self.required
        required = ("case",) if of_features else self.required
        cohort = read_cohort(path, self.positive, trained_on, labelled, required, self.layout)
        return with_task(cohort, self.task, to_predict) if self.task else cohort


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data.columns", dest="columns", help="your table's names, such as patient=ID,image=File")
    add("--data.image_dir", dest="image_dir", help="the folder that its paths start from")
    add("--data.filter", dest="filter", help="the rows to keep, such as label!=normal")
