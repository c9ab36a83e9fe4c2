"""Read a cohort from its table, and find the faults in it."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from thoraxnet.data.cohort.cases import (
    OWN_COLUMNS,
    POSITION,
    REQUIRED,
    SEGMENT,
    SPLITS,
    UNNAMED_MODE,
    Case,
    Cohort,
    Row,
    mode_name,
    reader_columns,
    split_name,
)
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.cohort.labels import STANDARD, Classes, label_word, read_labels
from thoraxnet.data.errors import InputError, Problem, listing, stop_on
from thoraxnet.data.images.boxes import BOX, parse_box
from thoraxnet.data.masks.points import at_marked_point
from thoraxnet.data.tables.table import Table


def read_cohort(
    path: str | Path,
    positive: str | None = None,
    trained_on: Classes | None = None,
    labelled: bool = True,
    required: tuple[str, ...] = REQUIRED,
    layout: Layout | None = None,
) -> Cohort:
    """Read a cohort table, and raise `InputError` if it has a fault. Opens no image."""
    cohort, problems = parse_cohort(Path(path), positive, trained_on, labelled, required, layout)
    stop_on(problems, cohort.path)
    return cohort


def parse_cohort(
    path: Path,
    positive: str | None = None,
    trained_on: Classes | None = None,
    labelled: bool = True,
    required: tuple[str, ...] = REQUIRED,
    layout: Layout | None = None,
) -> tuple[Cohort, list[Problem]]:
    """Read as much of a cohort as can be read, and list every fault in its table.

    Unless it is `labelled`, the `label` column is passed over.
    """
    layout = layout or Layout()
    whole, failed = layout.read(path, required)
    kept = {number: cells for number, cells in whole.rows.items() if number not in failed}
    if not kept:
        raise InputError(f"{path}: no row is left, because {next(iter(failed.values()))}")
    reading = (positive, trained_on, labelled, required, layout.image_dir)
    cohort, problems = cohort_of(path, replace(whole, rows=kept), *reading)
    names, left_out = {case.name for case in cohort.cases}, {}
    for number, why in sorted(failed.items()):
        cells = whole.rows[number]
        name = cells.get("case") or _portable(cells.get("image", "")) or cells["patient"]
        if name not in names:
            left_out[name] = Case(name, cells["patient"], None, "", ()), why
    return replace(cohort, left_out=[*left_out.values()]), problems


def cohort_of(
    path: Path,
    table: Table,
    positive: str | None = None,
    trained_on: Classes | None = None,
    labelled: bool = True,
    required: tuple[str, ...] = REQUIRED,
    image_dir: Path | None = None,
) -> tuple[Cohort, list[Problem]]:
    """Gather the rows of a table, which is read already, into cases."""
    words = {number: cells.get("label", "") for number, cells in table.rows.items() if labelled}
    labels, classes, problems = read_labels(words, positive, trained_on)
    # These columns are optional, but a gap in one that is in use has no safe reading.
    in_use = [c for c in ("case", "mode", "split") if any(r.get(c) for r in table.rows.values())]
    for cells in table.rows.values():
        cells.setdefault("patient", cells.get("case", ""))  # a feature table to predict on has none
    absent = [name for name in BOX if name not in table.columns]
    if len(absent) == 1:  # `left` and `right` alone may be the body's sides
        problems.append(Problem(0, f"it lacks the column {absent[0]!r}; a box has {listing(BOX)}"))
    default_names = _default_names(table)
    folder = image_dir or path.absolute().parent
    located = cache(folder.joinpath)  # a scan may have a thousand rows
    readers, rows = reader_columns(table.columns), []
    for number, cells in table.rows.items():
        if empty := [column for column in (*required, *in_use) if not cells[column]]:
            problems.append(Problem(number, f"{listing(empty)} is empty; fill it in every row"))
            continue
        split = split_name(cells.get("split", ""))
        if split and split not in SPLITS:
            problems.append(Problem(number, f"split {split!r} is not one of {listing(SPLITS)}"))
            split = ""
        image, mask = (_portable(cells.get(name, "")) for name in ("image", "mask"))
        row = Row(
            number=number,
            patient=unicodedata.normalize("NFC", cells["patient"]),
            case=unicodedata.normalize("NFC", cells.get("case") or default_names[number]),
            mode=mode_name(cells.get("mode") or UNNAMED_MODE),
            image=located(image),
            mask=located(mask) if mask else None,
            label=labels.get(number),
            split=split,
            cells=cells,
            reader_masks={c: located(_portable(cells[c])) for c in readers if cells.get(c)},
        )
        try:
            if not absent:
                row = replace(row, box=parse_box([cells[name] for name in BOX]))
            rows.append(at_marked_point(row))
        except InputError as error:
            problems.append(Problem(number, str(error)))
    problems += _contradictions(rows)
    other_columns = [column for column in table.columns if column not in (*OWN_COLUMNS, *readers)]
    return Cohort(path, _cases(rows), classes, other_columns), problems


def _default_names(table: Table) -> dict[int, str]:
    """Name each row's case by its image, and by whatever tells apart the rows that share one."""
    uses = Counter(_portable(cells.get("image", "")) for cells in table.rows.values())
    names, patients = {}, defaultdict(set)
    for number, cells in table.rows.items():
        image, mask = (_portable(cells.get(name, "")) for name in ("image", "mask"))
        parts = [image or cells["patient"]]
        if uses[image] > 1 and mask:
            parts = [image, mask, cells[SEGMENT]] if cells.get(SEGMENT) else [image, mask]
        if uses[image] > 1 and not mask and all(map(cells.get, BOX)):
            parts += [cells[name] for name in BOX]
        if uses[image] > 1 and cells.get("z"):
            parts += [cells.get(name, "") for name in POSITION]
        names[number] = " ".join(parts)
        patients[names[number]].add(cells["patient"])
    return {
        number: f"{name} {table.rows[number]['patient']}" if len(patients[name]) > 1 else name
        for number, name in names.items()
    }


