"""A learning rate that falls by a cosine, once or in several cycles."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.training.classifier import Classifier

WARM_UP = 0.1
"""As a share of a cycle."""


class CosineCycles(Callback):
    """Lowers the learning rate by a cosine in each cycle, and keeps each cycle's last model.

    It replaces the paper's own schedule. Several cycles are Huang and others' snapshots (2017).
    """

    def __init__(self, epochs: int, cycles: int = 1, *, warms_up: bool = True) -> None:
        self.warms_up = warms_up
        self.starts = [cycle * epochs // cycles for cycle in range(cycles + 1)]
        self.rates: list[float] = []

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.groups = [
            group for optimizer in trainer.optimizers for group in optimizer.param_groups
        ]
        # A paper's scheduler may have scaled the rate already.
        self.rates = self.rates or [g.get("initial_lr", g["lr"]) for g in self.groups]
        if trainer.current_epoch in self.starts[1:]:
            assert isinstance(module, Classifier)
            module.take_snapshot(self.starts.index(trainer.current_epoch) - 1)
        self.on_train_batch_start(trainer, module, None, 0)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        first = max(start for start in self.starts if start <= trainer.current_epoch)
        length = self.starts[self.starts.index(first) + 1] - first
        done = (trainer.current_epoch - first + step / trainer.num_training_batches) / length
        rising = min(1, 0.1 + done / WARM_UP) if self.warms_up else 1
        for group, rate in zip(self.groups, self.rates, strict=True):
            group["lr"] = rate * rising * (1 + math.cos(math.pi * done)) / 2

    def state_dict(self) -> dict[str, Any]:
        return {"rates": self.rates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rates = state["rates"]
