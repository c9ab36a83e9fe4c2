"""Write a segmenter's masks, a cohort that names them, and their overlap with the true ones."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thoraxnet.common.report.gallery import OVERLAYS, SHOWN, Exhibit, shrunk, write_gallery
from thoraxnet.common.report.record import COHORT, PREDICTIONS
from thoraxnet.common.stats.overlap import MEASURES, overlap
from thoraxnet.common.tasks.tables import Results
from thoraxnet.data.atomic import replacing
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.masks import read_mask
from thoraxnet.data.outlining import Outlined, Outliner, outline_rows
from thoraxnet.data.table import read_table, write_table

GREEN, YELLOW = (0, 200, 90), (255, 220, 0)


def write_masks(
    folder: Path,
    results: Results,
    places: np.ndarray,
    recipe: Recipe,
    outliner: Outliner,
    measured: bool,
    images: bool = False,
    fold: Mapping[str, object] | None = None,
) -> None:
    """Unless they are `measured`, the true masks are not read."""
    cases = [results.inputs.cases[place] for place in places]
    used = {row.number for frames in results.inputs.frames.values() for row in frames.rows}
    rows = [row for case in cases for row in case.rows if row.number in used]
    (folder / "masks").mkdir(exist_ok=True)
    table, by_case, dice = [], defaultdict(list), []
    for found in outline_rows(rows, recipe, outliner):
        row, name = found.row, f"masks/{found.row.image.stem[:80]}_{found.row.number}.png"
        with replacing(folder / name) as partial:
            Image.fromarray(found.mask.astype(np.uint8) * 255).save(partial, "PNG")
        own = {"case": row.case, "image": os.path.abspath(row.image), "mask": name}
        table.append(row.cells | own | ({"synthetic": "true"} if results.synthetic else {}))
        if measured:
            by_case[row.case].append(overlap(found.mask, found.probability, _truth(found)))
            dice.append(by_case[row.case][-1][0])
    write_table(folder / COHORT, list(table[0]), table)
    if not measured:
        return
    means = np.array(
        [np.ma.masked_invalid(by_case[case.name]).mean(axis=0).filled(np.nan) for case in cases]
    )
    columns = dict(zip(MEASURES, np.where(np.isnan(means), "", means.astype(str)).T, strict=True))
    results.write(folder / PREDICTIONS, places, **columns, **fold or {})

    ranks = dict(
        zip(
            OVERLAYS, (np.array(dice), np.abs(dice - np.median(dice)), -np.array(dice)), strict=True
        )
    )
    exhibits = []
    for group, rank in ranks.items():
        chosen = np.argsort(rank, kind="stable")[: min(SHOWN, -(-len(rows) // len(ranks)))]
        again = outline_rows([rows[place] for place in chosen], recipe, outliner)
        for place, found in zip(chosen, again, strict=True):
            caption = f"{OVERLAYS[group]}: Dice {dice[place]:.2f}"
            exhibits.append(
                Exhibit(found.row.case, group, rank[place], caption, _overlay(found, images))
            )
    write_gallery(folder, exhibits)


def gather_masks(folder: Path, parts: Sequence[Path]) -> None:
    """A cohort in which each picture has the mask of a model that never saw its patient."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for part in parts:
        for row in read_table(part / COHORT, ["case"]).rows.values():
            rows.setdefault(
                (row["case"], row["image"]), row | {"mask": f"{part.name}/{row['mask']}"}
            )
    write_table(folder / COHORT, list(next(iter(rows.values()))), rows.values())


def _truth(found: Outlined) -> np.ndarray:
    assert found.row.mask
    return read_mask(found.row.mask, found.picture.shape, found.row.image)


def _overlay(found: Outlined, images: bool) -> np.ndarray:
    canvas = shrunk(found.picture if images else np.full(found.mask.shape, 40, np.uint8))
    ours, truth = (shrunk(own * np.uint8(255))[..., 0] > 127 for own in (found.mask, _truth(found)))
    canvas[ours] = 0.6 * canvas[ours] + 0.4 * np.array(YELLOW)
    contours, _ = cv2.findContours(truth.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(canvas, contours, -1, GREEN, 2)
