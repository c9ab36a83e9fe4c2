"""Log each epoch's training loss and learning rate."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.loading.batch import Batch
from thoraxnet.data.errors import InputError


def not_finite(what: str) -> InputError:
    return InputError(
        f"the model's {what} not finite; train with a lower --model.lr, or with "
        "--trainer.precision 32-true"
    )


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
        loss = float(trainer.strategy.reduce(self.total / self.cases))
        if (
            not math.isfinite(loss) and trainer.precision != "16-mixed"
        ):  # its scaler skips such steps
            raise not_finite("loss is")
        module.log("train/loss", loss, prog_bar=True)
        module.log("train/lr", self.lr)
