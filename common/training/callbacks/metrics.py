"""Gather a whole epoch's scores, each case once, and log the metrics on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.rates import rates
from thoraxnet.common.training.callbacks.training_curves import not_finite
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.test_time_augmentation import mean_score


@dataclass(frozen=True)
class Scores:
    cases: np.ndarray
    """Places in the data module's cases, in order."""
    labels: np.ndarray
    draws: np.ndarray
    """Logits, (cases, draws). A case with no frames to choose from repeats its only one."""
    parts: np.ndarray
    """(cases, parts): the logits of the model's parts."""
    features: np.ndarray
    """(cases, features), from the test alone, and only if the model names its head."""

    @property
    def logits(self) -> np.ndarray:
        return self.draws.mean(axis=1)

    @property
    def loss(self) -> float:
        return float(self.losses(self.logits[:, None])[0])

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """The cross-entropy of each column."""
        return np.logaddexp(0, (1 - 2 * self.labels[:, None]) * logits).mean(axis=0)


def gathered(batches: list[torch.Tensor], trainer: Trainer) -> np.ndarray:
    """The rows of all the processes. It empties the list."""
    parts = [torch.cat(batches).cpu().numpy()]
    batches.clear()
    if trainer.world_size > 1:
        mine, parts = parts[0], parts * trainer.world_size
        torch.distributed.all_gather_object(parts, mine)
    rows = np.concatenate(parts)
    if not np.isfinite(rows).all():
        raise not_finite("scores are")
    return rows


class Scoring(Callback):
    """After any validation, test or prediction, `scores` is the same in every process."""

    scores: Scores

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()
        self._batches: list[torch.Tensor] = []
        self._hooks: list[Any] = []
        self._features: list[torch.Tensor] = []

    @property
    def merit(self) -> tuple[float, float]:
        """On a few dozen cases the AUC often ties, and the lower loss decides."""
        return round(plain_auc(self.scores.labels, self.scores.logits) or 0, 12), -self.scores.loss

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        if isinstance(module, Classifier) and (head := module.head()) is not None:
            self._hooks = [head.register_forward_pre_hook(lambda _, x: self._features.append(x[0]))]

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    def _collect(self, trainer: Trainer, module: Any, logits: Any, batch: Batch, *_: Any) -> None:
        features = (mean_score(own, module.views) for own in self._features)
        columns = (batch.index, batch.draw, batch.target, logits, *features)
        self._batches.append(torch.column_stack([column.float() for column in columns]))
        self._features.clear()

    def _gather(self, trainer: Trainer, module: LightningModule) -> None:
        rows = gathered(self._batches, trainer)
        cases, first, place = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        draw = rows[:, 1].astype(int)
        outputs = np.repeat(rows[first, None, 3:], draw.max() + 1, axis=1).astype(np.float64)
        outputs[place, draw] = rows[:, 3:]
        labels = rows[first, 2].astype(int)
        assert isinstance(module, Classifier)
        others = np.split(outputs[..., 1:].mean(axis=1), [len(module.parts())], axis=1)
        self.scores = Scores(cases.astype(int), labels, outputs[..., 0], *others)

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _collect  # type: ignore[assignment]
    on_test_epoch_end = on_predict_epoch_end = _gather  # type: ignore[assignment]

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._gather(trainer, module)
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        assert isinstance(module, Classifier)
        module.validated(self.scores.losses(self.scores.parts))
        labels, logits = self.scores.labels, self.scores.logits
        point = module.card.point = self.policy.choose(labels, logits)
        found = rates(Predictions.plain(labels, point.probabilities(logits), point.threshold))
        values: dict[str, Any] = {f"val/{name}": figure["value"] for name, figure in found.items()}
        values |= {"val/auc": plain_auc(labels, logits), "val/loss": self.scores.loss}
        for name, value in (values | module.tracked()).items():
            if value is not None:
                module.log(name, value, prog_bar=name == "val/auc")
