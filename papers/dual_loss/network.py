"""Section 2.2: multiscale feature weighted fusion (MFWF) of a ResNet's four stages."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.networks.backbone import Backbone

STAGES = (-4, -3, -2, -1)

Fusion = Literal["summation", "averaging", "concatenation", "linear", "none"]


class WeightedFusion(nn.Module):
    def __init__(self, channels: list[int], width: int, mode: Fusion) -> None:
        super().__init__()
        self.mode = mode
        self.reduce = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.width = width * len(channels) if mode == "concatenation" else width
        if mode == "linear":
            self.blend = nn.Parameter(torch.ones(len(channels), 1, 1, 1, 1))

    def forward(self, stages: list[Tensor]) -> Tensor:
        size = stages[1].shape[-2:]
        reduced = (convolve(stage) for convolve, stage in zip(self.reduce, stages, strict=True))
        scales = torch.stack([F.interpolate(own, size, mode="bilinear") for own in reduced])
        if self.mode == "averaging":
            return scales.mean(dim=0)
        weighted = scales.mean(dim=2, keepdim=True).softmax(dim=0) * scales
        if self.mode == "concatenation":
            return torch.cat(weighted.unbind(), dim=1)
        return (self.blend * weighted if self.mode == "linear" else weighted).sum(dim=0)


class MultiscaleNet(nn.Module):
    """It gives each picture's embedding. `head` turns that into a logit."""

    def __init__(self, backbone: str, fusion: Fusion, width: int) -> None:
        super().__init__()
        self.fusion = None
        if fusion == "none":
            self.backbone = Backbone(backbone, 0)
            features = self.backbone.network.head_hidden_size
        else:
            self.backbone = Backbone(backbone, 0, features_only=True, out_indices=STAGES)
            self.fusion = WeightedFusion(
                self.backbone.network.feature_info.channels(), width, fusion
            )
            features = self.fusion.width
        self.head = nn.Linear(features, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels)
        return features if self.fusion is None else self.fusion(features).mean(dim=(2, 3))
