"""Measure on LIDC-IDRI what stable and invariant features cost, and what they give.

The best recipe is cross-validated on the patients that tuning may see, with and without each.
Then the other quarter's scans are saved in other ways, and scored again.
The real data is in THORAXNET_TEST_DATA.
python -m benchmarks.stability --runs FOLDER --out FILE
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

import thoraxnet
from benchmarks.measuring import write_result
from benchmarks.recipes import with_quarter
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.report.stability import feature_iccs
from thoraxnet.common.stats.icc import GOOD
from thoraxnet.data.masks.volume_masks import outline_of
from thoraxnet.data.tables.table import write_table
from thoraxnet.data.volumes.volume import region

CONFIGS = ("radiomics_ensemble", "radiomics_ensemble/best.yaml")
TASKS = ("Mal1", "Drop3")
VARIANTS = {
    "pyradiomics_values": {"data.invariant": False, "data.icc": False, "model.min_icc": 0.0},
    "invariant": {"model.min_icc": 0.0},
    "invariant_and_stable": {"model.min_icc": GOOD},
}
MARGINS = {"floats": None, "cropped_to_5_mm": 5, "cropped_to_the_mask": 0}


def accuracy(table: Path, task: str, work: Path) -> dict[str, Any]:
    """Cross-validate each variant outside the quarter, and test each against the one before."""
    shared = {"data.task": task, "data.filter": "split=train", "folds": 5}
    runs = {
        name: thoraxnet.crossval(*CONFIGS, cohort=table, out=work / name, settings=shared | own)
        for name, own in VARIANTS.items()
    }
    pairs = thoraxnet.compare(*runs.values())["pairs"]
    iccs = np.array([*feature_iccs(RunFolder(runs["invariant"].folder)).values()])
    return {
        "cases": runs["invariant"].metrics["cases"]["value"],
        "auc": {name: run.metrics["auc"] for name, run in runs.items()},
        "tests": [
            {name: v for name, v in pair.items() if name in ("a", "b", "p") or "difference" in name}
            for pair in pairs
        ],
        "icc": {
            "features": len(iccs),
            "good": int(np.sum(iccs >= GOOD)),
            "median": np.median(iccs),
        },
    }


def saved_again(table: Path, margin: float | None, folder: Path) -> Path:
    """Copy the quarter's scans as floats, or else cropped to a margin in millimetres."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in thoraxnet.read_cohort(table, filter="split=test").rows:
        image, mask = sitk.ReadImage(row.image), sitk.ReadImage(row.mask)
        if margin is None:
            image = sitk.Cast(image, sitk.sitkFloat32)
        else:
            outline = outline_of(sitk.GetArrayViewFromImage(mask))
            voxels = np.ceil(margin / np.array(image.GetSpacing())).astype(int)
            box = (outline.start - voxels, outline.stop + voxels)
            image, mask = region(image, *box), region(mask, *box)
        files = {name: f"{row.case}_{name}.nii" for name in ("image", "mask")}
        for volume, name in zip((image, mask), files.values(), strict=True):
            sitk.WriteImage(volume, folder / name)
        rows.append({"patient": row.patient, "case": row.case, **files})
    write_table(folder / "cohort.csv", list(rows[0]), rows)
    return folder / "cohort.csv"


def changes(run: thoraxnet.Run, copies: Path) -> dict[str, float]:
    """Score the copies, and count what differs from the run's own scores of the originals."""
    again = {row["case"]: row["score"] for row in thoraxnet.load_model(run).predict(copies)}
    before, after, threshold = np.array(
        [(row["score"], again[row["case"]], row["threshold"]) for row in run.predictions]
    ).T
    return {
        "cases": len(before),
        "scores_changed": int(np.sum(np.abs(before - after) > 1e-9)),
        "largest_change": float(np.abs(before - after).max()),
        "calls_flipped": int(np.sum((before >= threshold) != (after >= threshold))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--runs", type=Path, required=True, help="a new folder, or one to resume")
    args = parser.parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    data = Path(os.environ["THORAXNET_TEST_DATA"]).absolute()
    table = with_quarter(data, "lidc/nodules3d", args.runs / "quarter.csv")
    found = {task: accuracy(table, task, args.runs / task) for task in TASKS}
    copies = {name: saved_again(table, mm, args.runs / name) for name, mm in MARGINS.items()}
    for name in ("pyradiomics_values", "invariant"):
        if not (out := args.runs / name).exists():
            thoraxnet.fit(*CONFIGS, cohort=table, out=out, settings=VARIANTS[name])
        found[name] = {how: changes(thoraxnet.load_run(out), copy) for how, copy in copies.items()}
    write_result(args.out, {"data": "lidc/nodules3d"} | found)


if __name__ == "__main__":
    main()
