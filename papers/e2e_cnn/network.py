"""Section 5.1: five convolutions, a dense layer and the output."""

from itertools import pairwise

import torch
from torch import Tensor, nn

WIDTHS = (3, 16, 32, 32, 64, 128)
POOL_STRIDES = (2, 1, 1, 2)
"""Four 2×2 poolings leave 128×15×15 = 28,800 features of 64×64 only if two of them downsample."""
STRIDES_WITH_NORM = (2, 0, 2, 2)
DENSE = 128
MEAN, SCALE = 70, 16
"""Under Xavier's weights each ReLU halves the variance, so the input is spread wide."""


class EndToEndNet(nn.Module):
    def __init__(self, image_size: int, dropout: float, normalised: bool = False) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        side, strides = image_size, STRIDES_WITH_NORM if normalised else POOL_STRIDES
        for place, (before, after) in enumerate(pairwise(WIDTHS)):
            layers.append(nn.Conv2d(before, after, 3, padding=1))
            if place < len(strides) and strides[place]:  # before the ReLU it gives the same
                layers.append(nn.MaxPool2d(2, strides[place]))
                side = (side - 2) // strides[place] + 1
            layers += [nn.BatchNorm2d(after)] * normalised + [nn.ReLU(inplace=True)]
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Sequential(
            nn.Linear(WIDTHS[-1] * side**2, DENSE), nn.ReLU(), nn.Dropout(dropout)
        )
        self.head = nn.Linear(DENSE, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)  # equation 2
                nn.init.zeros_(layer.bias)

    def forward(self, pixels: Tensor) -> Tensor:
        """One grey slice is repeated into the three channels."""
        scaled = ((pixels.float() - MEAN) / SCALE).expand(-1, WIDTHS[0], -1, -1)
        maps = self.convolutions(scaled.contiguous(memory_format=torch.channels_last))
        return self.head(self.dense(maps.permute(0, 2, 3, 1).flatten(1)))[:, 0]
