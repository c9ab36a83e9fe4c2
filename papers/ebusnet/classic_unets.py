"""The U-Net (Ronneberger et al., 2015) and the attention U-Net (Oktay et al., 2018).

Checkpoints store the layers' names and order, which are those of MONAI's two networks.
"""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    """Follow a convolution with batch norm and ReLU."""
    after = _named(N=nn.BatchNorm2d(convolution.out_channels), A=nn.ReLU())
    return _named(conv=convolution, adn=after)


def _two_convolutions(before: int, after: int) -> nn.Module:
    return _named(
        conv_0=_normalised(nn.Conv2d(before, after, 3, padding=1, bias=False)),
        conv_1=_normalised(nn.Conv2d(after, after, 3, padding=1, bias=False)),
    )


class UpStep(nn.Module):
    """Doubles the maps' size, and joins them to those from the way down."""

    def __init__(self, before: int, narrowed: int, after: int) -> None:
        super().__init__()
        self.upsample = _named(deconv=nn.ConvTranspose2d(before, narrowed, 2, stride=2))
        self.convs = _two_convolutions(after + narrowed, after)

    def forward(self, maps: Tensor, skip: Tensor) -> Tensor:
        return self.convs(torch.cat([skip, self.upsample(maps)], dim=1))


class PlainUNet(nn.Module):
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.levels = range(1, len(widths))
        self.conv_0 = _two_convolutions(3, widths[0])
        for level, pair in enumerate(pairwise(widths), start=1):
            down = _named(max_pooling=nn.MaxPool2d(2), convs=_two_convolutions(*pair))
            self.add_module(f"down_{level}", down)
        for level in reversed(self.levels):
            before, after = widths[level], widths[level - 1]
            self.add_module(f"upcat_{level}", UpStep(before, after if level > 1 else before, after))
        self.final_conv = nn.Conv2d(widths[0], 1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        skips = [self.conv_0(maps)]
        for level in self.levels:
            skips.append(self.get_submodule(f"down_{level}")(skips[-1]))
        maps = skips.pop()
        for level in reversed(self.levels):
            maps = self.get_submodule(f"upcat_{level}")(maps, skips.pop())
        return self.final_conv(maps)


class AttentionGate(nn.Module):
    """Weighs each pixel of the skipped maps by what the level below found there."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = channels // 2
        self.W_g = self._projection(channels, inner)
        self.W_x = self._projection(channels, inner)
        self.psi = self._projection(inner, 1)

    @staticmethod
    def _projection(before: int, after: int) -> nn.Module:
        return nn.Sequential(_named(conv=nn.Conv2d(before, after, 1)), nn.BatchNorm2d(after))

    def forward(self, gating: Tensor, skip: Tensor) -> Tensor:
        return skip * self.psi((self.W_g(gating) + self.W_x(skip)).relu()).sigmoid()


def _strided_block(before: int, after: int, stride: int) -> nn.Module:
    first = _normalised(nn.Conv2d(before, after, 3, stride, padding=1))
    return _named(conv=nn.Sequential(first, _normalised(nn.Conv2d(after, after, 3, padding=1))))


class AttentionLevel(nn.Module):
    """One level of the attention U-Net, with all the levels below it."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        here, below = widths[:2]
        lower = _strided_block(here, below, stride=2)
        if len(widths) > 2:
            lower = nn.Sequential(lower, AttentionLevel(widths[1:]))
        self.attention = AttentionGate(here)
        doubling = nn.ConvTranspose2d(below, here, 3, stride=2, padding=1, output_padding=1)
        self.upconv = _named(up=_normalised(doubling))
        self.merge = _named(
            conv=nn.Conv2d(2 * here, here, 3, padding=1),
            adn=_named(N=nn.InstanceNorm2d(here), A=nn.PReLU()),
        )
        self.submodule = lower

    def forward(self, maps: Tensor) -> Tensor:
        risen = self.upconv(self.submodule(maps))
        return self.merge(torch.cat([self.attention(risen, maps), risen], dim=1))


def attention_unet(widths: list[int]) -> nn.Module:
    first, levels = _strided_block(3, widths[0], stride=1), AttentionLevel(widths)
    return _named(model=nn.Sequential(first, levels, _named(conv=nn.Conv2d(widths[0], 1, 1))))
