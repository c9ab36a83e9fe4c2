"""The baseline: EBUSNet in the plain Lightning script that a researcher would write by hand.

It takes only the network from thoraxnet. The data, splits, augmentation, batch size, loss and
schedule are those of a thoraxnet run, whose folder it reads. Like that run, it validates after
every epoch, keeps the best and the last checkpoint, and scores five draws of the test cases.
"""

import argparse
import csv
import os
import random
from collections import defaultdict
from pathlib import Path
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import lightning as L
import torch
import yaml
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchmetrics.classification import BinaryAUROC

from thoraxnet.papers.ebusnet.network import EBUSNet, ENet

Files = dict[str, list[Path]]


class Nodes(Dataset):
    def __init__(self, cases: list[tuple[Files, int]], transform: A.Compose) -> None:
        self.cases, self.transform = cases, transform

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> tuple[list[Tensor], int]:
        files, label = self.cases[index]
        images = []
        for mode in sorted(files):
            flag = cv2.IMREAD_GRAYSCALE if mode == "gray" else cv2.IMREAD_COLOR_RGB
            image = cv2.imread(str(random.choice(files[mode])), flag)
            images.append(self.transform(image=image)["image"])
        return images, label


class Model(L.LightningModule):
    def __init__(self, modes: list[str]) -> None:
        super().__init__()
        channels = [1 if mode == "gray" else 3 for mode in modes]
        widths = [32 if mode == "elastography" else 16 for mode in modes]
        self.network = ENet(channels[0]) if len(modes) == 1 else EBUSNet(channels, widths)
        self.lr = 0.005 if len(modes) == 1 else 0.004
        self.register_buffer("weights", torch.tensor([1, 0.66]))
        self.auc = BinaryAUROC()

    def forward(self, images: list[Tensor]) -> Tensor:
        present = torch.ones(len(images[0]), len(images), dtype=torch.bool, device=self.device)
        return self.network(images, present)

    def training_step(self, batch: Any) -> Tensor:
        images, labels = batch
        loss = sum(F.cross_entropy(head, labels, self.weights) for head in self(images))
        self.log("train/loss", loss, on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch: Any) -> None:
        images, labels = batch
        self.auc.update(self(images)[-1].float().softmax(1)[:, 1], labels)
        self.log("auc", self.auc)

    test_step = validation_step

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), self.lr, weight_decay=5e-4)
        fall = (4e-5 / self.lr) ** (1 / self.trainer.max_epochs)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, fall)]


def read_cases(table: Path, splits_table: Path) -> dict[str, list[tuple[Files, int]]]:
    files: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    labels = {}
    for row in csv.DictReader(table.read_text().splitlines()):
        case = row.get("case", row["image"])
        files[case][row.get("mode", "image")].append(table.parent / row["image"])
        labels[case] = int(row["label"] in ("malignant", "1"))
    parts = defaultdict(list)
    for row in csv.DictReader(splits_table.read_text().splitlines()):
        parts[row["split"]].append((dict(files[row["case"]]), labels[row["case"]]))
    return parts


def transforms(data: dict[str, Any], training: bool) -> A.Compose:
    size, amounts = data["image_size"], data["augment"]
    steps = [A.SmallestMaxSize(size, interpolation=cv2.INTER_AREA), A.CenterCrop(size, size)]
    if training:
        zoom, shift, turn, gain = (amounts[name] for name in ("zoom", "shift", "rotation", "gain"))
        steps += [
            A.HorizontalFlip(),
            A.Affine(
                (1 - zoom, 1 + zoom), (-shift, shift), None, (-turn, turn), keep_ratio=True, p=1
            ),
            A.MultiplicativeNoise((1 - gain, 1 + gain), p=1),
        ]
    return A.Compose([*steps, A.ToTensorV2()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--like", type=Path, required=True, help="a thoraxnet run folder")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--precision", required=True)
    args = parser.parse_args()

    L.seed_everything(0, workers=True)
    data = yaml.safe_load((args.like / "config.yaml").read_text())["data"]["init_args"]
    parts = read_cases(Path(data["cohort"]), args.like / "splits.csv")
    several_frames = any(len(f) > 1 for files, _ in parts["test"] for f in files.values())
    parts["test"] *= data["test_draws"] if several_frames else 1
    loaders = {
        name: DataLoader(
            Nodes(cases, transforms(data, name == "train")),
            data["batch_size"],
            shuffle=name == "train",
            num_workers=args.workers,
            persistent_workers=args.workers > 0,
            pin_memory=torch.cuda.is_available(),
        )
        for name, cases in parts.items()
    }
    trainer = L.Trainer(
        max_epochs=args.epochs,
        devices=1,
        precision=args.precision,
        logger=CSVLogger(args.out),
        callbacks=[ModelCheckpoint(args.out, monitor="auc", mode="max", save_last=True)],
        num_sanity_val_steps=0,
        enable_model_summary=False,
    )
    model = Model(sorted(parts["train"][0][0]))
    trainer.fit(model, loaders["train"], loaders["val"])
    trainer.test(model, loaders["test"], ckpt_path="best")


if __name__ == "__main__":
    main()
