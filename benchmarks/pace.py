"""A callback, the same in every arm, that notes when each epoch ends."""

import json
import time
import uuid
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback

SUFFIX = ".pace"


class Pace(Callback):
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def on_train_start(self, *_: Any) -> None:
        self.cases, self.epochs = 0, []

    def on_train_batch_end(self, trainer: Any, module: Any, out: Any, batch: Any, _: int) -> None:
        self.cases += len(batch.target if hasattr(batch, "target") else batch[1])

    def on_train_epoch_end(self, *_: Any) -> None:
        self.epochs.append((time.time(), self.cases))

    def on_train_end(self, *_: Any) -> None:
        gpu = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else 0
        (self.folder / f"{uuid.uuid4().hex}{SUFFIX}").write_text(json.dumps([self.epochs, gpu]))


def steady_state(folder: Path) -> dict[str, float]:
    """Training cases a second from each fold's second epoch on, with validation and checkpoints."""
    folds = sorted(json.loads(path.read_text()) for path in folder.glob(f"*{SUFFIX}"))
    cases = seconds = reached = 0.0
    for ((start, before), *_, (end, after)), _ in folds:
        cases, seconds = cases + after - before, seconds + max(0, end - max(start, reached))
        reached = max(reached, end)
    on_gpu = max(gpu for _, gpu in folds) / 2**30
    pace = {"cases_per_second": round(cases / seconds, 1)}
    return pace | ({"peak_gpu_gib_a_fold": round(on_gpu, 2)} if on_gpu else {})
