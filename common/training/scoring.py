"""Gather a whole epoch's scores, each case once, and log the metrics on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.stats.figures import figures
from thoraxnet.common.stats.roc import roc, youden_threshold
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import InputError


@dataclass(frozen=True)
class Scores:
    cases: np.ndarray
    """Places in the data module's cases, in order."""
    labels: np.ndarray
    draws: np.ndarray
    """Logits, (cases, draws). A case with no frames to choose from repeats its only one."""

    @property
    def logits(self) -> np.ndarray:
        return self.draws.mean(axis=1)

    @property
    def probabilities(self) -> np.ndarray:
        """In float64, where they do not tie at 1 as float32 does from a logit of 17."""
        return np.exp(-np.logaddexp(0, -self.logits))

    @property
    def loss(self) -> float:
        return float(np.logaddexp(0, (1 - 2 * self.labels) * self.logits).mean())

    def best_threshold(self) -> float:
        curve = roc(self.labels, self.probabilities)
        return youden_threshold(curve) if curve else 0.5


class Scoring(Callback):
    """After any validation, test or prediction, `scores` is the same in every process."""

    scores: Scores

    def __init__(self) -> None:
        self._batches: list[torch.Tensor] = []

    def _collect(self, trainer: Trainer, module: Any, logits: Any, batch: Batch, *_: Any) -> None:
        columns = (batch.index, batch.draw, batch.target, logits)
        self._batches.append(torch.stack([column.float() for column in columns], dim=1))

    def _gather(self, trainer: Trainer, module: LightningModule) -> None:
        parts = [torch.cat(self._batches).cpu().numpy()]
        self._batches.clear()
        if trainer.world_size > 1:
            mine, parts = parts[0], parts * trainer.world_size
            torch.distributed.all_gather_object(parts, mine)
        index, draw, target, logits = np.concatenate(parts).T
        if not np.isfinite(logits).all():
            raise InputError(
                "the model's scores are not finite; train with a lower --model.lr, or with "
                "--trainer.precision 32-true"
            )
        cases, first, place = np.unique(index, return_index=True, return_inverse=True)
        table = np.repeat(logits[first, None], int(draw.max()) + 1, axis=1).astype(np.float64)
        table[place, draw.astype(int)] = logits
        self.scores = Scores(cases.astype(int), target[first].astype(int), table)

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _collect  # type: ignore[assignment]
    on_test_epoch_end = on_predict_epoch_end = _gather  # type: ignore[assignment]

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._gather(trainer, module)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        assert isinstance(module, Classifier)
        scores = self.scores
        module.card.threshold = scores.best_threshold()
        found = figures(scores.labels, scores.probabilities, module.card.threshold)
        values: dict[str, Any] = {f"val/{name}": figure["value"] for name, figure in found.items()}
        values |= {"val/loss": scores.loss, "val/threshold": module.card.threshold}
        for name, value in (values | module.tracked()).items():
            if value is not None:
                module.log(name, value, prog_bar=name == "val/auc")
