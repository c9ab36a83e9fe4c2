"""Write a run's tables. No torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.report.record import (
    CASES,
    EXCLUDED,
    FEATURES,
    FRAMES_USED,
    MARKS,
    PART,
    PREDICTIONS,
    SHARE,
)
from thoraxnet.common.runs.membership import USED
from thoraxnet.common.stats.clinical import CLINICAL, COMBINED
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.froc import marks_of
from thoraxnet.common.stats.overlap import MEASURES
from thoraxnet.common.stats.predictions import ROW_FIELDS, Predictions, texts
from thoraxnet.data.cohort import POSITION
from thoraxnet.data.luna16.tables import DIAMETER, NODULES, PROBABILITY, read_points
from thoraxnet.data.luna16.tables import EXCLUDED as FINDINGS
from thoraxnet.data.sizes import SIZE, lesion_sizes
from thoraxnet.data.table import write_table

MISSING_MODES, SINGLE_DRAW = "missing_modes", "auc_single_draw"
RESERVED = {*ROW_FIELDS, *MEASURES, "group", MISSING_MODES, FRAMES_USED, CLINICAL, COMBINED}
"""These mean something in a prediction table, so a cohort's column of that name is renamed."""


@dataclass(frozen=True)
class Results:
    inputs: Inputs
    synthetic: bool
    cache: Path | None = None
    """Where the masks' sizes are kept. With none, they are not measured."""
    met: Mapping[str, str] = field(default_factory=dict)
    """For `predict`: the split of each patient whom the model has met."""

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """What is known of each case, as text: the cohort's other columns, and a few of ours."""
        cohort, cases = self.inputs.cohort, self.inputs.cases
        columns = {
            f"cohort_{name}" if name in RESERVED or name.startswith((PART, SHARE)) else name: texts(
                case.cell(name) for case in cases
            )
            for name in cohort.other_columns
        }
        sizes = lesion_sizes(cohort, self.cache) if self.cache and SIZE not in columns else {}
        ours = {
            SIZE: texts(sizes.get(case.name, "") for case in cases),
            MISSING_MODES: texts(
                self.inputs.missing_modes() if len(self.inputs.frames) > 1 else []
            ),
            FRAMES_USED: texts(self.inputs.frames_used()),
            "synthetic": texts(["true" if self.synthetic else ""] * len(cases)),
        }
        return columns | {name: cells for name, cells in ours.items() if any(cells)}

    def write(self, path: Path, places: Sequence[int] | np.ndarray, **more: Any) -> None:
        """A row for each of these cases. Each of `more` is one value, or one for each row."""
        cases = [self.inputs.cases[place] for place in places]
        table = {
            "case": [case.name for case in cases],
            "patient": [case.patient for case in cases],
            "label": [case.label for case in cases],
            **{name: np.broadcast_to(value, len(cases)).tolist() for name, value in more.items()},
            **{name: cells[places].tolist() for name, cells in self.columns.items()},
        }
        if all(label is None for label in table["label"]):
            del table["label"]
        rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        write_table(path, list(table), rows)

    def write_scores(
        self, folder: Path, places: np.ndarray, scores: np.ndarray, more: dict[str, Any]
    ) -> None:
        """A trained model's, with marks for cases that have a position."""
        own = [self.inputs.cases[place] for place in places]
        if set(self.met.values()) & set(USED):  # so that `report` can refuse these rows
            more = more | {"split": [self.met.get(case.patient, "") for case in own]}
        self.write(folder / PREDICTIONS, places, score=scores, **more)
        table = replace(
            Predictions.plain(np.zeros(len(own), int), scores),
            case=texts(case.name for case in own),
            patient=texts(case.patient for case in own),
            columns={name: cells[places] for name, cells in self.columns.items()},
        )
        unseen = np.array([self.met.get(case.patient) not in USED for case in own])
        # The challenge's format cannot flag a training scan, so `froc` must not get one.
        if unseen.any() and (marks := marks_of(table.where(unseen))):
            marks.write(folder / MARKS, PROBABILITY)

    def write_cases(self, folder: Path, splits: Mapping[str, str], why_not: str = "") -> None:
        """`cases.csv` for the patients in `splits`, and `excluded.csv` for all other cases."""
        inputs = self.inputs
        if set(POSITION) <= self.columns.keys():  # the reference for a FROC curve goes along
            for name in (NODULES, FINDINGS):
                if (source := inputs.cohort.path.parent / name).is_file():
                    read_points(source, DIAMETER, True).within(splits).write(
                        folder / name, DIAMETER
                    )
        places = [place for place, case in enumerate(inputs.cases) if case.patient in splits]
        self.write(folder / CASES, places, split=[splits[inputs.cases[n].patient] for n in places])
        reasons = inputs.left_out()
        reasons += [(case, why_not) for case in inputs.cases if case.patient not in splits]
        rows = [{"case": c.name, "patient": c.patient, "reason": why} for c, why in reasons]
        if rows:
            write_table(folder / EXCLUDED, list(rows[0]), rows)
        else:  # of a start that failed, on another cohort
            (folder / EXCLUDED).unlink(missing_ok=True)


def single_draw_auc(labels: np.ndarray, draws: np.ndarray) -> dict[str, Any]:
    """EBUSNet's figure: each draw of the frames scored alone, and the AUCs averaged."""
    areas = [area for draw in draws.T if (area := plain_auc(labels, draw)) is not None]
    return {SINGLE_DRAW: {"value": float(np.mean(areas))}} if len(areas) > 1 else {}


def part_columns(titles: Mapping[str, str], probabilities: np.ndarray) -> dict[str, np.ndarray]:
    return {PART + name: column for name, column in zip(titles, probabilities.T, strict=True)}


def write_feature_aucs(folder: Path, labels: np.ndarray, features: np.ndarray) -> None:
    areas = [plain_auc(labels, column) for column in features.T]
    if rows := [{"feature": n, "auc": area} for n, area in enumerate(areas) if area is not None]:
        write_table(folder / FEATURES, list(rows[0]), rows)
