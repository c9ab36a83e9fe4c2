"""Show how far a training has come."""

import time
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar

SECONDS_BETWEEN_LINES = 60


class ShortProgressBar(TQDMProgressBar):
    def get_metrics(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        metrics = super().get_metrics(*args, **kwargs)
        metrics.pop("v_num", None)
        return metrics


class ProgressLines(ProgressBar):
    """Prints a line now and then, where the bars of several trainings would collide."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.said = name, time.monotonic()

    def disable(self) -> None:
        """Do nothing. Lightning calls it in the other processes of DDP, which a fold lacks."""

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if time.monotonic() - self.said > SECONDS_BETWEEN_LINES:
            self.said, done = time.monotonic(), trainer.current_epoch + 1
            print(f"{self.name}: epoch {done} of {trainer.max_epochs}", flush=True)
