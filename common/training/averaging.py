"""Ways to get more from one training: averaged weights, and cosine cycles."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from thoraxnet.common.training.classifier import Classifier

WARM_UP = 0.1
"""As a share of a cycle."""


class MovingAverage(Callback):
    """An exponential moving average of the weights is what validates, and so what is kept."""

    def __init__(self, decay: float) -> None:
        self.decay, self.swapped = decay, False
        self.average: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.current = [t for t in module.state_dict().values() if t.is_floating_point()]
        stored = self.average or self.current
        self.average = [own.to(module.device, copy=True) for own in stored]

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:  # type: ignore[override]
        # It starts as a plain mean, so the first weights do not linger.
        share = max(1 - self.decay, 1 / max(1, trainer.global_step))
        torch._foreach_lerp_(self.average, self.current, share)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit" and self.average and not trainer.sanity_checking:
            self._swap()

    def _swap_back(self, *_: Any) -> None:
        if self.swapped:
            self._swap()

    on_train_batch_start = on_train_epoch_end = _swap_back  # type: ignore[assignment]

    def _swap(self) -> None:
        for current, average in zip(self.current, self.average, strict=True):
            held = current.clone()
            current.copy_(average)
            average.copy_(held)
        self.swapped = not self.swapped

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.average = state["average"]


class CosineCycles(Callback):
    """The rate falls by a cosine in each cycle, whose last model is kept.

    It replaces the paper's own schedule. Several cycles are Huang and others' snapshots (2017).
    """

    def __init__(self, cycles: int, epochs: int, warms_up: bool) -> None:
        self.warms_up = warms_up
        self.starts = [cycle * epochs // cycles for cycle in range(cycles + 1)]
        self.rates: list[float] = []

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.groups = [group for own in trainer.optimizers for group in own.param_groups]
        self.rates = self.rates or [group["lr"] for group in self.groups]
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
