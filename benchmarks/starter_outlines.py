"""Measure the outliner and the malignancy model on patients left out of their training.

    python -m benchmarks.starter_outlines DATA --outliner RUN --malignancy CROSSVAL

DATA holds `lidc/` and `radiomics/`. The two runs are those that the starters' model cards describe.
The outliner is the shipped file; its run only says which patients it never saw.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.measuring import ROOT, write_result
from thoraxnet import load_model, load_run
from thoraxnet.common.inference.outlines import outline_positions
from thoraxnet.common.inference.positions import score_positions
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.inference.starters import starter_path
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.masks.volume_masks import Outline, read_outline
from thoraxnet.data.volumes.measurements import measure
from thoraxnet.data.volumes.volume import read_volume, to_world, upright

RESAMPLES = 2000
THIN = 1.5
"""In millimetres between slices."""


@dataclass(frozen=True)
class Lesion:
    row: Row
    volume: sitk.Image
    truth: Outline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--outliner", type=Path, required=True)
    parser.add_argument("--malignancy", type=Path, required=True)
    args = parser.parse_args()
    outliner = load_model(starter_path("outliner")).predictor
    tested = {row["patient"] for row in load_run(args.outliner).predictions}
    rows = read_cohort(args.data / "lidc/stacks/cohort.csv").rows
    crops = [lesion_of(row) for row in rows if row.patient in tested]
    in_scans = [*nodules_in_scans(args.data / "lidc")]
    assert {lesion.row.patient for lesion in in_scans}.isdisjoint(
        row.patient for row in rows if row.patient not in tested
    )
    result: dict[str, object] = {
        "crops": overlaps(outliner, crops),
        "whole_scans": overlaps(outliner, in_scans),
        "tumours_in_5_mm_slices": overlaps(outliner, [*tumours(args.data / "radiomics")]),
        "malignancy": malignancy(outliner, args.malignancy, crops),
    }
    write_result(ROOT / "benchmarks/results/starter_outlines.json", result)


def lesion_of(row: Row) -> Lesion:
    assert row.mask
    volume = upright(read_volume(row.image))
    return Lesion(row, volume, read_outline(row.mask, volume))


def nodules_in_scans(lidc: Path) -> Iterator[Lesion]:
    """Place the consensus masks of three or more readers in the whole scans."""
    nodules = read_cohort(lidc / "nodules3d/cohort.csv").rows
    for scan in read_cohort(lidc / "scans/scans.csv", labelled=False).rows:
        for row in (row for row in nodules if row.patient == scan.patient):
            volume, crop = upright(read_volume(scan.image)), lesion_of(row)
            # A crop's x and y count from its scan's first pixel.
            corner = np.add(crop.volume.GetOrigin(), (*volume.GetOrigin()[:2], 0))
            start = crop.truth.start + volume.TransformPhysicalPointToIndex(corner.tolist())
            yield Lesion(row, volume, Outline(crop.truth.inside, start))


def tumours(folder: Path) -> Iterator[Lesion]:
    """Read PyRadiomics' two lung tumours, of 21 and 69 mm."""
    for name in ("lung1", "lung2"):
        image, mask = folder / f"{name}_image.nrrd", folder / f"{name}_label.nrrd"
        yield lesion_of(Row(0, name, name, "", image, mask, None, "", {}))


def centroid(volume: sitk.Image, outline: Outline) -> np.ndarray:
    return to_world(volume, outline.start + np.argwhere(outline.inside).mean(axis=0)[::-1])


def dice(ours: Outline, truth: Outline) -> float:
    box = np.minimum(ours.start, truth.start), np.maximum(ours.stop, truth.stop)
    both = np.count_nonzero(ours.within(*box) & truth.within(*box))
    return 2 * both / (ours.inside.sum() + truth.inside.sum())


def overlaps(outliner: Predictor, lesions: list[Lesion]) -> dict[str, object]:
    """Measure 3D Dice from each lesion's centroid, and from a random voxel of it."""
    rng, start = np.random.default_rng(0), time.process_time()
    found = []
    for lesion in lesions:
        volume, truth = lesion.volume, lesion.truth
        anywhere = to_world(volume, truth.start + rng.choice(np.argwhere(truth.inside))[::-1])
        outlines = outline_positions(
            outliner, volume, np.array([centroid(volume, truth), anywhere])
        )
        found.append([dice(outline, truth) for outline in outlines])
    seconds, values = (time.process_time() - start) / (2 * len(lesions)), np.array(found)
    draws = resamples(lesions)
    result: dict[str, object] = {
        "lesions": len(lesions),
        "patients": len({lesion.row.patient for lesion in lesions}),
        "cpu_seconds_each": round(seconds, 3),
    }
    for name, column in zip(("dice_from_centroid", "dice_from_any_voxel"), values.T, strict=True):
        result[name] = estimate(column.mean(), [column[draw].mean() for draw in draws])
    if len(lesions) <= 10:
        result["each"] = {
            lesion.row.case: round(value, 3)
            for lesion, value in zip(lesions, values[:, 0], strict=True)
        }
    else:
        thin = np.array([lesion.volume.GetSpacing()[2] <= THIN for lesion in lesions])
        for name, chosen in (("thin_slices", thin), ("thick_slices", ~thin)):
            result[name] = {
                "lesions": int(chosen.sum()),
                "dice": round(values[chosen, 0].mean(), 3),
            }
    return result


def malignancy(outliner: Predictor, run: Path, lesions: list[Lesion]) -> dict[str, object]:
    """Score as `detect` does, from our outline, with a model that never saw the patient."""
    folds = {row["case"]: row["fold"] for row in load_run(run).predictions}
    models = {fold: load_model(run / f"fold-{fold}").predictor for fold in {*folds.values()}}
    scores = []
    for lesion in lesions:
        volume = lesion.volume
        (ours,) = outline_positions(outliner, volume, centroid(volume, lesion.truth))
        model = models[folds[lesion.row.case]]
        (score,) = score_positions(model, volume, centroid(volume, ours)[None], [ours])
        sizes = (measure(volume, outline).diameter_mm for outline in (ours, lesion.truth))
        scores.append([score, *sizes])
    labels, draws = np.array([lesion.row.label for lesion in lesions]), resamples(lesions)
    result: dict[str, object] = {"lesions": len(lesions), "malignant": int(labels.sum())}
    names = ("auc_from_our_outline", "auc_of_our_size", "auc_of_readers_size")
    for name, column in zip(names, np.transpose(scores), strict=True):
        areas = [plain_auc(labels[draw], column[draw]) for draw in draws]
        result[name] = estimate(plain_auc(labels, column), areas)
    return result


def resamples(lesions: list[Lesion]) -> list[np.ndarray]:
    """Draw bootstrap samples of patients, as places among the lesions."""
    patients = np.unique([lesion.row.patient for lesion in lesions], return_inverse=True)[1]
    members = [np.flatnonzero(patients == patient) for patient in range(patients.max() + 1)]
    draws = np.random.default_rng(0).integers(len(members), size=(RESAMPLES, len(members)))
    return [np.concatenate([members[patient] for patient in draw]) for draw in draws]


def estimate(value: float | None, resampled: list) -> dict[str, float]:
    numbers = np.round([value, *np.percentile(resampled, (2.5, 97.5))], 3).tolist()
    return dict(zip(("value", "low", "high"), numbers, strict=True))


if __name__ == "__main__":
    main()
