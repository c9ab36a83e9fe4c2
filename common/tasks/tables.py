"""Write a run's tables of cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.run_folder import CASES, EXCLUDED, MARKS, PREDICTIONS, RunFolder
from thoraxnet.common.loading.case_columns import Columns
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.seen import USED
from thoraxnet.common.stats.froc import marks_of
from thoraxnet.common.stats.predictions import COPY_GROUP, Predictions, texts
from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.cohort.sizes import SHORT_AXIS, SIZE, SIZE_UNIT
from thoraxnet.data.importers.luna16.tables import DIAMETER, NODULES, PROBABILITY, read_points
from thoraxnet.data.importers.luna16.tables import EXCLUDED as FINDINGS
from thoraxnet.data.storage.files import is_volume
from thoraxnet.data.tables.table import write_table


@dataclass(frozen=True)
class CaseTables:
    """The cases that a run scores, and the folder that their tables go into."""

    folder: RunFolder
    config: RunConfig
    inputs: Inputs
    columns: Columns
    fold: Mapping[str, object] = field(default_factory=dict)
    """In a cross-validation, the `fold` and `repeat` of each score."""
    met: Mapping[str, str] = field(default_factory=dict)
    """For `predict`: the split of each patient whom the model has met."""
    shortcut_scores: np.ndarray | None = None
    """Each case's score from what is not its lesion: the baseline of every report."""

    @property
    def synthetic(self) -> bool:
        return "synthetic" in self.columns and "true" in map(str.lower, self.columns["synthetic"])

    @property
    def facts(self) -> dict[str, object]:
        """Say what the cohort has that its tables do not show, for the methods of a report."""
        cohort = self.inputs.cohort
        return {
            "given_splits": sorted({case.split for case in cohort.cases} - {""}),
            "several_frames": bool((self.inputs.index.counts > 1).any()),
            "has_masks": any(row.mask for row in cohort.rows),
            "has_volumes": is_volume(cohort.rows[0].image),
            "gives_size": SIZE in cohort.other_columns,
            "gives_short_axis": SHORT_AXIS in cohort.other_columns,
            SIZE_UNIT: max(self.columns.get(SIZE_UNIT, [""]), default=""),
            "has_only_boxes": any(row.box and not row.mask for row in cohort.rows),
            "reads_boxes": self.inputs.spec.annotation != "outlines",
            "has_panes": any(row.pane for row in cohort.rows),
        }

    def write(self, name: str, places: Sequence[int] | np.ndarray, **more: object) -> None:
        """Write a row for each of these cases. Each of `more` is one value, or one for each row."""
        cases = [self.inputs.cases[place] for place in places]
        table = {
            "case": [case.name for case in cases],
            "patient": [case.patient for case in cases],
            COPY_GROUP: [self.inputs.cohort.copy_groups.get(case.patient, "") for case in cases],
            "label": [case.label for case in cases],
            **{key: np.broadcast_to(np.array(v), len(cases)).tolist() for key, v in more.items()},
            **{key: cells[places].tolist() for key, cells in self.columns.items()},
        }
        if not self.inputs.cohort.copy_groups:
            del table[COPY_GROUP]
        if all(label is None for label in table["label"]):
            del table["label"]
        rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        write_table(self.folder / name, list(table), rows)

    def write_scores(
        self, places: np.ndarray, scores: np.ndarray, more: Mapping[str, object]
    ) -> None:
        """Write `predictions.csv`, and marks for the cases that have a position."""
        cases = [self.inputs.cases[place] for place in places]
        if set(self.met.values()) & set(USED):  # so that `report` can refuse these rows
            more = {**more, "split": [self.met.get(case.patient, "") for case in cases]}
        self.write(PREDICTIONS, places, score=scores, **more)
        table = replace(
            Predictions.plain(np.zeros(len(cases), int), scores),
            case=texts(case.name for case in cases),
            patient=texts(case.patient for case in cases),
            columns={name: cells[places] for name, cells in self.columns.items()},
        )
        unseen = np.array([self.met.get(case.patient) not in USED for case in cases])
        # The challenge's format cannot flag a training scan, so `froc` must not get one.
        if unseen.any() and (marks := marks_of(table.where(unseen))):
            marks.write(self.folder / MARKS, PROBABILITY)

    def write_cases(self, splits: Mapping[str, str], why_not: str = "") -> None:
        """Write `cases.csv` for the patients in `splits`, and `excluded.csv` for other cases."""
        inputs, folder = self.inputs, self.folder
        if set(POSITION) <= self.columns.keys():  # the reference for a FROC curve goes along
            for name in (NODULES, FINDINGS):
                if (source := inputs.cohort.path.parent / name).is_file():
                    points = read_points(source, DIAMETER, may_be_empty=True)
                    points.within(splits).write(folder / name, DIAMETER)
        places = [place for place, case in enumerate(inputs.cases) if case.patient in splits]
        self.write(CASES, places, split=[splits[inputs.cases[n].patient] for n in places])
        reasons = inputs.left_out()
        reasons += [(case, why_not) for case in inputs.cases if case.patient not in splits]
        rows = [{"case": c.name, "patient": c.patient, "reason": why} for c, why in reasons]
        if rows:
            write_table(folder / EXCLUDED, list(rows[0]), rows)
        else:  # of a start that failed, on another cohort
            (folder / EXCLUDED).unlink(missing_ok=True)
