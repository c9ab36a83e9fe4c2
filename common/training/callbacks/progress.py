"""Tell a job's progress display how far a training has come."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar

SECONDS_BETWEEN_REPORTS = 0.5


@dataclass(frozen=True)
class Progress:
    """How far one training has come."""

    epochs_done: float
    epochs: int
    """0 for a model that is fitted in one step, or that trains with no limit."""
    validation: str = ""
    """The latest validation metric in words, such as `validation AUC 0.81`."""

    @property
    def share(self) -> float:
        return self.epochs_done / self.epochs if self.epochs else 0.0


class ProgressReports(ProgressBar):
    """Takes the place of Lightning's bar, and hands the training's progress to `report`."""

    def __init__(self, report: Callable[[Progress], None]) -> None:
        super().__init__()
        self.report, self.reported_at, self.validation = report, 0.0, ""

    def disable(self) -> None:
        """Report nothing. Lightning calls it in all but the first process of DDP."""
        self.report = lambda _: None

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._report(trainer, module, trainer.current_epoch)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        if time.monotonic() - self.reported_at > SECONDS_BETWEEN_REPORTS:
            of_epoch = (index + 1) / trainer.num_training_batches
            self._report(trainer, module, trainer.current_epoch + of_epoch)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        name, title = next(iter(module.task.headline.items()))
        if (value := trainer.progress_bar_metrics.get(f"val/{name}")) is not None:
            self.validation = f"validation {title} {value:.3f}"

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._report(trainer, module, trainer.current_epoch)

    def _report(self, trainer: Trainer, module: Any, epochs_done: float) -> None:
        self.reported_at = time.monotonic()
        epochs = max(trainer.max_epochs or 0, 0) if module.in_epochs else 0
        self.report(Progress(epochs_done, epochs, self.validation))
