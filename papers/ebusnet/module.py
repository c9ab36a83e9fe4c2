"""The loss, optimizer and schedules of the supplement's "Training schemes of ENet and EBUSNet"."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Literal, cast

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.roles import StartingWeights, Stored
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import require
from thoraxnet.papers.ebusnet.network import ENET_WIDTH, Branch, Compared, EBUSNet, ENet

HOLD = 20
"""Epochs at the first rate, and again at the last."""
DECAY_EVERY = 5


@dataclass(frozen=True)
class Scheme:
    lr: float
    epochs: int


ENET, EBUSNET = Scheme(0.005, 150), Scheme(0.004, 450)


def decay_done(epoch: int, epochs: int, scheme: Scheme) -> float:
    """Give the share of the rate's decay that is done, from 0 to 1.

    It rises at the paper's epochs 20, 25 and so on, up to 20 before its last.
    A run of another length passes through the same schedule, stretched to fit.
    """
    steps = (scheme.epochs - 2 * HOLD) // DECAY_EVERY + 1
    taken = (epoch * scheme.epochs // epochs - HOLD) // DECAY_EVERY + 1
    return min(max(taken, 0), steps) / steps


class EBUSNetModule(Classifier):
    """EBUSNet for several modes, and ENet for one.

    Args:
        lr: The first learning rate. By default the paper's: 0.005 for ENet, 0.004 for EBUSNet.
        final_lr: The learning rate that the schedule ends at.
        weight_decay: Adam's weight decay.
        class_weights: The weights of the negative and the positive class in the loss.
        wide_mode: The mode whose stem has 32 channels in EBUSNet. The others have 16.
        fusion: `sum` is CentralNet's weighted sum of the modes. All stems then have 32 channels.
        backbone: For one mode, a network in ENet's place: a timm name, or `torchvision/NAME`.
        pretrained: Start that network from ImageNet weights, which are downloaded.
        weights_file: Start it from this file of weights instead.
    """

    class_weights: Tensor

    def __init__(
        self,
        lr: float | None = None,
        final_lr: float = 4e-5,
        weight_decay: float = 5e-4,
        class_weights: tuple[float, float] = (1.0, 0.66),
        wide_mode: Stored[str] = "elastography",
        fusion: Literal["concatenation", "sum"] = "concatenation",
        backbone: Stored[str | None] = None,
        pretrained: bool = False,
        weights_file: StartingWeights[str | None] = None,
    ) -> None:
        super().__init__()
        require(lr is None or lr > 0, "model.lr", lr, "above 0")
        require(final_lr > 0, "model.final_lr", final_lr, "above 0")
        require(weight_decay >= 0, "model.weight_decay", weight_decay, "0 or more")
        require(min(class_weights) > 0, "model.class_weights", class_weights, "above 0")
        require(bool(backbone) or not pretrained, "model.backbone", None, "set, to be pretrained")
        self.lr = lr
        self.final_lr = final_lr
        self.weight_decay = weight_decay
        self.wide_mode = wide_mode
        self.summed = fusion == "sum"
        self.backbone = backbone
        self.start_from(backbone, pretrained, weights_file)
        self.register_buffer("class_weights", torch.tensor(class_weights), persistent=False)

    @property
    def scheme(self) -> Scheme:
        return ENET if len(self.info.inputs.channels) == 1 else EBUSNET

    def default_epochs(self) -> int:
        return self.scheme.epochs

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        if self.backbone:
            require(len(channels) == 1, "data.modes", list(channels), "one mode, for a backbone")
            return Compared(self.backbone)
        if len(channels) == 1:
            require(not self.summed, "data.modes", list(channels), "several, to be fused by a sum")
            return ENet(*channels.values())
        wide = [self.summed or mode == self.wide_mode for mode in channels]
        widths = [ENET_WIDTH if is_wide else ENET_WIDTH // 2 for is_wide in wide]
        return EBUSNet(list(channels.values()), widths, self.summed)

    def quick_layers(self) -> list[ModuleType]:
        """A subclass keeps the plain blocks, since its loss may need gradients of gradients."""
        from thoraxnet.papers.ebusnet import quick_block

        return [quick_block] if type(self) is EBUSNetModule else []

    def head(self) -> nn.Module | None:
        if isinstance(self.network, ENet):
            return self.network.branch.head
        return self.network.head if isinstance(self.network, EBUSNet) else None

    def map_layers(self, mode: int) -> list[nn.Module]:
        if isinstance(self.network, EBUSNet):
            return [cast(Branch, self.network.branches[mode]).blocks[-1]]
        return [self.network.branch.blocks[-1]] if isinstance(self.network, ENet) else []

    def describe(self) -> str:
        if self.backbone or isinstance(self.network, ENet):
            network = f"{self.backbone or 'ENet'}, {self.describe_start()}"
        else:
            fusion = "sum" if self.summed else "concatenation"
            fused = f"which fused the modes by a weighted {fusion}"
            network = f"EBUSNet, {self.describe_start()}, {fused}"
        negative, positive = self.class_weights.tolist()
        first = self.lr or self.scheme.lr
        rate = self.describe_rate(first, f"fell in steps from {first:g} to {self.final_lr:g}")
        return (
            f"The network was {network}. The loss was the cross-entropy of each head, with class "
            f"weights of {negative:.3g} (negative) and {positive:.3g} (positive) and no "
            f"resampling. Adam had a weight decay of {self.weight_decay:g}, and {rate}."
        )

    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        negative, positive = self.network(images, present)[-1].unbind(dim=1)
        return positive - negative

    def loss(self, batch: Batch) -> Tensor:
        """Sum each head's weighted cross-entropy, over the cases that have its mode."""
        logits = self.network(list(batch.images.values()), batch.present).float()
        self.training_logits = (logits[-1, :, 1] - logits[-1, :, 0]).detach()
        heads = len(logits)
        losses = F.cross_entropy(logits.mT, batch.target.expand(heads, -1), reduction="none")
        counted = F.pad(batch.present.T, (0, 0, 0, 1), value=True)[-heads:]
        weights = self.class_weights[batch.target] * counted
        return ((weights * losses).sum(dim=1) / weights.sum(dim=1).clamp(min=1e-12)).sum()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        lr = self.lr or self.scheme.lr
        optimizer = torch.optim.Adam(self.parameters(), lr, weight_decay=self.weight_decay)
        epochs = self.planned_epochs()
        fall = min(1.0, self.final_lr / lr)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda epoch: fall ** decay_done(epoch, epochs, self.scheme)
        )
        return [optimizer], [schedule]

    def tracked(self) -> dict[str, Tensor]:
        """Give the fusion weights: each mode's share of a block, and the central path's."""
        if not isinstance(self.network, EBUSNet):
            return {}
        tracked = {}
        for block, shares in enumerate(self.network.mode_weights.softmax(-1), start=1):
            for mode, share in zip(self.info.inputs.channels, shares, strict=True):
                tracked[f"fusion/block{block}/{mode}"] = share
        for block, shares in enumerate(self.network.sum_weights.softmax(-1), start=2):
            tracked[f"fusion/block{block}/central"] = shares[1]
        return tracked
