"""Make a case of each segment of a mask, where a row does not say which one it means."""

from dataclasses import replace
from pathlib import Path

from thoraxnet.data.cohort.cases import POSITION, SEGMENT, Case, Cohort, Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.image_masks import mask_segments
from thoraxnet.data.masks.points import at_marked_point, is_point_list
from thoraxnet.data.masks.segments import cells_for
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.files import is_volume, needs_itk

OF_ONE_LESION = ("label", "lesion_size", "short_axis", *POSITION)
"""Columns that describe one lesion, and so none of several."""


def list_segments(mask: Path, image: Path) -> list[str]:
    """Give the `mask_segment` cell of each segment or point in a mask file of any format."""
    if is_point_list(mask) or is_volume(image):
        from thoraxnet.data.masks.volume_masks import volume_segments

        return cells_for(volume_segments(mask))
    return mask_segments(mask)


def case_per_segment(cohort: Cohort) -> Cohort:
    """Split each case whose mask has several segments, and names none, into a case of each.

    The new cases have no label, since the table does not say which lesion had it.
    """
    files = [*{(row.mask, row.image): None for row in cohort.rows if row.mask and not row.segment}]
    mapped = over_files(any(needs_itk(mask) for mask, _ in files))
    found = dict(zip(files, mapped(_listed, files, "Reading masks"), strict=True))
    cases: dict[str, Case] = {}
    names = {case.name for case in cohort.cases}
    for case in cohort.cases:
        listed: list[list[str]] = [
            found[row.mask, row.image] if row.mask and not row.segment else [] for row in case.rows
        ]
        if max(map(len, listed), default=0) < 2:
            cases[case.name] = case
            continue
        for segment in dict.fromkeys(cell for cells in listed if len(cells) > 1 for cell in cells):
            name = f"{case.name} {segment}"
            while name in names:
                name += "+"
            names.add(name)
            rows = [
                _row_of(row, name, segment if cells else row.segment)
                for row, cells in zip(case.rows, listed, strict=True)
                if segment in cells or not cells
            ]
            cases[name] = replace(case, name=name, label=None, rows=tuple(rows))
    return replace(cohort, cases=[cases[name] for name in sorted(cases)])


def _listed(files: tuple[Path, Path]) -> list[str]:
    try:
        return list_segments(*files)
    except InputError:
        return []  # whatever reads the mask next names the fault, with its row


def _row_of(row: Row, case: str, segment: str) -> Row:
    cells = {name: "" if name in OF_ONE_LESION else cell for name, cell in row.cells.items()}
    return at_marked_point(replace(row, case=case, label=None, cells=cells | {SEGMENT: segment}))
