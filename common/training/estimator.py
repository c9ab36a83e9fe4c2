"""The LightningModule that any scikit-learn estimator runs in."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor, nn

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.networks.fitted import Fitted, FittedHolder
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.frozen_outputs import FrozenOutputs, FrozenPass
from thoraxnet.common.training.test_time_augmentation import VIEWS
from thoraxnet.data.errors import require

SUREST = 1e-12
"""Votes can be unanimous, and a logit has to be finite."""


@dataclass(frozen=True)
class Sample:
    rows: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    soft_labels: np.ndarray
    repeats: np.ndarray | None = None
    """(cases, masks, features): these cases' radiomic features under other masks, if measured."""


class EstimatorModule(Classifier):
    """Fits on all the training cases in its first step, and ends the training with that epoch."""

    in_epochs = False

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.slot = FittedHolder()

    @abstractmethod
    def fit_estimator(self, train: Sample, validation: Sample, seed: int) -> Fitted:
        """Fit the model, and return it as tensors that give probabilities."""

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        """Make what turns the first mode's frames into the estimator's rows."""
        return nn.Flatten()

    def frozen_passes(self) -> list[FrozenPass]:
        is_frozen = isinstance(self.network, Backbone) and self.network.frozen
        return [FrozenPass(self.network, 0)] if is_frozen else []  # type: ignore[arg-type]

    def logit(self, images: Sequence[Tensor], present: Tensor, *frozen: Tensor) -> Tensor:
        probability = self.slot(frozen[0] if frozen else self.network(images[0])).clamp(
            SUREST, 1 - SUREST
        )
        return probability.log() - (1 - probability).log()

    def loss(self, batch: Batch) -> Tensor:
        raise TypeError("an estimator is fitted whole, and has no loss for a step")

    def default_epochs(self) -> int:
        return 1

    def setup(self, stage: str) -> None:
        device = self.trainer.strategy.root_device.type
        allowed = "cpu for an estimator, since Apple's GPU has no float64"
        require(device != "mps", "trainer.accelerator", device, allowed)
        super().setup(stage)

    def configure_optimizers(self) -> None:
        processes = self.trainer.world_size
        require(processes == 1, "trainer.devices", processes, "1 for a scikit-learn estimator")

    def training_step(self, batch: Batch) -> Any:
        if self.slot.fitted is not None:
            return
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        known = FrozenOutputs.of(
            self.frozen_passes(), data.inputs, VIEWS["one"], data.settings.cache
        )
        train, validation = (self._sample(data.in_order(part), known) for part in ("train", "val"))
        self.slot.fill(self.fit_estimator(train, validation, data.seed).to(self.device))
        self.optimizers().step()  # type: ignore[union-attr]  # ModelCheckpoint waits for a step

    def validation_step(self, batch: Batch) -> Any:
        return None if self.trainer.sanity_checking else super().validation_step(batch)

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True

    def _sample(self, batches: Iterable[Batch], known: FrozenOutputs | None) -> Sample:
        inputs = self.trainer.datamodule.inputs  # type: ignore[attr-defined]
        self.network.eval()
        rows, labels, places, soft = [], [], [], []
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            for batch in batches:
                batch = move_data_to_device(batch, self.device)
                pixels = next(iter(batch.images.values()))
                found = known.in_views(batch, "one")[0] if known else self.network(pixels)
                rows.append(found.cpu().double())
                labels += batch.target.tolist()
                soft += batch.soft_target.tolist()
                places += batch.index.tolist()
        patients = np.array([inputs.cases[place].patient for place in places])
        repeats = inputs.repeats_of(places)
        return Sample(torch.cat(rows).numpy(), np.array(labels), patients, np.array(soft), repeats)
