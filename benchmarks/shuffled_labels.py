"""A test for leaks: with labels shuffled between patients, `crossval` must score as chance.

Each synthetic patient has three cases whose frames are nearly the same, and the model is a linear
one on the pixels, which memorises them at once. One patient on both sides of a fold would show.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from thoraxnet.common.commands.main import main as thoraxnet
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.tables.table import write_table

PATIENTS, CASES_EACH, SIDE = 100, 3, 16


class Memoriser(Classifier):
    def build_network(self, channels: dict[str, int]) -> nn.Module:
        return nn.Linear(SIDE * SIDE, 1)

    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.network(images[0].flatten(1) / 127.5 - 1)[:, 0]

    def loss(self, batch: Batch) -> Tensor:
        logits = self.logit(list(batch.images.values()), batch.present)
        return nn.functional.binary_cross_entropy_with_logits(logits, batch.target.float())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.05)


def shuffled_aucs(work: Path, shuffles: int, folds: int, by_patient: bool = True) -> list[float]:
    """Without `by_patient`, the table hides that cases share a patient: the leak to look for."""
    rng = np.random.default_rng(0)
    rows = []
    for patient in range(PATIENTS):
        picture = rng.integers(30, 226, (SIDE, SIDE))
        for case in range(CASES_EACH):
            name = f"{patient}-{case}.png"
            # Hiding the patient takes more noise, or the check for shared images would object.
            noise = rng.normal(0, 3 if by_patient else 60, picture.shape)
            Image.fromarray((picture + noise).clip(0, 255).astype(np.uint8)).save(work / name)
            rows.append({"patient": patient if by_patient else name, "image": name, "mode": "gray"})
    areas = []
    for shuffle in range(shuffles):
        labels = np.repeat(rng.permutation(PATIENTS) % 2, CASES_EACH)
        labelled = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
        write_table(work / "cohort.csv", list(labelled[0]), labelled)
        out = work / f"run-{shuffle}"
        options = {
            "model": f"{__name__}.Memoriser",
            "data.cohort": work / "cohort.csv",
            "data.cache_dir": work / "cache",
            "data.image_size": SIDE,
            "data.crop": "none",
            "trainer.max_epochs": 2,
            "trainer.enable_progress_bar": "false",
            "folds": folds,
            "out": out,
        }
        with contextlib.redirect_stdout(io.StringIO()):
            thoraxnet(["crossval", *(f"--{name}={value}" for name, value in options.items())])
        areas.append(json.loads((out / "metrics.json").read_text())["auc"]["value"])
    return areas


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for unit, shuffles in (("patient", 20), ("case", 2)):
        with tempfile.TemporaryDirectory() as work:
            areas = shuffled_aucs(Path(work), shuffles, 5, by_patient=unit == "patient")
        print(f"By {unit}: mean AUC {np.mean(areas):.3f} over {shuffles} shuffles")


if __name__ == "__main__":
    main()
