"""Log the metrics of a whole validation or test, with each case counted once."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.operating_point import OperatingPoint, Policy
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.rates import rates
from thoraxnet.common.tasks.scores import Scores, class_counts


class CaseOutputs(Metric):
    """Collects a model's outputs by case and draw, from every batch and every process.

    torchmetrics' own AUROC is not used: it ties saturated logits, and counts twice the cases that
    DDP repeats to fill its last batches.
    """

    full_state_update = False
    rows: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, batch: Batch, outputs: Tensor) -> None:
        columns = (batch.index, batch.draw, batch.target, outputs.detach())
        self.rows.append(torch.column_stack([column.float() for column in columns]))

    def compute(self) -> Tensor:
        return dim_zero_cat(self.rows)


class EpochMetrics(Callback):
    """Gathers what `validation_step` and `test_step` return, and logs metrics on all of it."""

    def __init__(self) -> None:
        self.outputs = CaseOutputs()

    def measure(self, scores: Scores, module: Any, *, choosing: bool) -> dict[str, float | None]:
        """Compute the metrics. While `choosing` among epochs, also set the module's `merit`."""
        raise NotImplementedError

    def _collect(self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, *_: Any) -> None:
        if not trainer.sanity_checking:
            self.outputs.to(module.device).update(batch, outputs)

    def _log(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        rows = self.outputs.compute().cpu().numpy()
        self.outputs.reset()
        scores, fitting = Scores.gather(rows, rows.shape[1] - 4), trainer.state.fn == "fit"
        part = "test" if trainer.testing else "val"
        found = self.measure(scores, module, choosing=fitting)
        for place, (name, value) in enumerate(found.items()):
            if value is not None:  # it is the same in every process
                module.log(f"{part}/{name}", value, prog_bar=place == 0)

    on_validation_batch_end = on_test_batch_end = _collect  # type: ignore[assignment]
    on_validation_epoch_end = on_test_epoch_end = _log  # type: ignore[assignment]


class ClassificationMetrics(EpochMetrics):
    """Logs the AUC, the loss and the rates at the threshold, from steps that return logits.

    In training it first chooses the calibration and the threshold, which a checkpoint then holds.
    """

    def measure(self, scores: Scores, module: Any, *, choosing: bool) -> dict[str, float | None]:
        labels, logits = scores.labels, scores.logits
        auc, loss = plain_auc(labels, logits), float(scores.cross_entropy(logits[:, None])[0])
        is_ours = isinstance(getattr(module, "info", None), ModelInfo)
        if choosing:
            policy = module.info.config.policy if is_ours else Policy()
            data = module.trainer.datamodule
            counts = class_counts(data.inputs.targets[data.parts["train"]])
            self.point = policy.choose(labels, logits, counts)
            module.merit = (round(auc or 0, 12), -loss)  # on a few dozen cases the AUC often ties
        if choosing and is_ours:
            module.info = replace(module.info, point=self.point)
            module.validated(scores.cross_entropy(scores.parts))
            module.log_dict(module.tracked())
        point = module.info.point if is_ours else getattr(self, "point", OperatingPoint())
        found = rates(Predictions.plain(labels, point.probabilities(logits), point.threshold))
        metrics = {"auc": auc, "loss": loss} | {name: rate["value"] for name, rate in found.items()}
        if choosing:  # to set beside the training accuracy, which has no chosen threshold either
            metrics["uncalibrated_accuracy"] = float(np.mean((logits >= 0) == labels))
        return metrics


class SegmentationMetrics(EpochMetrics):
    """Logs the mean Dice at the network's own resolution. It compares epochs, and is no result."""

    def measure(self, scores: Scores, module: Any, *, choosing: bool) -> dict[str, float | None]:
        module.merit = (float(np.mean(scores.logits)),)
        return {"dice": module.merit[0]}
