"""Cross-validate the best ultrasound recipe on BrEaST with outlines, with boxes and with neither.

The first two are then scored on another hospital's frames, BUS-UCLM. The real data is in
THORAXNET_TEST_DATA. A stopped run resumes.
python -m benchmarks.annotations --runs FOLDER --out FILE
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np

import thoraxnet
from benchmarks.measuring import write_result
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.pixels import bounding_box
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.tables.table import write_table

RECIPE = ("dcef", "dcef/best.yaml")
SEGMENTER = ("ebusnet/segment.yaml", "ebusnet/best_segment.yaml")
SMALLER = {
    "folds": 3,
    "model.encoder": "resnet18.a1_in1k",
    "model.width": 16,
    "model.lr": 1e-3,
    "trainer.max_epochs": 16,
    "trainer.check_val_every_n_epoch": 4,
}
"""They make the segmenter train in minutes on one core."""
LOOSEST = 0.1


def grey_frames(source: Path, out: Path, *, boxes: bool) -> Path:
    """Write a cohort with a case for each grey frame. Each side of a box is up to 10% too wide."""
    rng, table = np.random.default_rng(0), []
    for row in thoraxnet.read_cohort(source / "cohort.csv").rows:
        assert row.mask
        lesion: dict[str, object] = {"mask": row.mask}
        if boxes:
            mask = read_mask(row.mask)
            left, top, right, bottom = tight = bounding_box(mask)
            outwards = np.array([left - right, top - bottom, right - left, bottom - top])
            loose = np.rint(tight + outwards * rng.uniform(0, LOOSEST, 4)).astype(int)
            lesion = dict(zip(BOX, loose.clip(0, mask.shape[::-1] * 2).tolist(), strict=True))
        if row.mode != "doppler":
            known = {"patient": row.patient, "case": row.image.stem, "label": row.cells["label"]}
            table.append(known | {"image": row.image} | lesion)
    if not out.exists():
        write_table(out, list(table[0]), table)
    return out


def cross_validated(configs: tuple[str, ...], table: Path, out: Path, **settings: object) -> Any:
    if not (out / "metrics.json").exists():
        thoraxnet.crossval(*configs, cohort=table, out=out, settings=settings | {"jobs": 1})
    return thoraxnet.load_run(out).metrics


def annotated(data: Path, work: Path, *, boxes: bool) -> dict[str, Any]:
    work.mkdir(parents=True, exist_ok=True)
    own, other = (
        grey_frames(data / name, work / f"{name}.csv", boxes=boxes)
        for name in ("breast_usg", "bus_uclm_two_modes")
    )
    auc = cross_validated(RECIPE, own, work / "folds")["auc"]
    if not (work / "uclm/metrics.json").exists():
        thoraxnet.load_model(work / "folds").test(other, out=work / "uclm")
    return {"auc": auc, "bus_uclm_auc": thoraxnet.load_run(work / "uclm").metrics["auc"]}


def unannotated(data: Path, work: Path) -> dict[str, Any]:
    """Each patient's outline is that of a segmenter that never saw the patient."""
    table = data / "breast_usg/cohort.csv"
    dice = cross_validated(SEGMENTER, table, work / "segmenter", **SMALLER)["dice"]
    if not (work / "outlined/cohort.csv").exists():
        raw = [
            {name: row.cells[name] for name in ("patient", "label")} | {"image": row.image}
            for row in thoraxnet.read_cohort(table).rows
        ]
        write_table(work / "raw.csv", list(raw[0]), raw)
        thoraxnet.outline(work / "raw.csv", model=work / "segmenter", out=work / "outlined")
    auc = cross_validated(RECIPE, work / "outlined/cohort.csv", work / "folds")["auc"]
    return {"auc": auc, "dice": dice}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--runs", type=Path, required=True, help="a new folder, or one to resume")
    args = parser.parse_args()
    data = Path(os.environ["THORAXNET_TEST_DATA"]).absolute()
    found = {
        "boxes": annotated(data, args.runs / "boxes", boxes=True),
        "outlines": annotated(data, args.runs / "outlines", boxes=False),
        "none": unannotated(data, args.runs / "none"),
    }
    write_result(args.out, found)


if __name__ == "__main__":
    main()
