"""Section 2.6: a sub-network is a backbone, pyramid pooling, ROI weighting and a classifier."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.networks.adaptive_pooling import AdaptiveAveragePool, adaptive_average
from thoraxnet.common.networks.backbone import MapBackbone
from thoraxnet.papers.dcef.zones import ZoneSubNetwork

BINS = (1, 2, 3, 6)


class PyramidPooling(nn.Module):
    """Sets a map beside its averages over four grids, as PSPNet does."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        # The backbones' outputs differ a hundredfold in scale, which a softmax would feel.
        self.norm = nn.GroupNorm(1, channels, affine=False)
        self.branches = nn.ModuleList(
            nn.Sequential(
                AdaptiveAveragePool(bins, bins), nn.Conv2d(channels, width // 4, 1), nn.ReLU()
            )
            for bins in BINS
        )

    def forward(self, maps: Tensor) -> list[Tensor]:
        """Give the two apart, since a frozen backbone's map needs no gradient."""
        maps = self.norm(maps)
        pooled = [
            F.interpolate(branch(maps), maps.shape[-2:], mode="bilinear")
            for branch in self.branches
        ]
        return [maps, torch.cat(pooled, dim=1)]


def roi_weighted(maps: list[Tensor], mask: Tensor | None) -> Tensor:
    """Pool each channel by equations 3 and 4, over the cells that the mask touches, or over all."""
    responses = [part.float().flatten(2).mT for part in maps]  # (cases, cells, channels)
    outside: Tensor | float = 0.0
    if mask is not None:
        inside = adaptive_average(mask.float(), *maps[0].shape[2:]).flatten(2).mT > 0
        outside = torch.where(~inside & inside.any(dim=1, keepdim=True), -1e9, 0.0)
    return torch.cat([((r + outside).softmax(dim=1) * r).sum(dim=1) for r in responses], dim=1)


class SubNetwork(nn.Module):
    """Gives an image's two logits. With `outline` it also sees the mask, as a second image."""

    def __init__(
        self, name: str, image_size: int, width: int, frozen: bool = False, outline: bool = False
    ) -> None:
        super().__init__()
        self.backbone, self.outline = MapBackbone(name, image_size), outline
        if frozen:
            self.backbone.freeze()
        channels = self.backbone.network.num_features
        self.pyramid = PyramidPooling(channels, width)
        features = (channels + len(BINS) * (width // 4)) * (1 + outline)
        self.norm, self.head = nn.BatchNorm1d(features, affine=False), nn.Linear(features, 2)
        nn.init.zeros_(self.head.weight)  # so that the first steps spare the pretrained weights

    def forward(self, pixels: Tensor, mask: Tensor | None, *maps: Tensor) -> Tensor:
        """`maps` are the backbone's, of the image and any outline, if they are known already."""
        if not self.outline or mask is None:
            found = maps[0] if maps else self.backbone(pixels)
            return self.head(self.norm(roi_weighted(self.pyramid(found), mask)))
        both = torch.cat(maps or [self.backbone(pixels), self.backbone(255 * mask.float())])
        pooled = roi_weighted(self.pyramid(both), torch.cat([mask, mask]))
        return self.head(self.norm(torch.cat(pooled.unflatten(0, (2, -1)).unbind(), dim=1)))


class Fusion(nn.Module):
    """Holds the sub-networks and their weights π."""

    pi: Tensor

    def __init__(
        self, names: list[str], image_size: int, width: int, zones: bool = False, **options: bool
    ) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            ZoneSubNetwork(name, image_size, **options)
            if zones
            else SubNetwork(name, image_size, width, **options)
            for name in names
        )
        self.register_buffer("pi", torch.full((len(names),), 1 / len(names)))
