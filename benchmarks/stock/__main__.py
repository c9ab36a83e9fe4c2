"""Validate after every epoch, keep the best and the last checkpoint, and score the test cases."""

import argparse
import json
import time
from itertools import product
from pathlib import Path
from typing import Any

import lightning as L
import torch
import yaml
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from benchmarks.pace import Pace
from benchmarks.stock.data import loaders
from benchmarks.stock.modules import MODULES
from thoraxnet.common.training.devices import best_precision

QUIET = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
GPU = torch.cuda.is_available()


def setup(args: argparse.Namespace, fold: Path, workers: int) -> tuple[Any, Any, int]:
    config = yaml.safe_load((fold / "config.yaml").read_text())
    model, data = (config[section]["init_args"] for section in ("model", "data"))
    parts = loaders(fold, data, workers, GPU)
    module = MODULES[args.paper](model, data, parts["train"].dataset.cases, args.tuned)
    return module, parts, config["trainer"]["max_epochs"]


def cross_validate(args: argparse.Namespace) -> None:
    for fold in sorted(args.like.glob("fold-*")):
        module, parts, epochs = setup(args, fold, args.workers)
        out = args.out / fold.name
        keep = ModelCheckpoint(out, monitor="val/auc", mode="max", save_last=True)
        trainer = L.Trainer(
            max_epochs=epochs,
            precision=args.precision,
            logger=CSVLogger(out, "logs"),
            callbacks=[keep, Pace(str(args.out))],
            **QUIET,
        )
        trainer.fit(module, parts["train"], parts["val"])
        trainer.test(module, parts["test"], ckpt_path="best")


def seconds_a_step(args: argparse.Namespace, precision: str, workers: int) -> float:
    module, parts, _ = setup(args, args.like / "fold-0", workers)
    ends: list[float] = []
    L.Trainer(
        max_steps=100 if GPU else 10,
        max_epochs=100,
        precision=precision,
        logger=False,
        enable_checkpointing=False,
        check_val_every_n_epoch=100,
        callbacks=[LambdaCallback(on_train_batch_end=lambda *_: ends.append(time.perf_counter()))],
        **QUIET,
    ).fit(module, parts["train"])
    return (ends[-1] - ends[1]) / (len(ends) - 2)


def trials(args: argparse.Namespace) -> None:
    """Time each precision that the hardware has, with each number of workers."""
    precisions = {"32-true", best_precision("cuda" if GPU else "cpu"), *["16-mixed"] * GPU}
    workers = [n for n in (0, 1, 2, 4, 8, 12, 16) if n <= args.workers][-4:]
    found = {own: seconds_a_step(args, *own) for own in product(precisions, workers)}
    args.out.write_text(json.dumps(sorted([seconds, *tried] for tried, seconds in found.items())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", choices=MODULES, required=True)
    parser.add_argument("--like", type=Path, required=True, help="a thoraxnet cross-validation")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--precision", help="without it, short trials find the best settings")
    parser.add_argument("--tuned", action="store_true", help="channels-last and torch.compile")
    args = parser.parse_args()
    L.seed_everything(0, workers=True)
    (cross_validate if args.precision else trials)(args)


main()
