"""Batch norm on a few channels, for a CPU.

Its channels-last kernels put one pixel into a vector, which few channels leave mostly empty. So
several neighbouring pixels are read as one pixel of many channels, and their sums are joined.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NARROW, FEWEST = 16, 2**14
"""It pays below this many channels, from this many pixels in a batch."""
PIXELS = 64


def suits(layer: nn.Module) -> bool:
    if type(layer) is not nn.BatchNorm2d or layer.momentum is None:
        return False
    return layer.affine and layer.track_running_stats and layer.num_features < NARROW


def forward(layer: Any, maps: Tensor) -> Tensor:
    cases, channels, rows, columns = maps.shape
    count = cases * rows * columns
    if count < FEWEST or not layer.training:
        return nn.BatchNorm2d.forward(layer, maps)
    joined = math.gcd(count, PIXELS)
    wide = maps.permute(0, 2, 3, 1).reshape(-1, joined * channels)
    with torch.no_grad():
        scratch = torch.zeros(2, joined * channels)  # in float32, so that it sums in that
        means, variances = torch.batch_norm_update_stats(wide, scratch[0], scratch[1], 1.0)
        between, mean = torch.var_mean(means.view(joined, -1), dim=0, correction=0)
        variance = variances.view(joined, -1).mean(dim=0) + between
        layer.running_mean.lerp_(mean, layer.momentum)
        layer.running_var.lerp_(variance * count / (count - 1), layer.momentum)
        layer.num_batches_tracked += 1
    tiled = (values.repeat(joined) for values in (mean, variance, layer.weight, layer.bias))
    wide = _OfTheBatch.apply(wide, *tiled, layer.eps, joined)
    return wide.view(cases, rows, columns, channels).permute(0, 3, 1, 2)


class _OfTheBatch(torch.autograd.Function):
    """Normalises by the batch's mean and variance, and passes the gradient through those too."""

    @staticmethod
    def forward(context: Any, wide: Tensor, *rest: Any) -> Tensor:
        mean, variance, weight, bias, context.eps, context.joined = rest
        context.save_for_backward(wide, mean, variance, weight)
        return F.batch_norm(wide, mean, variance, weight, bias, eps=context.eps)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        wide, mean, variance, weight = context.saved_tensors
        eps, joined = context.eps, context.joined
        direct, of_weight, of_bias = torch.ops.aten.native_batch_norm_backward(
            outer[0].contiguous(), wide, weight, mean, variance, None, None, False, eps, [True] * 3
        )
        factor = -weight * (variance + eps).rsqrt() / len(wide)
        slope, offset = (
            factor * gradient.view(joined, -1).mean(dim=0).repeat(joined)
            for gradient in (of_weight, of_bias)
        )
        direct += F.batch_norm(wide, mean, variance, slope, offset, eps=eps)
        return direct, None, None, of_weight, of_bias, None, None
