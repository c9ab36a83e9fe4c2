"""Section 2.2: multiscale feature weighted fusion (MFWF) of a ResNet's four stages."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.networks.backbone import Backbone

STAGES = (-4, -3, -2, -1)

Fusion = Literal["summation", "averaging", "concatenation", "linear", "none"]


class WeightedFusion(nn.Module):
    """Brings the stages to one width and size, and weights each pixel of each by a softmax."""

    def __init__(self, channels: list[int], width: int, mode: Fusion) -> None:
        super().__init__()
        self.mode = mode
        self.reduce = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.width = width * len(channels) if mode == "concatenation" else width
        if mode == "linear":
            self.blend = nn.Parameter(torch.ones(len(channels)))

    def forward(self, stages: list[Tensor]) -> Tensor:
        size = stages[1].shape[-2:]
        reduced = (convolve(stage) for convolve, stage in zip(self.reduce, stages, strict=True))
        scales = torch.stack([F.interpolate(maps, size, mode="bilinear") for maps in reduced])
        if self.mode == "averaging":
            return scales.mean(dim=0)
        weighted = scales.mean(dim=2, keepdim=True).softmax(dim=0) * scales
        if self.mode == "concatenation":
            return torch.cat(weighted.unbind(), dim=1)
        if self.mode == "linear":
            weighted = self.blend.view(-1, 1, 1, 1, 1) * weighted
        return weighted.sum(dim=0)


class MultiscaleNet(nn.Module):
    """Gives each image's embedding. `head` turns that into a logit."""

    def __init__(
        self, backbone: str, fusion: Fusion, width: int, stage_widths: list[int] | None = None
    ) -> None:
        super().__init__()
        narrowed = {}
        if stage_widths:
            narrowed = {"channels": tuple(stage_widths), "stem_width": stage_widths[0] // 2}
        self.fusion = None
        if fusion == "none":
            self.backbone = Backbone(backbone, 0, **narrowed)
            features = self.backbone.network.head_hidden_size
        else:
            self.backbone = Backbone(
                backbone, 0, features_only=True, out_indices=STAGES, **narrowed
            )
            self.fusion = WeightedFusion(
                self.backbone.network.feature_info.channels(), width, fusion
            )
            features = self.fusion.width
        self.head = nn.Linear(features, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        features = self.backbone(pixels)
        return features if self.fusion is None else self.fusion(features).mean(dim=(2, 3))
