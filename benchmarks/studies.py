"""Run each shipped study whole, at a small size, on real data. It shows that they finish.

The real data is in THORAXNET_TEST_DATA. Most studies download pretrained weights.
python -m benchmarks.studies --runs FOLDER --out FILE [STUDY ...]
"""

import argparse
import json
import os
import random
import time
from dataclasses import dataclass, field
from pathlib import Path

import thoraxnet
from benchmarks.measuring import write_result
from thoraxnet.common.formats.roles import Setting
from thoraxnet.common.runs.study_file import shipped_studies
from thoraxnet.data.tables.table import write_table


@dataclass(frozen=True)
class Size:
    data: str
    patients: int | None
    """How many are drawn. None takes the whole cohort."""
    settings: dict[str, Setting] = field(default_factory=dict)


def small(pixels: int) -> dict[str, Setting]:
    return {
        "folds": 2,
        "repeats": 1,
        "trainer.max_epochs": 1,
        "data.image_size": pixels,
        "data.val_fraction": 0.25,
    }


RESNET18 = "resnet18.a1_in1k"
TWO_NETWORKS: dict[str, Setting] = {"model.backbones": [RESNET18, "efficientnet_b0.ra_in1k"]}
FROM_RANDOM: dict[str, Setting] = {"model.pretrained": False}
BY_PAPER = {
    "dcef": Size("breast_usg", 24, small(80)),  # the Inception networks need 75 pixels
    "dual_loss": Size("lidc/slices2d", 24, small(32) | {"model.backbone": RESNET18}),
    "e2e_cnn": Size("lidc/stacks", 24, small(64)),
    "ebusnet": Size("bus_uclm_two_modes", None, small(32)),
    "radiomics_ensemble": Size("lidc/nodules3d", None),
}
BY_STUDY = {
    # The snapshot ensemble needs an epoch for each of its five cycles.
    "dcef/baselines": Size("breast_usg", 24, small(32) | TWO_NETWORKS | {"trainer.max_epochs": 5}),
    "dcef/imbalance": Size("breast_usg", 24, small(32) | TWO_NETWORKS),
    "dcef/weights": Size("breast_usg", 24, small(32) | TWO_NETWORKS),
    "dual_loss/depths": Size("lidc/slices2d", 24, small(32) | FROM_RANDOM),
    "ebusnet/backbones": Size("breast_usg", 24, small(80) | FROM_RANDOM),
    "ebusnet/segmenters": Size("breast_usg", 24, small(32)),
}


def drawn_cohort(table: Path, patients: int, out: Path) -> Path:
    """Write a cohort of one case from each of some patients, of whom 5 in 8 are negative."""
    cases = list({case.patient: case for case in thoraxnet.read_cohort(table).cases}.values())
    random.Random(0).shuffle(cases)
    counts = {0: patients * 5 // 8, 1: patients - patients * 5 // 8}
    rows = [
        row.cells | {"image": row.image, "mask": row.mask}
        for label, count in counts.items()
        for case in [case for case in cases if case.label == label][:count]
        for row in case.rows
    ]
    write_table(out, list(rows[0]), rows)
    return out


def run_study(name: str, data: Path, runs: Path) -> dict[str, object]:
    """Run one study in this process, and delete its checkpoints, which can take gigabytes."""
    size = BY_STUDY.get(name) or BY_PAPER[name.partition("/")[0]]
    out, table = runs / name, data / size.data / "cohort.csv"
    out.parent.mkdir(parents=True, exist_ok=True)
    if size.patients:
        table = drawn_cohort(table, size.patients, out.with_suffix(".csv"))
    quiet = {"jobs": 1, "trainer.enable_progress_bar": False}
    start = time.process_time()
    thoraxnet.study(name, cohort=table, out=out, settings=size.settings | quiet)
    seconds = time.process_time() - start
    for checkpoint in out.rglob("*.ckpt"):
        checkpoint.unlink()
    return {
        "data": size.data,
        "patients": len({case.patient for case in thoraxnet.read_cohort(table).cases}),
        "settings": size.settings,
        "variants": len([*out.glob("*/metrics.json")]),
        "trainings": len([*out.glob("*/fold-*/metrics.json")]),
        "cpu_seconds": round(seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help="by default, all that --out lacks")
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to add to")
    parser.add_argument("--runs", type=Path, required=True, help="a folder for the runs")
    args = parser.parse_args()
    data = Path(os.environ["THORAXNET_TEST_DATA"]).absolute()

    def finished() -> dict[str, object]:
        return json.loads(args.out.read_text())["studies"] if args.out.is_file() else {}

    for name in args.studies or [name for name in shipped_studies() if name not in finished()]:
        result = {name: run_study(name, data, args.runs)}
        write_result(args.out, {"studies": dict(sorted((finished() | result).items()))})


if __name__ == "__main__":
    main()
