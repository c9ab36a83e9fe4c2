"""The loss and the optimizer of sections 5.1 and 5.2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.data.errors import require
from thoraxnet.papers.e2e_cnn.network import EndToEndNet


class EndToEndModule(Classifier):
    """The paper's network, from Xavier's weights.

    Args:
        lr: Adam's learning rate.
        dropout: The share of the dense layer that is dropped.
    """

    network: EndToEndNet

    def __init__(self, lr: float = 1e-4, dropout: float = 0.25) -> None:
        super().__init__()
        require(lr > 0, "model.lr", lr, "above 0")
        require(0 <= dropout < 1, "model.dropout", dropout, "at least 0 and below 1")
        self.lr, self.dropout = lr, dropout

    def build_network(self, channels: dict[str, int]) -> nn.Module:
        require(len(channels) == 1, "data.modes", list(channels), "one mode, for this paper")
        return EndToEndNet(self.card.inputs["size"], self.dropout)

    def head(self) -> nn.Module:
        return self.network.head

    def map_layers(self, mode: int) -> list[nn.Module]:
        return [self.network.convolutions]

    def logit(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.network(images[0])

    def loss(self, batch: Batch) -> Tensor:
        """Equation 1."""
        logits = self.network(*batch.images.values()).float()
        return F.binary_cross_entropy_with_logits(logits, batch.target.float())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.lr)

    def describe(self) -> str:
        return (
            f"The network had five convolutions and a dense layer with a dropout of "
            f"{self.dropout:g}, from Xavier's weights. The loss was the binary cross-entropy, and "
            f"Adam had a learning rate of {self.lr:g}."
        )
