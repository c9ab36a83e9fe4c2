"""An exponential moving average of the weights."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor


class MovingAverage(Callback):
    """Validates with the averaged weights, so that a checkpoint saved then holds them."""

    def __init__(self, decay: float) -> None:
        self.decay, self.swapped = decay, False
        self.average: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.current = [t for t in module.state_dict().values() if t.is_floating_point()]
        stored = self.average or self.current
        self.average = [weights.to(module.device, copy=True) for weights in stored]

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
