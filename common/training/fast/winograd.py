"""Winograd's 3×3 convolution in float32 on a CPU, with as few as a fifth of the multiplications.

The map is cut into tiles that overlap by two pixels. Tiles and filters are transformed, multiplied
at each point as one matrix product over the channels, and transformed back.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.training.fast import kernels
from thoraxnet.common.training.fast.winograd_tiles import STEPS, transforms
from thoraxnet.data.kernels.lanes import WIDTH

FEWEST = 2**27
"""It pays from this many multiplications in the plain convolution."""
VALUES_AT_ONCE, FEWEST_TILES = 2**19, 64
"""A few images at a time stay in the CPU's cache, but a matrix product needs enough rows."""
TILES_A_FILTER = 40
"""Transforming the filters costs about as much as multiplying this many tiles by them."""


def suits(layer: nn.Module) -> bool:
    """Leave out a frozen layer, whose outputs are kept and must be those of a prediction."""
    if type(layer) is not nn.Conv2d or not layer.weight.requires_grad:
        return False
    sizes = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
    plain = sizes == ((3, 3), (1, 1), (1, 1), (1, 1)) and layer.padding_mode == "zeros"
    return (
        plain and layer.groups == 1 and layer.in_channels % WIDTH == layer.out_channels % WIDTH == 0
    )


def forward(layer: Any, maps: Tensor) -> Tensor:
    if 9 * maps.numel() * layer.out_channels < FEWEST or not kernels.take(maps):
        return nn.Conv2d.forward(layer, maps)
    return kernels.apply(Convolution, maps, layer.weight, layer.bias)


def best_step(maps: Tensor) -> int:
    """Choose the size of the tiles. Large ones save more, unless they hang over the map's edge."""
    return min(STEPS, key=lambda n: (n + 2) ** 2 * (len(maps) * _tiles(maps, n) + TILES_A_FILTER))


def _tiles(maps: Tensor, step: int) -> int:
    """Count the tiles of one case."""
    return math.prod(math.ceil(side / step) for side in maps.shape[1:3])


def _pieces(maps: Tensor, filters: Tensor, step: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Cut a batch into pieces, with room for the cells of each one's input and output."""
    points, outputs, inputs = filters.shape
    tiles = _tiles(maps, step)
    rows = max(FEWEST_TILES, VALUES_AT_ONCE // (points * (inputs + outputs)))
    most = math.ceil(rows / tiles)
    for first in range(0, len(maps), most):
        rows = min(most, len(maps) - first) * tiles
        cells = [maps.new_empty(points, rows, channels) for channels in (inputs, outputs)]
        yield slice(first, first + most), cells[0], cells[1]


class Convolution(torch.autograd.Function):
    """Convolves contiguous maps of (cases, rows, columns, channels), with a padding of 1."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.step = step = best_step(maps)
        of_input, of_filter, of_output = transforms(step)
        filters = weight.new_empty((step + 2) ** 2, *weight.shape[:2])
        of_filter.spread(weight.permute(0, 2, 3, 1).contiguous(), filters)
        context.save_for_backward(maps, weight, bias, filters)
        convolved = maps.new_empty(*maps.shape[:3], len(weight))
        for some, inputs, outputs in _pieces(maps, filters, step):
            of_input.spread(maps[some], inputs)
            torch.bmm(inputs, filters.mT, out=outputs)
            convolved[some] = 0 if bias is None else bias
            of_output.gather(outputs, convolved[some])
        return convolved

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, bias, filters), slope = context.saved_tensors, outer[0].contiguous()
        if torch.is_grad_enabled():
            convolved = F.conv2d(maps.permute(0, 3, 1, 2), weight, bias, padding=1)
            return kernels.differentiable_gradients(convolved, slope, maps, weight, bias)
        of_input, of_filter, of_output = transforms(context.step)
        of_maps, of_filters = torch.empty_like(maps), torch.empty_like(filters)
        for some, inputs, outputs in _pieces(maps, filters, context.step):
            of_output.spread(slope[some], outputs)
            of_input.spread(maps[some], inputs)
            of_filters.baddbmm_(outputs.mT, inputs, beta=int(some.start > 0))
            torch.bmm(outputs, filters, out=inputs)
            of_input.gather(inputs, of_maps[some].zero_())
        of_weight = maps.new_zeros(filters.shape[1], 3, 3, filters.shape[2])
        of_filter.gather(of_filters, of_weight)
        of_bias = slope.sum((0, 1, 2)) if bias is not None else None
        return of_maps, of_weight.permute(0, 3, 1, 2), of_bias
