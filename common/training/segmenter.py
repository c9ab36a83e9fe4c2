"""The base of a LightningModule that outlines a lesion, and its Dice on the validation cases."""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.callbacks.metrics import gathered
from thoraxnet.common.training.model import Model
from thoraxnet.common.training.test_time_augmentation import in_views, mean_map


class Segmenter(Model):
    """Its network maps three channels from 0 to 255 to one of logits. It serves all modes."""

    task = "segment"

    def forward(self, pixels: Tensor) -> Tensor:
        """(frames, size, size): each pixel's probability of being inside, in float32."""
        with torch.autocast(self.device.type, enabled=False):
            seen = in_views(pixels.float(), self.views).expand(-1, 3, -1, -1)
            return mean_map(self.network(seen)[:, 0].sigmoid(), self.views)

    def frames_of(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels and masks of all the modes as one batch, and which of them count."""
        pixels = torch.cat([own.float().expand(-1, 3, -1, -1) for own in batch.images.values()])
        masks = torch.cat([*batch.masks.values()]).float()
        return (
            pixels.contiguous(memory_format=torch.channels_last),
            masks,
            batch.present.T.flatten(),
        )

    def validation_step(self, batch: Batch) -> Tensor:
        """Each case's Dice, as the mean over its modes."""
        pixels, masks, counted = self.frames_of(batch)
        inside, truth = self(pixels) > 0.5, masks[:, 0]
        both, either = ((inside * truth).sum(dim=(1, 2)), (inside + truth).sum(dim=(1, 2)))
        dice = torch.where(either > 0, 2 * both / either, 1) * counted
        return dice.view(-1, len(batch.index)).sum(dim=0) / batch.present.sum(dim=1)


class Overlap(Callback):
    """At the network's own resolution. It compares the epochs, and is no result."""

    merit: tuple[float, ...]

    def __init__(self) -> None:
        self._batches: list[Tensor] = []

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, dice: Any, batch: Batch, *_: Any
    ) -> None:  # type: ignore[override]
        self._batches.append(torch.column_stack([batch.index.float(), dice]))

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        by_case = dict(gathered(self._batches, trainer).tolist())
        self.merit = (sum(by_case.values()) / len(by_case),)
        module.log("val/dice", self.merit[0], prog_bar=True)
