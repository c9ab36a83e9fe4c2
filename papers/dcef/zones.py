"""The best recipe's sub-network: several layers of a backbone, each averaged over four zones.

It is not in the paper. A crop around a lesion has the lesion's core in its middle, and the tissue
above, below and beside it at its edges. A backbone's middle layers depend less on the scanner
than its last.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.networks.backbone import MapBackbone
from thoraxnet.data.errors import require

DEPTHS = (0.5, 0.75, 1.0)
"""The layers that are read, as shares of the backbone's depth."""
ZONES = 4
EDGE = 0.25
"""The width of the zones around the core, as a share of the crop's side."""


def zone_means(maps: Tensor) -> Tensor:
    """Average a map over its core, and what lies above, below and beside that: (cases, 4 × C)."""
    (above, row, below), (left, column, right) = (_bands(maps, axis) for axis in (2, 3))
    zones = [(row, column), (above, column), (below, column), (row, (left + right) / 2)]
    weights = torch.stack([torch.outer(down, across).flatten() for down, across in zones])
    return (weights @ maps.flatten(2).mT).flatten(1)


def _bands(maps: Tensor, axis: int) -> Tensor:
    """Weigh the cells along an axis by their part in its first, middle and last band."""
    cells = torch.linspace(0, 1, maps.shape[axis] + 1, device=maps.device)
    bands = ((0.0, EDGE), (EDGE, 1 - EDGE), (1 - EDGE, 1.0))
    return torch.stack([cells.clamp(start, stop).diff() / (stop - start) for start, stop in bands])


class ZoneBackbone(MapBackbone):
    """A backbone that gives the zones' means in each layer of `DEPTHS`, as (cases, features)."""

    def __init__(self, name: str, image_size: int) -> None:
        super().__init__(name, image_size)
        has_layers = hasattr(self.network, "forward_intermediates")
        require(has_layers, "model.backbones", name, "networks whose layers timm gives, for zones")
        layers = self.network.feature_info
        self.read = [math.ceil(depth * len(layers)) - 1 for depth in DEPTHS]
        self.features = ZONES * sum(layers[number]["num_chs"] for number in self.read)

    def forward(self, pixels: Tensor) -> Tensor:
        with self._explaining(pixels):
            layers = self.network.forward_intermediates(
                self.scaled(pixels), norm=True, intermediates_only=True
            )
        read = (layers[number].float() for number in self.read)
        return torch.cat([zone_means(F.layer_norm(maps, maps.shape[1:])) for maps in read], dim=1)


class ZoneSubNetwork(nn.Module):
    """Gives an image's two logits. With `outline` it also sees the mask, as a second image."""

    def __init__(self, name: str, image_size: int, *, frozen: bool, outline: bool) -> None:
        super().__init__()
        self.backbone, self.outline = ZoneBackbone(name, image_size), outline
        if frozen:
            self.backbone.freeze()
        features = self.backbone.features * (1 + outline)
        self.norm, self.head = nn.BatchNorm1d(features, affine=False), nn.Linear(features, 2)
        nn.init.zeros_(self.head.weight)

    def forward(self, pixels: Tensor, mask: Tensor | None, *known: Tensor) -> Tensor:
        """`known` is what the backbone gives for the image and any outline, if it has run."""
        images = [pixels, 255 * mask.float()] if self.outline and mask is not None else [pixels]
        features = known or [self.backbone(image) for image in images]
        return self.head(self.norm(torch.cat([*features], dim=1)))
