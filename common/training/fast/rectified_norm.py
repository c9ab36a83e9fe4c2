"""The batch norm and the ReLU after a convolution, as one layer that reads its maps less often."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.training.fast import kernels
from thoraxnet.common.training.fast.kernels import in_lanes, zeros
from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH, Lanes, add_to, larger, load, store, where

FEWEST = 2**16
"""It pays from this many values."""
ROWS_A_SUM = 256
"""Sums of this many are made in float32, and added up in float64."""


def suits(layer: nn.Module) -> bool:
    if type(layer) is not nn.Sequential:
        return False
    if [type(part) for part in layer] != [nn.Conv2d, nn.BatchNorm2d, nn.ReLU]:
        return False
    norm: Any = layer[1]
    if not (kernels.can_skip(norm) and kernels.can_skip(layer[2])):
        return False
    learns = norm.affine and norm.weight.requires_grad
    return learns and norm.track_running_stats and norm.momentum is not None


def forward(layer: Any, maps: Tensor) -> Tensor:
    convolve, norm, rectify = layer
    maps = convolve(maps)
    fits = maps.numel() >= FEWEST and maps.numel() % math.lcm(norm.num_features, WIDTH) == 0
    if not (fits and kernels.take(maps)) or (maps.requires_grad and not norm.training):
        return rectify(norm(maps))
    return kernels.apply(_Rectified, maps, norm.weight, norm.bias, norm)


class _Rectified(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        context.terms, context.inverse = terms, _ = norm_terms(maps, norm)
        context.save_for_backward(maps, weight, bias)
        context.eps = norm.eps
        rectified = torch.empty_like(maps)
        _normalise(in_lanes(maps), terms, in_lanes(rectified))
        return rectified

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, bias), slope = context.saved_tensors, outer[0].contiguous()
        if torch.is_grad_enabled():
            plain = maps.permute(0, 3, 1, 2)
            normed = F.batch_norm(plain, None, None, weight, bias, True, eps=context.eps)
            return kernels.differentiable_gradients(normed.relu(), slope, maps, weight, bias, None)
        sums = _gradient_sums(in_lanes(maps), context.terms, in_lanes(slope))
        of_bias, with_maps = _by_channel(sums, len(weight)).float()
        of_weight, count = with_maps * context.inverse, maps.numel() // len(weight)
        moments = by_lane(of_bias / count, of_weight * context.inverse / count)
        inner = torch.empty_like(maps)
        _gradient(in_lanes(maps), context.terms, in_lanes(slope), moments, in_lanes(inner))
        return inner, of_weight, of_bias, None


def norm_terms(maps: Tensor, norm: Any) -> tuple[np.ndarray, Tensor]:
    """Give the kernels' terms (the mean, a scale and the bias), and one over the deviation."""
    mean, variance = (
        _moments(maps, norm) if norm.training else (norm.running_mean, norm.running_var)
    )
    inverse = (variance + norm.eps).rsqrt()
    return by_lane(mean, norm.weight * inverse, norm.bias), inverse


def _moments(maps: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """Measure the batch's mean and variance, and move the running ones towards them."""
    count = maps.numel() // norm.num_features
    near = maps[:, maps.shape[1] // 2].mean((0, 1))  # squares about a far value lose their digits
    off, square = _by_channel(_sums(in_lanes(maps), by_lane(near)), len(near)) / count
    mean, variance = (near + off).float(), (square - off**2).clamp(min=0).float()
    norm.running_mean.lerp_(mean, norm.momentum)
    norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
    norm.num_batches_tracked += 1
    return mean, variance


def by_lane(*terms: Tensor) -> np.ndarray:
    """Lay out each channel's terms as rows of lanes. Few channels repeat in a block."""
    repeats = WIDTH // math.gcd(len(terms[0]), WIDTH)
    return in_lanes(torch.stack(terms).repeat(1, repeats))


def _by_channel(sums: np.ndarray, channels: int) -> Tensor:
    """Add up two kinds of partial sums, each laid out as the maps are."""
    return torch.from_numpy(sums).view(2, -1, channels).sum(1, dtype=torch.float64)


@kernel
def centred_and_normed(values: Lanes, terms: np.ndarray, block: int) -> tuple[Lanes, Lanes]:
    blocks = len(terms) // 3
    off = values - load(terms, block)
    return off, off * load(terms, blocks + block) + load(terms, 2 * blocks + block)


@kernel
def norm_gradient(
    values: Lanes, outer: Lanes, terms: np.ndarray, moments: np.ndarray, block: int
) -> Lanes:
    """Take a gradient back through the ReLU and the norm, and through the batch's two moments."""
    blocks = len(terms) // 3
    off, normed = centred_and_normed(values, terms, block)
    through_moments = load(moments, block) + off * load(moments, blocks + block)
    return (where(normed > 0, outer, 0) - through_moments) * load(terms, blocks + block)


@kernel
def _sums(maps: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Sum the values and their squares, about a guess of the mean."""
    blocks = len(near)
    span = ROWS_A_SUM * blocks
    plain, squared = sums = np.zeros((2, -(-len(maps) // span) * blocks, WIDTH), np.float32)
    for part, start in enumerate(range(0, len(maps), span)):
        for first in range(start, min(start + span, len(maps)), blocks):
            for block in range(blocks):
                off = load(maps, first + block) - load(near, block)
                add_to(plain, part * blocks + block, off)
                add_to(squared, part * blocks + block, off * off)
    return sums


@kernel
def _normalise(maps: np.ndarray, terms: np.ndarray, rectified: np.ndarray) -> None:
    blocks = len(terms) // 3
    for first in range(0, len(maps), blocks):
        for block in range(blocks):
            _, normed = centred_and_normed(load(maps, first + block), terms, block)
            store(rectified, first + block, larger(normed, zeros()))


@kernel
def _gradient_sums(maps: np.ndarray, terms: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Sum the gradient that passes the ReLU, and its product with the centred values."""
    blocks = len(terms) // 3
    span = ROWS_A_SUM * blocks
    plain, product = sums = np.zeros((2, -(-len(maps) // span) * blocks, WIDTH), np.float32)
    for part, start in enumerate(range(0, len(maps), span)):
        for first in range(start, min(start + span, len(maps)), blocks):
            for block in range(blocks):
                off, normed = centred_and_normed(load(maps, first + block), terms, block)
                passed = where(normed > 0, load(slope, first + block), 0)
                add_to(plain, part * blocks + block, passed)
                add_to(product, part * blocks + block, passed * off)
    return sums


@kernel
def _gradient(
    maps: np.ndarray, terms: np.ndarray, slope: np.ndarray, moments: np.ndarray, inner: np.ndarray
) -> None:
    blocks = len(terms) // 3
    for first in range(0, len(maps), blocks):
        for at in range(first, first + blocks):
            found = norm_gradient(load(maps, at), load(slope, at), terms, moments, at - first)
            store(inner, at, found)
