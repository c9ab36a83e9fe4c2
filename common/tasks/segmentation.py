"""The task of outlining the lesion in each image."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import COHORT, PREDICTIONS, Metrics, RunFolder
from thoraxnet.common.loading.truth import MASKS
from thoraxnet.common.report.options import Options
from thoraxnet.common.stats.overlap import MEASURES, overlap, read_overlaps
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.tasks.tables import CaseTables
from thoraxnet.common.tasks.task import Task, Tested, TrainedModels
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.console import say
from thoraxnet.data.images.outlining import Outlined, outline_rows
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.tables.table import write_table

GREEN, YELLOW = (0, 200, 90), (255, 220, 0)


class Segmentation(Task):
    name = "segment"
    truth = MASKS
    headline = MEASURES
    logged = tuple(MEASURES)
    outputs = ("probability",)

    def write_predictions(
        self, model: TrainedModels, tables: CaseTables, places: np.ndarray, *, measured: bool
    ) -> Metrics:
        """Write the masks and a cohort that names them, and measure them against the true ones."""
        settings, inputs, folder = tables.config.data, tables.inputs, tables.folder
        assert isinstance(settings, ImageSettings)
        cases = [inputs.cases[place] for place in places]
        used = {row.number for frames in inputs.frames.values() for row in frames.rows}
        rows = [row for case in cases for row in case.rows if row.number in used]

        def outlined(some: Sequence[Row]) -> Iterator[Outlined]:
            return outline_rows(
                some, settings.recipe(roi=False, bit_depth=inputs.spec.bit_depth), model.outline
            )

        (folder / "masks").mkdir(exist_ok=True)
        table, by_case, dice = [], defaultdict(list), []
        marked = {"synthetic": "true"} if tables.synthetic else {}
        for found in outlined(rows):
            row, name = found.row, f"masks/{found.row.image.stem[:80]}_{found.row.number}.png"
            with replacing(folder / name) as partial:
                Image.fromarray(found.mask.astype(np.uint8) * 255).save(partial, "PNG")
            files = {"case": row.case, "image": os.path.abspath(row.image), "mask": name}
            table.append(row.cells | files | marked)
            if measured:
                by_case[row.case].append(overlap(found.mask, found.probability, _truth(found)))
                dice.append(by_case[row.case][-1][0])
        write_table(folder / COHORT, list(table[0]), table)
        if measured:
            known = (np.ma.masked_invalid(by_case[case.name]) for case in cases)
            means = np.array([frames.mean(axis=0).filled(np.nan) for frames in known])
            cells = np.where(np.isnan(means), "", means.astype(str)).T
            tables.write(
                PREDICTIONS, places, **dict(zip(MEASURES, cells, strict=True)), **tables.fold
            )
            _write_overlays(tables, rows, np.array(dice), outlined)
        return {}

    def gather(self, folder: RunFolder) -> None:
        """Write a cohort in which each image has the mask of a model that never saw its patient."""
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for fold in folder.folds:
            for row in fold.rows(COHORT, "case"):
                moved = row | {"mask": f"{fold.path.name}/{row['mask']}"}
                rows.setdefault((row["case"], row["image"]), moved)
        write_table(folder / COHORT, list(next(iter(rows.values()))), rows.values())
        if self.read(folder / PREDICTIONS, "").folds_share_cases:
            say(
                f"{folder / COHORT} has the test set alone. --fixed_test false outlines all images."
            )

    def output(self, infos: Sequence[ModelInfo]) -> tuple[str, dict[str, object]]:
        words = "each pixel's probability of being inside the lesion. A pixel is inside above 0.5"
        return words, {"threshold": 0.5}

    def summary(self, folder: RunFolder, classes: Sequence[str]) -> list[str]:
        return [f"Masks, and a cohort that names them: {folder / COHORT}"]

    def read(self, path: Path, name: str) -> Predictions:
        return read_overlaps(path, name)

    def report(self, run: RunFolder, options: Options, out: Path) -> Metrics:
        from thoraxnet.common.report.segmentation import write_segmentation  # it imports Matplotlib

        table = self.read(run / PREDICTIONS, "Model")
        return write_segmentation(table, options, out, run)

    def compare(
        self,
        tables: Sequence[Predictions],
        run: RunFolder,
        out: Path,
        title: str,
        tested: Tested,
        notes: Sequence[str],
    ) -> Metrics:
        from thoraxnet.common.report.segmentation import compare_segmenters

        return compare_segmenters(tables, out, run, title, tested)


def _write_overlays(
    tables: CaseTables,
    rows: Sequence[Row],
    dice: np.ndarray,
    outlined: Callable[[Sequence[Row]], Iterator[Outlined]],
) -> None:
    """Draw the worst, the typical and the best masks for the report."""
    from thoraxnet.common.report.gallery import OVERLAYS, SHOWN, Exhibit, shrunk, write_gallery

    def overlay(found: Outlined) -> np.ndarray:
        blank = np.full(found.mask.shape, 40, np.uint8)
        canvas = shrunk(found.picture if tables.config.explain else blank)
        ours, truth = (shrunk(m * np.uint8(255))[..., 0] > 127 for m in (found.mask, _truth(found)))
        canvas[ours] = 0.6 * canvas[ours] + 0.4 * np.array(YELLOW)
        edges, _ = cv2.findContours(truth.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return cv2.drawContours(canvas, edges, -1, GREEN, 2)

    exhibits, most = [], min(SHOWN, -(-len(rows) // len(OVERLAYS)))
    for group, rank in zip(OVERLAYS, (dice, np.abs(dice - np.median(dice)), -dice), strict=True):
        chosen = np.argsort(rank, kind="stable")[:most]
        for place, found in zip(chosen, outlined([rows[n] for n in chosen]), strict=True):
            caption = f"{OVERLAYS[group]}: Dice {dice[place]:.2f}"
            exhibits.append(Exhibit(found.row.case, group, rank[place], caption, overlay(found)))
    write_gallery(tables.folder.path, exhibits)


def _truth(found: Outlined) -> np.ndarray:
    assert found.row.mask
    return read_mask(found.row.mask, found.picture.shape, found.row.image, found.row.segment)


SEGMENTATION = Segmentation()
