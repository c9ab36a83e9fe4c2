"""A cohort: one row per image, gathered into cases."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError, Problem, listing
from thoraxnet.data.images.panes import Pane
from thoraxnet.data.images.pixels import Box, Pixels
from thoraxnet.data.tables.table import as_number

REQUIRED = ("patient", "image")
SEGMENT, SERIES = "mask_segment", "series_uid"
OWN_COLUMNS = (*REQUIRED, "label", "case", "mask", SEGMENT, "mode", "split")
POSITION = ("x", "y", "z")
ACQUISITION = ("pixel_spacing", "slice_spacing", "slice_thickness", "kernel", "manufacturer")
"""The columns that say how a case was scanned. Lengths are in millimetres."""
READER_MASK = re.compile(r"mask[ _]?(?:reader[ _]?)?(\d+)")
"""The columns of several readers' masks: `mask_2`, `mask_3` and so on."""
SPLITS = ("train", "val", "test")
SPLIT_SPELLINGS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}

UNNAMED_MODE = "image"
MODE_SPELLINGS = {
    **dict.fromkeys(("gray", "grey", "grayscale", "greyscale", "b-mode", "bmode"), "gray"),
    "doppler": "doppler",
    **dict.fromkeys(("elastography", "elastogram", "elasto"), "elastography"),
}


@dataclass(frozen=True, slots=True)
class Row:
    """One image file. `number` is its row in a spreadsheet."""

    number: int
    patient: str
    case: str
    mode: str
    image: Path
    mask: Path | None
    label: int | None
    split: str
    cells: dict[str, str]
    box: Box | None = None
    """Around the lesion, in the pixels of its file."""
    pane: Pane | None = None
    """Its part of a dual-screen frame. The panes of one row of the table share its `number`."""
    reader_masks: dict[str, Path] = field(default_factory=dict)
    """Each reader's mask by its column, in a cohort that has several readers."""

    @property
    def key(self) -> tuple[int, str]:
        """What tells it from the cohort's other rows."""
        return self.number, self.mode

    def view(self, frame: Pixels) -> Pixels:
        """Give the part of a frame of its file that this row means."""
        return self.pane.cut(frame) if self.pane else frame

    @property
    def is_annotated(self) -> bool:
        return bool(self.mask or self.box)

    @property
    def segment(self) -> str:
        """Which value or name of its mask is this lesion. Empty where the row does not say."""
        return self.cells.get(SEGMENT, "")

    def position(self) -> tuple[float, ...] | None:
        """Give the lesion's place in its scan, in world millimetres, if the row has one."""
        cells = [self.cells.get(name, "") for name in POSITION]
        world = tuple(map(as_number, cells))
        if any(cells) and not all(map(math.isfinite, world)):
            raise InputError(f"x, y and z are {listing(cells)}; give three numbers, or none")
        return world if any(cells) else None


@dataclass(frozen=True, slots=True)
class Case:
    """A lesion, which gets one prediction. Its rows are its frames and modes."""

    name: str
    patient: str
    label: int | None
    split: str
    rows: tuple[Row, ...]

    def cell(self, column: str) -> str:
        """Give the case's value in a column; where its rows differ, all of them, joined by `|`."""
        if len(self.rows) == 1:
            return self.rows[0].cells[column]
        return "|".join(sorted({row.cells[column] for row in self.rows} - {""}))


@dataclass(frozen=True)
class Cohort:
    """Cases sorted by name, so that nothing depends on the order of the table's rows."""

    path: Path
    cases: list[Case]
    classes: Classes
    other_columns: list[str]
    left_out: list[tuple[Case, str]] = field(default_factory=list)
    """Cases of the table that are not in `cases`, each with the reason."""
    copy_groups: dict[str, str] = field(default_factory=dict)
    """For each patient who shares an image with another, the name of the group that they form."""

    def group_of(self, patient: str) -> str:
        """Name the unit that a split keeps together: the patient, and any who share an image."""
        return self.copy_groups.get(patient, patient)

    def without_masks(self) -> Cohort:
        """Drop each row's mask and box."""
        return self.with_each_row(lambda row: replace(row, mask=None, box=None))

    def with_each_row(self, change: Callable[[Row], Row]) -> Cohort:
        cases = [replace(case, rows=tuple(map(change, case.rows))) for case in self.cases]
        return replace(self, cases=cases)

    def without(self, cases: Iterable[Case], reason: str) -> Cohort:
        gone = {case.name: (case, reason) for case in cases}
        kept = [case for case in self.cases if case.name not in gone]
        if self.cases and not kept:
            raise InputError(f"{self.path}: no case is left, because {reason}")
        return replace(self, cases=kept, left_out=[*self.left_out, *gone.values()])

    @property
    def rows(self) -> list[Row]:
        return [row for case in self.cases for row in case.rows]

    @property
    def modes(self) -> list[str]:
        return sorted({row.mode for row in self.rows})

    @property
    def synthetic(self) -> bool:
        """Whether any row is marked as generated, as those of phantoms are."""
        return any(row.cells.get("synthetic", "").lower() == "true" for row in self.rows)


def reader_columns(columns: Iterable[str]) -> list[str]:
    """Name the columns of readers' masks. `mask` is the first reader's, unless `mask_1` is."""
    numbers = {name: int(found[1]) for name in columns if (found := READER_MASK.fullmatch(name))}
    return [*numbers] if not numbers or 1 in numbers.values() else ["mask", *numbers]


def mode_name(cell: str) -> str:
    word = cell.strip().lower()
    return MODE_SPELLINGS.get(word, word)


def split_name(cell: str) -> str:
    return SPLIT_SPELLINGS.get(cell.lower(), cell.lower())


def unlabelled(cases: Iterable[Case]) -> list[Problem]:
    """Name the cases that have nothing in the `label` column."""
    return [
        Problem(case.rows[0].number, f"case {case.name!r} has no label; only `predict` needs none")
        for case in cases
        if case.label is None and not any(row.cells.get("label") for row in case.rows)
    ]


def by_image(rows: Iterable[Row]) -> list[list[Row]]:
    """Group the rows by their image, so that a scan is read once."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.image].append(row)
    return list(groups.values())
