"""Section 5.1: five convolutions, a dense layer and the output."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from thoraxnet.common.networks.backbone import MapBackbone

CHANNELS = 3
WIDTHS = (16, 32, 32, 64, 128)
POOL_STRIDES = (2, 1, 1, 2)
"""Four 2×2 poolings leave 128×15×15 = 28,800 features of 64×64 only if two of them downsample."""
DENSE = 128
MEAN, SCALE = 70, 16
"""Under Xavier's weights each ReLU halves the variance, so the input is spread wide."""


class Convolutions(nn.Sequential):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        for place, (before, after) in enumerate(pairwise((CHANNELS, *widths))):
            self.append(nn.Conv2d(before, after, 3, padding=1))
            if place < len(POOL_STRIDES):  # pooling first gives the same, with less to rectify
                self.append(nn.MaxPool2d(2, POOL_STRIDES[place]))
            self.append(nn.ReLU(inplace=True))

    def forward(self, pixels: Tensor) -> Tensor:
        """Score patches. One grey slice is repeated into the three channels."""
        scaled = ((pixels.float() - MEAN) / SCALE).expand(-1, CHANNELS, -1, -1)
        return super().forward(scaled.contiguous(memory_format=torch.channels_last))


class EndToEndNet(nn.Module):
    """The paper's network. A `backbone` takes the place of its five convolutions."""

    def __init__(
        self,
        image_size: int,
        dropout: float,
        backbone: str | None = None,
        widths: Sequence[int] = WIDTHS,
        dense: int = DENSE,
    ) -> None:
        super().__init__()
        self.convolutions = MapBackbone(backbone, image_size) if backbone else Convolutions(widths)
        with torch.no_grad():
            features = self.convolutions.eval()(torch.zeros(1, 1, image_size, image_size)).numel()
        self.dense = nn.Sequential(nn.Linear(features, dense), nn.ReLU(), nn.Dropout(dropout))
        self.head = nn.Linear(dense, 1)
        for layer in self.train().modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)  # equation 2
                nn.init.zeros_(layer.bias)

    def forward(self, pixels: Tensor) -> Tensor:
        maps = self.convolutions(pixels)
        return self.head(self.dense(maps.permute(0, 2, 3, 1).flatten(1)))[:, 0]
