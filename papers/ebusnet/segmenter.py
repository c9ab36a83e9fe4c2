"""The loss and the schedule of the supplement's "Segmentation of region of interest"."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.roles import StartingWeights, Stored
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.segmenter import Segmenter
from thoraxnet.data.errors import require
from thoraxnet.papers.ebusnet.unets import (
    COMPACT_LEVELS,
    LEVELS,
    Architecture,
    PretrainedUNet,
    UNet,
)

EPOCHS, WARM_UP = 200, 10
DROPS, DROP = (40, 80, 150, 180), 0.4
TITLES = {
    "unet": "U-Net",
    "attention_unet": "Attention U-Net",
    "r2unet": "R2U-Net",
    "attention_r2unet": "Attention R2U-Net",
    "compact": "a compact U-Net of four levels",
}


def rate_share(epoch: float) -> float:
    """Give the share of the highest rate at one of the paper's 200 epochs. It starts at a tenth."""
    return min(1, 0.1 + 0.9 * epoch / WARM_UP) * DROP ** sum(epoch >= drop for drop in DROPS)


def bce_dice(logits: Tensor, masks: Tensor, bce_weight: float) -> Tensor:
    """Compute each frame's loss: a weighted mean of the cross-entropy and the Dice loss."""
    bce = F.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(dim=(1, 2, 3))
    inside = logits.sigmoid()
    dice = (2 * (inside * masks).sum(dim=(1, 2, 3)) + 1) / ((inside + masks).sum(dim=(1, 2, 3)) + 1)
    return bce_weight * bce + (1 - bce_weight) * (1 - dice)


class UNetModule(Segmenter):
    """One of five U-Nets from random weights, or a U-Net on a pretrained encoder.

    Args:
        architecture: The network. `compact` is ours, and small enough to train on a CPU.
        width: The channels of its first level. In the paper's four, they double in each next.
        bce_weight: The cross-entropy's share of the loss. Dice has the rest.
        lr: The highest learning rate, which the warm-up ends at.
        weight_decay: Adam's weight decay.
        encoder: A timm network as U-Net's way down.
        pretrained: Start that from ImageNet weights, which are downloaded.
        weights_file: Start it from this file of weights instead.
    """

    def __init__(
        self,
        architecture: Architecture = "unet",
        width: int = 32,
        bce_weight: float = 0.5,
        lr: float = 0.01,
        weight_decay: float = 5e-4,
        encoder: Stored[str | None] = None,
        pretrained: bool = True,
        weights_file: StartingWeights[str | None] = None,
    ) -> None:
        super().__init__()
        require(width >= 2, "model.width", width, "2 or more")
        require(0 <= bce_weight <= 1, "model.bce_weight", bce_weight, "0 to 1")
        require(lr > 0, "model.lr", lr, "above 0")
        require(weight_decay >= 0, "model.weight_decay", weight_decay, "0 or more")
        plain = architecture == "unet" or not encoder
        require(plain, "model.architecture", architecture, "unet, with an encoder")
        self.encoder = encoder
        self.start_from(encoder, pretrained, weights_file)
        self.architecture, self.width, self.bce_weight = architecture, width, bce_weight
        self.lr, self.weight_decay = lr, weight_decay

    def default_epochs(self) -> int:
        return EPOCHS

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        levels = COMPACT_LEVELS if self.architecture == "compact" else LEVELS
        size, cell = self.info.inputs.size, 2 ** (levels - 1)
        allowed = f"{2 * cell}, {3 * cell}, {4 * cell} and so on"
        require(size % cell == 0 and size > cell, "data.image_size", size, allowed)
        if self.encoder:
            return PretrainedUNet(self.encoder, self.width)
        return UNet(self.architecture, self.width)

    def loss(self, batch: Batch) -> Tensor:
        pixels, masks, counted = self.frames_of(batch)
        losses = bce_dice(self.network(pixels).float(), masks, self.bce_weight)
        return (losses * counted).sum() / counted.sum()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Make the optimizer. A run of another length gets the same schedule, stretched to fit."""
        optimizer = torch.optim.Adam(self.parameters(), self.lr, weight_decay=self.weight_decay)
        stretch = EPOCHS / self.planned_epochs()
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: rate_share(n * stretch))
        return [optimizer], [schedule]

    def describe(self) -> str:
        start = self.describe_start()
        start = f"on the encoder {self.encoder}, {start}" if self.encoder else start
        rate = self.describe_rate(self.lr, f"warmed up to {self.lr:g} and fell in steps")
        return (
            f"The network was {TITLES[self.architecture]}, with {self.width} channels in its first "
            f"level, {start}. The loss was {self.bce_weight:g} of the binary "
            f"cross-entropy and {1 - self.bce_weight:g} of the Dice loss. Adam had a weight decay "
            f"of {self.weight_decay:g}, and {rate}."
        )
