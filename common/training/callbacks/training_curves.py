"""Log each epoch's training loss, accuracy and learning rate."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torchmetrics import MeanMetric

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.tasks.scores import not_finite


class TrainingCurves(Callback):
    """Averages the loss and the accuracy on the device, and reads them once an epoch.

    The accuracy is that of the augmented batches, where a module keeps its `training_logits`.

    Lightning's `sync_dist` reduces when a value is first read. The progress bar reads in one
    process alone, which then waits for the others while they wait for a checkpoint.
    """

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.loss = MeanMetric(nan_strategy="disable").to(module.device)
        self.accuracy = MeanMetric(nan_strategy="disable").to(module.device)
        groups = [group for optimizer in trainer.optimizers for group in optimizer.param_groups]
        self.lr = groups[0]["lr"] if groups else None

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, index: int
    ) -> None:
        if self.lr is not None:  # a fitted estimator takes no steps
            loss = outputs["loss"] * trainer.accumulate_grad_batches
            # MeanMetric ignores a weight when its check for NaN is off.
            self.loss.update(loss.expand(len(batch.target)))
        if (logits := getattr(module, "training_logits", None)) is not None:
            self.accuracy.update(((logits >= 0) == batch.target).float())

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.lr is None:
            return
        loss = float(self.loss.compute())
        if not math.isfinite(loss) and trainer.precision != "16-mixed":  # its scaler skips those
            raise not_finite("loss is")
        module.log("train/loss", loss, prog_bar=True)
        module.log("train/lr", self.lr)
        if self.accuracy.update_called:
            module.log("train/accuracy", float(self.accuracy.compute()))
