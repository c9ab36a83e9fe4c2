"""The dual loss of section 2.3, and the schedule of section 3.2."""

from collections.abc import Sequence
from typing import Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.roles import StartingWeights, Stored
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import require
from thoraxnet.papers.dual_loss.network import STAGES, Fusion, MultiscaleNet
from thoraxnet.papers.dual_loss.pairs import contrastive_loss, draw_pairs

NARROWEST = 8
LOSSES = {
    "dual": "the sum of the binary cross-entropy and a contrastive loss",
    "bce": "the binary cross-entropy",
    "contrastive": "a contrastive loss, with a linear head fitted on its embeddings",
}


class DualLossModule(Classifier):
    """A pretrained ResNet whose stages are fused, trained on pairs and on labels at once.

    Args:
        backbone: A timm name. With `fusion: none`, any of its networks.
        pretrained: Start from ImageNet weights, which are downloaded.
        weights_file: Start from this file of weights instead.
        fusion: How the four stages are combined. `none` reads the last one alone.
        width: The channels that each stage is reduced to.
        losses: With `contrastive`, the cross-entropy trains the head and nothing else.
        margin: The distance that images of different classes are pushed to.
        pair_weight: The weight of the contrastive loss, beside the cross-entropy's 1.
        pairs: How many pairs of each kind each image starts.
        lr: Adam's first learning rate.
        patience: The epochs without a lower validation loss after which the rate halves.
        stage_widths: The channels of a ResNet's four stages, for a narrower one than timm's.
    """

    network: MultiscaleNet
    takes_soft_labels = True

    def __init__(
        self,
        backbone: Stored[str] = "resnet50.a1_in1k",
        pretrained: bool = True,
        weights_file: StartingWeights[str | None] = None,
        fusion: Fusion = "summation",
        width: int = 128,
        losses: Literal["dual", "bce", "contrastive"] = "dual",
        margin: float = 3.0,
        pairs: int = 4,
        lr: float = 1e-3,
        patience: int = 3,
        pair_weight: float = 1.0,
        stage_widths: list[int] | None = None,
    ) -> None:
        super().__init__()
        for name, value in {"width": width, "margin": margin, "pairs": pairs, "lr": lr}.items():
            require(value > 0, f"model.{name}", value, "above 0")
        require(patience >= 0, "model.patience", patience, "0 or more")
        self.backbone, self.fusion, self.width = backbone, fusion, width
        self.start_from(backbone, pretrained, weights_file)
        self.losses, self.margin, self.pairs = losses, margin, pairs
        require(pair_weight > 0, "model.pair_weight", pair_weight, "above 0")
        self.lr, self.patience, self.pair_weight = lr, patience, pair_weight
        self.stage_widths = stage_widths
        if stage_widths is not None:
            four = len(stage_widths) == len(STAGES) and min(stage_widths) >= NARROWEST
            require(four, "model.stage_widths", stage_widths, f"four of {NARROWEST} or more")
            fits = backbone.startswith("resnet") and not backbone.startswith("resnetv2")
            allowed = "left out, but for a ResNet with --model.pretrained false"
            require(fits and not self.pretrained, "model.stage_widths", stage_widths, allowed)

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        require(len(channels) == 1, "data.modes", list(channels), "one mode, for this paper")
        extra = self.info.config.data.extra_target_names
        reaches = self.losses != "contrastive" or not extra
        require(reaches, "data.extra_targets", extra, "left out with the contrastive loss alone")
        return MultiscaleNet(self.backbone, self.fusion, self.width, self.stage_widths)

    def head(self) -> nn.Module:
        return self.network.head

    def map_layers(self, mode: int) -> list[nn.Module]:
        return [] if self.network.fusion is None else [self.network.fusion]

    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.network.head(self.network(images[0]))[:, 0]

    def loss(self, batch: Batch) -> Tensor:
        embeddings = self.network(*batch.images.values()).float()
        logits = self.network.head(
            embeddings.detach() if self.losses == "contrastive" else embeddings
        )
        self.training_logits = logits[:, 0].detach()
        bce = F.binary_cross_entropy_with_logits(logits[:, 0].float(), batch.soft_target)
        if self.losses == "bce":
            return bce
        pairs = draw_pairs(batch.target, batch.index, self.pairs)
        return self.pair_weight * contrastive_loss(embeddings, pairs, self.margin) + bce

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.Adam(self.parameters(), self.lr)
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", 0.5, self.patience)
        every = self.trainer.check_val_every_n_epoch or 1
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": plateau, "monitor": "val/loss", "frequency": every},
        }

    def describe(self) -> str:
        start = self.describe_start()
        if self.stage_widths:
            start = f"narrowed to {', '.join(map(str, self.stage_widths))} channels, {start}"
        fused = "" if self.fusion == "none" else f", whose four stages were fused by {self.fusion}"
        schedule = f"began at {self.lr:g}, and halved whenever the validation loss stalled"
        pairs = (
            f" Each image was paired with {self.pairs} of its class and {self.pairs} of the "
            f"other in its batch, with a margin of {self.margin:g} and a weight of "
            f"{self.pair_weight:g}."
        )
        return (
            f"The network was {self.backbone}, {start}{fused}. The loss was {LOSSES[self.losses]}."
            f"{'' if self.losses == 'bce' else pairs} "
            f"Adam had {self.describe_rate(self.lr, schedule)}."
        )
