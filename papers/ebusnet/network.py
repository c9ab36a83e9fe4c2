"""ENet (the paper's figure 1) and EBUSNet (figure 2).

Both take each mode's pixels as they are stored, 0 to 255, and which modes each case has.
Both return two-class logits for each head, shaped (heads, cases, 2). The last head predicts.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from thoraxnet.common.networks.backbone import Backbone

BLOCKS = 4
REDUCTION = 8
ENET_WIDTH = 32


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def average(features: Tensor) -> Tensor:
    return features.sum((2, 3)) / (features.shape[2] * features.shape[3])


class MultiscaleStem(nn.Module):
    """Figure 1b: four branches of stride 2, which see 3, 7, 11 and 2 pixels across."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        each = width // 4
        self.branches = nn.ModuleList(
            nn.Sequential(
                convolution(channels, each, 3, stride=2),
                *(convolution(each, each, 3, groups=each) for _ in range(depth)),
            )
            for depth in range(3)
        )
        pool = nn.MaxPool2d(2, ceil_mode=True)
        self.branches.append(nn.Sequential(pool, convolution(channels, each, 1)))

    def forward(self, pixels: Tensor) -> Tensor:
        scaled = pixels / 127.5 - 1
        return torch.cat([branch(scaled) for branch in self.branches], dim=1)


class SqueezeExcitation(nn.Module):
    """Figure 1d: each channel is scaled by a gate that has seen all of them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // REDUCTION),
            nn.ReLU(inplace=True),
            nn.Linear(channels // REDUCTION, channels),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor, weight: Tensor | None = None) -> Tensor:
        """Apply the block. A `weight` joins the gate, and so costs no pass over the features."""
        gate = self.gate(average(features))
        return features * (gate if weight is None else weight * gate)[:, :, None, None]


class FireBlock(nn.Module):
    """Figure 1c: SqueezeNet's block with two skips and squeeze-and-excitation. C becomes 2C."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = convolution(channels, channels // REDUCTION, 1)
        self.expand1 = convolution(channels // REDUCTION, channels, 1)
        self.expand3 = convolution(channels // REDUCTION, channels, 3)
        self.excite = SqueezeExcitation(2 * channels)

    def forward(self, features: Tensor, weight: Tensor | None = None) -> Tensor:
        squeezed = self.squeeze(features)
        expanded = [self.expand1(squeezed) + features, self.expand3(squeezed) + features]
        return self.excite(torch.cat(expanded, dim=1), weight)


class Branch(nn.Module):
    """Figure 1a: the stem, four FireBlocks with pooling between them, and a linear head."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.stem = MultiscaleStem(channels, width)
        self.blocks = nn.ModuleList(FireBlock(width << level) for level in range(BLOCKS))
        self.pool, self.head = nn.MaxPool2d(2), nn.Linear(width << BLOCKS, 2)

    def forward(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Give the output of each FireBlock, the first one pooled already, and the logits."""
        levels = [self.pool(self.blocks[0](self.stem(pixels)))]
        for level, block in enumerate(self.blocks[1:]):
            levels.append(block(self.pool(levels[-1]) if level else levels[-1]))
        return levels, self.head(average(levels[-1]))


class ENet(nn.Module):
    """One mode: a single branch, which ends at 512×14×14 for 224 pixels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = Branch(channels, ENET_WIDTH)

    def forward(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.branch(images[0])[1][None]


class EBUSNet(nn.Module):
    """Figure 2a: a branch for each mode, and a central path that fuses them at every level."""

    def __init__(
        self, channels: Sequence[int], widths: Sequence[int], summed: bool = False
    ) -> None:
        """`summed` gives CentralNet's weighted sum of the modes, whose widths must be equal."""
        super().__init__()
        self.join = weighted_sum if summed else weighted_concatenation
        width = widths[0] if summed else sum(widths)
        self.branches = nn.ModuleList(Branch(*mode) for mode in zip(channels, widths, strict=True))
        self.central = nn.ModuleList(FireBlock(width << level) for level in range(1, BLOCKS))
        self.pool, self.head = nn.MaxPool2d(2), nn.Linear(width << BLOCKS, 2)
        # Both pass through a softmax, so three modes start at 0.33 and each sum at 0.5.
        self.mode_weights = nn.Parameter(torch.zeros(BLOCKS, len(widths)))
        self.sum_weights = nn.Parameter(torch.zeros(BLOCKS - 1, 2))

    def forward(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        outputs = [branch(pixels) for branch, pixels in zip(self.branches, images, strict=True)]
        levels = list(zip(*(features for features, _ in outputs), strict=True))
        # A case's missing modes get no weight, and its other modes share all of it.
        shares = torch.where(present, self.mode_weights[:, None], -torch.inf).softmax(-1)

        # Figure 2b. No share is negative, so pooling before the weighting gives the same.
        fused = self.join(levels[0], shares[0])
        for level, block in enumerate(self.central, start=1):  # figure 2c
            of_modes, of_central = self.sum_weights[level - 1].softmax(-1)
            joined = self.join(levels[level], of_modes * shares[level])
            fused = joined + block(self.pool(fused) if level > 1 else fused, of_central)
        return torch.stack([*(logits for _, logits in outputs), self.head(average(fused))])


def weighted_concatenation(features: Sequence[Tensor], shares: Tensor) -> Tensor:
    return torch.cat(_scaled(features, shares), dim=1)


def weighted_sum(features: Sequence[Tensor], shares: Tensor) -> Tensor:
    return functools.reduce(torch.add, _scaled(features, shares))


def _scaled(features: Sequence[Tensor], shares: Tensor) -> list[Tensor]:
    """Multiply each mode's features by its column of `shares` (cases, modes)."""
    shares = shares.to(features[0].dtype)  # float32 shares would undo mixed precision
    return [maps * shares[:, mode, None, None, None] for mode, maps in enumerate(features)]


class Compared(nn.Module):
    """One of table 4's mainstream networks, in ENet's place."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.backbone = Backbone(name, classes=2)

    def forward(self, images: Sequence[Tensor], present: Tensor) -> Tensor:
        return self.backbone(images[0])[None]
