"""The base of a LightningModule that outlines a lesion."""

import torch
from lightning.pytorch import Callback
from torch import Tensor

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.tasks import SEGMENTATION
from thoraxnet.common.training.callbacks.metrics import SegmentationMetrics
from thoraxnet.common.training.model import Model, mines_hard_examples
from thoraxnet.common.training.test_time_augmentation import in_views, mean_map
from thoraxnet.data.errors import require


class Segmenter(Model):
    """Outlines each frame. Its network maps three channels from 0 to 255 to one of logits."""

    task = SEGMENTATION

    def require_suitable(self, config: RunConfig) -> None:
        super().require_suitable(config)
        require(config.snapshots == 1, "snapshots", config.snapshots, "1 for a segmenter")
        extra = config.data.extra_targets
        require(not extra, "data.extra_targets", extra, "for a classifier")
        require(not mines_hard_examples(config), "data.balance.hard", "above 0", "0 for this model")

    def callbacks(self) -> list[Callback]:
        return [*super().callbacks(), SegmentationMetrics()]

    def forward(self, pixels: Tensor) -> Tensor:
        """Give each pixel's probability of being inside, as (frames, size, size) in float32."""
        with torch.autocast(self.device.type, enabled=False):
            seen = in_views(pixels.float(), self.views).expand(-1, 3, -1, -1)
            return mean_map(self.network(seen)[:, 0].sigmoid(), self.views)

    def frames_of(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Join the pixels and masks of all the modes into one batch, and say which count."""
        pixels = torch.cat([mode.float().expand(-1, 3, -1, -1) for mode in batch.images.values()])
        masks = torch.cat([*batch.masks.values()]).float()
        return (
            pixels.contiguous(memory_format=torch.channels_last),
            masks,
            batch.present.T.flatten(),
        )

    def validation_step(self, batch: Batch) -> Tensor:
        """Give each case's Dice, as the mean over its modes."""
        pixels, masks, counted = self.frames_of(batch)
        inside, truth = self(pixels) > 0.5, masks[:, 0]
        both, either = ((inside * truth).sum(dim=(1, 2)), (inside + truth).sum(dim=(1, 2)))
        dice = torch.where(either > 0, 2 * both / either, 1) * counted
        return dice.view(-1, len(batch.index)).sum(dim=0) / batch.present.sum(dim=1)

    def test_step(self, batch: Batch) -> Tensor:
        return self.validation_step(batch)

    def predict_step(self, batch: Batch) -> Tensor:
        """Give the probability maps of a batch, one mode after the other."""
        return self(self.frames_of(batch)[0])
