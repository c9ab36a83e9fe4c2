"""Max pooling over 2×2 cells in one pass, which stores nothing for the gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from thoraxnet.common.training.fast import kernels
from thoraxnet.common.training.fast.kernels import Shape, in_lanes, shape_of
from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import add_to, larger, load, store, where


class InOnePass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, stride: int) -> Tensor:
        context.save_for_backward(maps)
        context.stride = stride
        rows, columns = ((side - 2) // stride + 1 for side in maps.shape[1:3])
        pooled = maps.new_empty(len(maps), rows, columns, maps.shape[3])
        _pool(in_lanes(maps), in_lanes(pooled), shape_of(maps), stride)
        return pooled

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (maps,), slope, stride = context.saved_tensors, outer[0].contiguous(), context.stride
        if torch.is_grad_enabled():
            pooled = F.max_pool2d(maps.permute(0, 3, 1, 2), 2, stride)
            return kernels.differentiable_gradients(pooled, slope, maps, None)
        inner = torch.empty_like(maps)
        _unpool(in_lanes(maps), in_lanes(slope), in_lanes(inner), shape_of(maps), stride)
        return inner, None


@kernel
def _pool(maps: np.ndarray, pooled: np.ndarray, shape: Shape, stride: int) -> None:
    cases, rows, columns, blocks = shape
    cell, down = 0, columns * blocks
    for case in range(cases):
        for row in range(0, rows - 1, stride):
            for column in range(0, columns - 1, stride):
                first = ((case * rows + row) * columns + column) * blocks
                for at in range(first, first + blocks):
                    upper = larger(load(maps, at), load(maps, at + blocks))
                    lower = larger(load(maps, at + down), load(maps, at + down + blocks))
                    store(pooled, cell, larger(upper, lower))
                    cell += 1


@kernel
def _unpool(
    maps: np.ndarray, slope: np.ndarray, inner: np.ndarray, shape: Shape, stride: int
) -> None:
    """Give each cell's gradient to its largest value, and on a tie to the first, as torch does."""
    cases, rows, columns, blocks = shape
    cell, down = 0, columns * blocks
    for case in range(cases):
        for at in range(case * rows * down, (case + 1) * rows * down):
            store(inner, at, 0)
        for row in range(0, rows - 1, stride):
            for column in range(0, columns - 1, stride):
                first = ((case * rows + row) * columns + column) * blocks
                for at in range(first, first + blocks):
                    upper = larger(load(maps, at), load(maps, at + blocks))
                    lower = larger(load(maps, at + down), load(maps, at + down + blocks))
                    largest, left = larger(upper, lower), load(slope, cell)
                    for place in (at, at + blocks, at + down, at + down + blocks):
                        taken = where(load(maps, place) < largest, 0, left)
                        add_to(inner, place, taken)
                        left -= taken
                    cell += 1
