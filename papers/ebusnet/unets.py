"""The supplement's four segmenters, and our compact one."""

from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.papers.ebusnet.classic_unets import AttentionGate, PlainUNet, attention_unet

LEVELS, COMPACT_LEVELS, RECURRENCES = 5, 4, 2

Architecture = Literal["unet", "attention_unet", "r2unet", "attention_r2unet", "compact"]


def _unit(before: int, after: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


def _two_units(before: int, after: int) -> nn.Module:
    return nn.Sequential(_unit(before, after), _unit(after, after))


class Recurrent(nn.Module):
    """One convolution, applied again to its input plus its own output.

    Each pass has its own batch norm: their statistics differ, and a shared one fails in testing.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(RECURRENCES + 1))

    def forward(self, maps: Tensor) -> Tensor:
        state = torch.zeros_like(maps)
        for norm in self.norms:
            state = norm(self.convolution(maps + state)).relu()
        return state


class RecurrentResidual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(before, after, 1)
        self.recurrent = nn.Sequential(Recurrent(after), Recurrent(after))

    def forward(self, maps: Tensor) -> Tensor:
        projected = self.project(maps)
        return projected + self.recurrent(projected)


class R2UNet(nn.Module):
    def __init__(self, widths: list[int], attention: bool) -> None:
        super().__init__()
        self.down = nn.ModuleList(RecurrentResidual(*pair) for pair in pairwise([3, *widths]))
        rising = widths[-2::-1]
        self.narrow = nn.ModuleList(_unit(2 * width, width) for width in rising)
        self.gates = nn.ModuleList(AttentionGate(width) for width in rising if attention)
        self.up = nn.ModuleList(RecurrentResidual(2 * width, width) for width in rising)
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else maps))
        maps = skips.pop()
        for level, skip in enumerate(reversed(skips)):
            maps = self.narrow[level](F.interpolate(maps, scale_factor=2))
            skip = self.gates[level](maps, skip) if self.gates else skip
            maps = self.up[level](torch.cat([skip, maps], dim=1))
        return self.head(maps)


class CompactUNet(nn.Module):
    """A U-Net of four levels, each wider than the one before by `width`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * level for level in range(1, COMPACT_LEVELS + 1)]
        self.down = nn.ModuleList(_two_units(*pair) for pair in pairwise([3, *widths]))
        self.narrow = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in pairwise(widths[::-1]))
        self.up = nn.ModuleList(_two_units(after, after) for after in widths[-2::-1])
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else maps))
        maps = skips.pop()
        for narrow, block, skip in zip(self.narrow, self.up, reversed(skips), strict=True):
            maps = block(skip + F.interpolate(narrow(maps), scale_factor=2))
        return self.head(maps)


class PretrainedUNet(nn.Module):
    """A U-Net with a timm network as its way down."""

    def __init__(self, encoder: str, width: int) -> None:
        super().__init__()
        self.backbone = Backbone(encoder, 0, features_only=True)
        *skips, before = self.backbone.network.feature_info.channels()
        self.up = nn.ModuleList()
        for level in reversed(range(len(skips))):
            after = width << level
            self.up.append(_two_units(before + skips[level], after))
            before = after
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        *skips, maps = self.backbone(pixels)
        for block, skip in zip(self.up, reversed(skips), strict=True):
            maps = block(torch.cat([skip, F.interpolate(maps, skip.shape[2:])], dim=1))
        return F.interpolate(self.head(maps), pixels.shape[2:], mode="bilinear")


class UNet(nn.Module):
    def __init__(self, architecture: Architecture, width: int) -> None:
        super().__init__()
        widths = [width << level for level in range(LEVELS)]
        self.body: nn.Module
        if architecture == "unet":
            self.body = PlainUNet(widths)
        elif architecture == "attention_unet":
            self.body = attention_unet(widths)
        elif architecture == "compact":
            self.body = CompactUNet(width)
        else:
            self.body = R2UNet(widths, attention=architecture == "attention_r2unet")

    def forward(self, pixels: Tensor) -> Tensor:
        return self.body(pixels / 127.5 - 1)
