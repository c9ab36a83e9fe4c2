"""The loss and the optimizer of sections 5.1 and 5.2."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.roles import StartingWeights, Stored
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import require
from thoraxnet.papers.e2e_cnn.network import DENSE, WIDTHS, EndToEndNet

EPOCHS, MOST_EPOCHS = 25, 200
ENOUGH_CASES = 16_000
"""With fewer training cases, the paper's 25 epochs have too few steps."""


class EndToEndModule(Classifier):
    """The paper's network, from Xavier's weights.

    Args:
        lr: Adam's learning rate.
        dropout: The share of the dense layer that is dropped.
        weight_decay: As in AdamW.
        backbone: A timm network, in place of the five convolutions.
        pretrained: Start that from ImageNet weights, which are downloaded.
        weights_file: Start it from this file of weights instead.
        widths: The channels of each of the five convolutions.
        dense: The units of the dense layer.
    """

    network: EndToEndNet
    takes_soft_labels = True

    def __init__(
        self,
        lr: float = 1e-4,
        dropout: float = 0.25,
        weight_decay: float = 0.0,
        backbone: Stored[str | None] = None,
        pretrained: bool = True,
        weights_file: StartingWeights[str | None] = None,
        widths: tuple[int, ...] = WIDTHS,
        dense: int = DENSE,
    ) -> None:
        super().__init__()
        require(lr > 0, "model.lr", lr, "above 0")
        require(0 <= dropout < 1, "model.dropout", dropout, "at least 0 and below 1")
        require(weight_decay >= 0, "model.weight_decay", weight_decay, "0 or more")
        fits = len(widths) == len(WIDTHS) and min(widths) > 0
        require(fits, "model.widths", widths, "five numbers above 0")
        require(dense > 0, "model.dense", dense, "above 0")
        self.widths, self.dense = widths, dense
        self.lr, self.dropout = lr, dropout
        self.weight_decay, self.backbone = weight_decay, backbone
        self.start_from(backbone, pretrained, weights_file)

    def default_epochs(self) -> int:
        """Train for the paper's 25 epochs, or on a small cohort for a multiple of them."""
        multiple = math.ceil(ENOUGH_CASES / (self.training_cases or ENOUGH_CASES))
        return min(multiple * EPOCHS, MOST_EPOCHS)

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        require(len(channels) == 1, "data.modes", list(channels), "one mode, for this paper")
        return EndToEndNet(
            self.info.inputs.size, self.dropout, self.backbone, self.widths, self.dense
        )

    def head(self) -> nn.Module:
        return self.network.head

    def map_layers(self, mode: int) -> list[nn.Module]:
        return [self.network.convolutions]

    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.network(images[0])

    def loss(self, batch: Batch) -> Tensor:
        """Equation 1."""
        logits = self.network(*batch.images.values()).float()
        self.training_logits = logits.detach()
        return F.binary_cross_entropy_with_logits(logits, batch.soft_target)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.lr, weight_decay=self.weight_decay)

    def describe(self) -> str:
        decay = (
            f" and a decoupled weight decay of {self.weight_decay:g}" if self.weight_decay else ""
        )
        rate = self.describe_rate(self.lr, f"stayed at {self.lr:g}")
        first = f"five convolutions of {', '.join(map(str, self.widths))} channels"
        if self.backbone:
            first = f"a pretrained {self.backbone}" if self.pretrained else self.backbone
        start = (
            "It began from an earlier model's"
            if self.info.origin
            else "New layers began from Xavier's"
        )
        return (
            f"The network had {first} and a dense layer of {self.dense} with a "
            f"dropout of {self.dropout:g}. {start} weights. The loss was "
            f"the binary cross-entropy, and Adam had {rate}{decay}."
        )