@lru_cache(4096)
def _portable(cell: str) -> str:
    return posixpath.normpath(cell.replace("\\", "/")) if cell else ""


def _cases(rows: list[Row]) -> list[Case]:
    members = defaultdict(list)
    for row in rows:
        members[row.case].append(row)
    return [
        Case(
            name=name,
            patient=group[0].patient,
            label=next((row.label for row in group if row.label is not None), None),
            split=group[0].split,
            rows=tuple(group),
        )
        for name, group in sorted(members.items())
    ]


def _clashes(
    rows: list[Row], key: Callable[[Row], object], value: Callable[[Row], object]
) -> Iterator[tuple[Row, Row]]:
    """Yield each row whose value differs from that of the first row with its key, and that row."""
    firsts: dict[object, Row] = {}
    for row in rows:
        if value(row) not in (None, ""):
            first = firsts.setdefault(key(row), row)
            if value(first) != value(row):
                yield row, first


def _diagnosis(row: Row) -> object:
    """Give a row's label so that `benign` equals `0`, while two negative diagnoses differ."""
    word = "" if row.label is None else label_word(row.cells["label"])
    return STANDARD.get(word, word)


def _contradictions(rows: list[Row]) -> Iterator[Problem]:
    for row, first in _clashes(rows, lambda r: r.case, lambda r: r.patient):
        yield Problem(
            row.number,
            f"case {row.case!r} is under patient {row.patient!r} here and {first.patient!r} in row "
            f"{first.number}; give each lesion a name of its own",
        )
    for row, first in _clashes(rows, lambda r: r.case, _diagnosis):
        yield Problem(
            row.number,
            f"case {row.case!r} is labelled {row.cells['label']!r} here and "
            f"{first.cells['label']!r} in row {first.number}; a case has one label",
        )
    for row, first in _clashes(rows, lambda r: r.patient, lambda r: r.split):
        yield Problem(
            row.number,
            f"patient {row.patient!r} is in {row.split} here and in {first.split} in row "
            f"{first.number}; a patient stays on one side of a split",
        )
    for row, first in _clashes(rows, lambda r: r.patient.casefold(), lambda r: r.patient):
        yield Problem(
            row.number,
            f"patient {row.patient!r} differs only in letter case from {first.patient!r} in row "
            f"{first.number}; spell one patient one way, or rename the other",
        )
