"""Log each epoch's training loss and learning rate."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.loading.batch import Batch


class TrainingCurves(Callback):
    """The loss is summed on the device, and read once an epoch.

    Lightning's `sync_dist` reduces when a value is first read. The progress bar reads in one
    process alone, which then waits for the others while they wait for a checkpoint.
    """

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.total, self.cases = torch.zeros((), device=module.device), 0
        groups = [group for optimizer in trainer.optimizers for group in optimizer.param_groups]
        self.lr = groups[0]["lr"] if groups else None

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, index: int
    ) -> None:
        if self.lr is None:  # a fitted estimator takes no steps
            return
        self.total += outputs["loss"] * (len(batch.target) * trainer.accumulate_grad_batches)
        self.cases += len(batch.target)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.lr is None:
            return
        module.log("train/loss", trainer.strategy.reduce(self.total / self.cases), prog_bar=True)
        module.log("train/lr", self.lr)
