"""Max pooling over 2×2 cells, for a CPU, as maxima of neighbouring columns and rows.

torch's own kernel stores a 64-bit index for each value, and scatters the gradient one by one.
"""

from typing import Any

import torch
from torch import Tensor, nn

from thoraxnet.common.training.fast import kernels
from thoraxnet.common.training.fast.pooling_kernels import InOnePass
from thoraxnet.data.kernels.lanes import WIDTH

FEWEST = 2**20
"""With a gradient, it pays from this many values."""
COLUMNS, ROWS = 2, 1
"""In this order, a tie goes to the cell that torch gives it to."""


def suits(layer: nn.Module) -> bool:
    if type(layer) is not nn.MaxPool2d or layer.return_indices or layer.stride not in (1, 2):
        return False
    return (layer.kernel_size, layer.padding, layer.dilation) == (2, 0, 1)


def forward(layer: Any, maps: Tensor) -> Tensor:
    overhangs = layer.ceil_mode and any(side % 2 for side in maps.shape[2:])
    if overhangs or (maps.requires_grad and maps.numel() < FEWEST):
        return nn.MaxPool2d.forward(layer, maps)
    if kernels.take(maps) and maps.shape[1] % WIDTH == 0 and maps.numel() >= FEWEST:
        return kernels.apply(InOnePass, maps, layer.stride)
    maps = maps.permute(0, 2, 3, 1)
    if maps.requires_grad:
        for axis in (COLUMNS, ROWS):
            maps = _OfPairs.apply(maps, axis, layer.stride)
    else:
        for axis in (ROWS, COLUMNS):  # whole rows fill a vector, however few the channels
            maps = torch.maximum(*maps.unfold(axis, 2, layer.stride).unbind(-1))
    return maps.permute(0, 3, 1, 2)


class _OfPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, axis: int, stride: int) -> Tensor:
        first, second = maps.unfold(axis, 2, stride).unbind(-1)
        context.shape, context.axis, context.stride = maps.shape, axis, stride
        # Booleans would be compared, and later multiplied, one by one.
        context.save_for_backward(torch.ge(first, second, out=maps.new_empty(first.shape)))
        return torch.maximum(first, second)

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (first_won,), axis = context.saved_tensors, context.axis
        inner = outer[0].new_empty(context.shape)
        first, second = inner.unfold(axis, 2, context.stride).unbind(-1)
        inner.select(axis, -1).zero_()  # it is never a `first`, and may be in no pair
        torch.mul(outer[0], first_won, out=first)
        if context.stride == 1:
            second += outer[0] - first
        else:
            torch.sub(outer[0], first, out=second)
        return inner, None, None
