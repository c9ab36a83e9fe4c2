"""The task of outlining the lesion in each image, or at each position in a CT scan."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import COHORT, PREDICTIONS, Metrics, RunFolder
from thoraxnet.common.loading.annotations import TRAINED_SEGMENTER
from thoraxnet.common.loading.seen import USED
from thoraxnet.common.loading.truth import MASKS
from thoraxnet.common.report.options import Options
from thoraxnet.common.stats.overlap import MEASURES, mean_metrics, overlap, read_overlaps
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.tasks.row_masks import (
    Comparison,
    RowMask,
    image_masks,
    mask_name,
    outlining_recipe,
    scan_masks,
)
from thoraxnet.common.tasks.tables import CaseTables
from thoraxnet.common.tasks.task import Task, Tested, TrainedModels
from thoraxnet.data.cohort.cases import SEGMENT, Row
from thoraxnet.data.console import say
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
        used = {row.key for frames in inputs.frames.values() for row in frames.rows}
        rows = [row for case in cases for row in case.rows if row.key in used]

        masks_of = scan_masks if inputs.spec.kind == "ct" else image_masks
        recipe = outlining_recipe(settings, inputs.spec)
        outlined = partial(masks_of, recipe=recipe, segmenter=model.outline)

        table, by_case, dice = [], defaultdict(list), []
        marked = {"synthetic": "true"} if tables.synthetic else {}
        learned = {patient for patient, split in tables.met.items() if split in USED}
        lesions: Counter[int] = Counter()
        for found in outlined(rows):
            row = found.row
            lesions[row.number] += 1
            name = ""
            if found.save:
                name = mask_name(row, found.suffix, lesions[row.number])
                (folder / name).parent.mkdir(exist_ok=True)
                found.save(folder / name)
            files = {"case": row.case, "image": os.path.abspath(row.image), "mask": name}
            cells = {column: cell for column, cell in row.cells.items() if column != SEGMENT}
            if learned and inputs.spec.kind == "pictures":
                cells[TRAINED_SEGMENTER] = str(row.patient in learned).lower()
            table.append({**cells, **files, **found.measurements, **marked})
            if measured:
                pair = found.compare()
                by_case[row.case].append(overlap(pair.mask, pair.probability, pair.truth))
                dice.append((row, by_case[row.case][-1][0]))
        write_table(
            folder / COHORT, [*{column: None for cells in table for column in cells}], table
        )
        if measured:
            known = (np.ma.masked_invalid(by_case[case.name]) for case in cases)
            means = np.array([frames.mean(axis=0).filled(np.nan) for frames in known])
            columns = np.where(np.isnan(means), "", means.astype(str)).T
            tables.write(
                PREDICTIONS, places, **dict(zip(MEASURES, columns, strict=True)), **tables.fold
            )
            _write_overlays(tables, dice, outlined)
        return {}

    def gather(self, folder: RunFolder) -> None:
        """Write a cohort in which each image has the mask of a model that never saw its patient."""
        rows: dict[tuple[str, str, str], dict[str, str]] = {}
        for fold in folder.folds:
            for row in fold.rows(COHORT, "case"):
                moved = row | {"mask": row["mask"] and f"{fold.path.name}/{row['mask']}"}
                # The panes of a dual-screen frame share their file, and differ in their mode.
                rows.setdefault((row["case"], row["image"], row.get("mode", "")), moved)
        write_table(folder / COHORT, list(next(iter(rows.values()))), rows.values())
        if self.read(folder / PREDICTIONS, "").folds_share_cases:
            say(
                f"{folder / COHORT} holds only the test set. To outline every image, give "
                "--fixed_test false."
            )

    def output(self, infos: Sequence[ModelInfo]) -> tuple[str, dict[str, object]]:
        words = "each pixel's probability of being inside the lesion. A pixel is inside above 0.5"
        return words, {"threshold": 0.5}

    def summary(self, folder: RunFolder) -> list[str]:
        return [f"The cohort, with each lesion's mask or box: {folder / COHORT}"]

    def read(self, path: Path, name: str) -> Predictions:
        return read_overlaps(path, name)

    def measure(self, table: Predictions) -> Metrics:
        return mean_metrics(table)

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

        return compare_segmenters(tables, out, run, title, tested, notes)


def _write_overlays(
    tables: CaseTables,
    scored: Sequence[tuple[Row, float]],
    outlined: Callable[[Sequence[Row]], Iterator[RowMask]],
) -> None:
    """Draw the worst, the typical and the best masks by their Dice, for the report."""
    from thoraxnet.common.report.gallery import OVERLAYS, SHOWN, Exhibit, shrunk, write_gallery

    def overlay(pair: Comparison) -> np.ndarray:
        widest = pair.truth.sum(axis=(1, 2)).argmax()
        blank = np.full(pair.mask.shape[1:], 40, np.uint8)
        canvas = shrunk(pair.pixels[widest] if tables.config.explain else blank)
        ours, truth = (
            shrunk(mask[widest] * np.uint8(255))[..., 0] > 127 for mask in (pair.mask, pair.truth)
        )
        canvas[ours] = 0.6 * canvas[ours] + 0.4 * np.array(YELLOW)
        edges, _ = cv2.findContours(truth.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        return cv2.drawContours(canvas, edges, -1, GREEN, 2)

    dice = np.array([value for _, value in scored])
    exhibits, most = [], min(SHOWN, -(-len(scored) // len(OVERLAYS)))
    for group, rank in zip(OVERLAYS, (dice, np.abs(dice - np.median(dice)), -dice), strict=True):
        for place in np.argsort(rank, kind="stable")[:most]:
            (found,) = outlined([scored[place][0]])
            caption, drawn = f"{OVERLAYS[group]}: Dice {dice[place]:.2f}", overlay(found.compare())
            exhibits.append(Exhibit(found.row.case, group, rank[place], caption, drawn))
    write_gallery(tables.folder.path, exhibits)


SEGMENTATION = Segmentation()
