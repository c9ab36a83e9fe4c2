"""Give a cohort's images a segmenter's masks or boxes, in place of those that a person draws."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.run_folder import COHORT, RunFolder
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.annotations import BY_HAND, BY_SEGMENTER, OUTLINED_BY
from thoraxnet.common.tasks.row_masks import mask_name, outlining_recipe
from thoraxnet.data.cohort.cases import SEGMENT, Cohort, Row
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.outlining import Outlined, outline_rows
from thoraxnet.data.storage.atomic import build_once
from thoraxnet.data.tables.table import write_table


def outlined_rows(
    rows: Sequence[Row], segmenter: Predictor, settings: ImageSettings
) -> Iterator[Row]:
    """Give each row the segmenter's box, and its mask unless it has only learned boxes."""
    recipe = outlining_recipe(settings, segmenter.infos[0].inputs)
    for found in map(Outlined.as_one_lesion, outline_rows(rows, recipe, segmenter.outline)):
        mask = None if recipe.boxes else _cached_mask(found, settings.cache)
        cells = found.row.cells | found.box_cells() | {SEGMENT: "", OUTLINED_BY: BY_SEGMENTER}
        yield replace(found.row, mask=mask, box=found.box, cells=cells)


def with_rows(cohort: Cohort, outlined: Sequence[Row]) -> Cohort:
    """Put outlined rows in the place of the cohort's own. The others keep what they have."""
    by_key, by_number = {row.key: row for row in outlined}, {row.number: row for row in outlined}

    def new(row: Row) -> Row:
        if row.key in by_key:
            return by_key[row.key]
        if other := by_number.get(row.number):  # what is found on one pane serves the others
            return replace(
                other, mode=row.mode, pane=row.pane, cells=other.cells | {"mode": row.mode}
            )
        drawn = {OUTLINED_BY: row.cells.get(OUTLINED_BY) or (BY_HAND if row.is_annotated else "")}
        box = {edge: row.cells.get(edge, "") for edge in BOX}
        return replace(row, cells=row.cells | box | drawn)

    columns = [*dict.fromkeys([*cohort.other_columns, *BOX, OUTLINED_BY])]
    return replace(cohort.with_each_row(new), other_columns=columns)


def write_outlined(cohort: Cohort, folder: RunFolder, *, synthetic: bool) -> None:
    """Write a cohort as `cohort.csv`, with the segmenter's masks beside it."""
    table = []
    for row in cohort.rows:
        mask = os.path.abspath(row.mask) if row.mask else ""
        if row.mask and row.cells[OUTLINED_BY] == BY_SEGMENTER:
            mask = mask_name(row, row.mask.suffix)
            (folder / mask).parent.mkdir(exist_ok=True)
            shutil.copyfile(row.mask, folder / mask)
        files = {"case": row.case, "image": os.path.abspath(row.image), "mask": mask}
        table.append(row.cells | files | ({"synthetic": "true"} if synthetic else {}))
    columns = dict.fromkeys(column for cells in table for column in cells)
    if not any(row.segment for row in cohort.rows):
        columns.pop(SEGMENT, None)
    write_table(folder / COHORT, [*columns], table)


def _cached_mask(found: Outlined, cache: Path) -> Path:
    """Keep a mask under its own digest, since a run's folder is only made after every check."""
    mask = found.mask
    digest = hashlib.sha256(
        repr((mask.shape, found.row.pane)).encode() + mask.tobytes()
    ).hexdigest()[:32]
    folder = build_once(cache / "outlines" / digest, lambda new: found.save(new / "mask.png"))
    return folder / "mask.png"
