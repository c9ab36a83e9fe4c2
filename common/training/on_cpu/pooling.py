"""Max pooling over 2×2 cells, for training on a CPU, as maxima of neighbouring columns and rows.

torch's own kernel stores a 64-bit index for each value, and scatters the gradient one by one.
"""

from typing import Any

import torch
from torch import Tensor, nn

FEWEST = 2**20
"""It pays from this many values."""
COLUMNS, ROWS = 2, 1
"""In this order, a tie goes to the cell that torch gives it to."""


def suits(layer: nn.Module) -> bool:
    if type(layer) is not nn.MaxPool2d or layer.ceil_mode or layer.return_indices:
        return False
    return (layer.kernel_size, layer.padding, layer.dilation) == (2, 0, 1) and layer.stride in (
        1,
        2,
    )


def forward(layer: Any, maps: Tensor) -> Tensor:
    if maps.numel() < FEWEST:
        return nn.MaxPool2d.forward(layer, maps)
    maps = maps.permute(0, 2, 3, 1)
    for axis in (COLUMNS, ROWS):
        maps = _OfPairs.apply(maps, axis, layer.stride)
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
