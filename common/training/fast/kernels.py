"""What the fast path's compiled layers share. Their maps are (cases, rows, columns, channels)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH, Lanes, load

MOST_THREADS = 2
"""A kernel runs on one thread, so with more than this, torch's own layers catch up."""
ZEROS = np.full((1, WIDTH), -0.0, np.float32)
"""Adding a negative zero changes no number, so the compiler leaves the addition out."""

type Shape = tuple[int, int, int, int]
"""Cases, rows, columns, and blocks of `WIDTH` channels."""


def take(maps: Tensor) -> bool:
    """Tell whether the kernels suit these maps, and the way that they are being computed."""
    in_float32 = maps.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return in_float32 and torch.get_num_threads() <= MOST_THREADS


def can_skip(layer: nn.Module) -> bool:
    """Tell whether a kernel may do a layer's work: no hook or foreign `forward` awaits its call."""
    forward = layer._forward_hooks or layer._forward_pre_hooks
    backward = layer._backward_hooks or layer._backward_pre_hooks
    return not (forward or backward) and isinstance(vars(layer).get("forward"), partial | None)


def apply(function: type[torch.autograd.Function], maps: Tensor, *more: object) -> Tensor:
    """Apply a compiled layer to maps of torch's shape, (cases, channels, rows, columns)."""
    return function.apply(maps.permute(0, 2, 3, 1).contiguous(), *more).permute(0, 3, 1, 2)


def differentiable_gradients(
    output: Tensor, slope: Tensor, *inputs: Tensor | None
) -> tuple[Tensor | None, ...]:
    """Take the gradients from torch's own `output`, for a loss that holds a gradient itself."""
    wanted = [tensor is not None and tensor.requires_grad for tensor in inputs]
    sources = [tensor for tensor in inputs if tensor is not None and tensor.requires_grad]
    found = iter(torch.autograd.grad(output, sources, slope.permute(0, 3, 1, 2), create_graph=True))
    return tuple(next(found) if is_wanted else None for is_wanted in wanted)


def in_lanes(tensor: Tensor) -> np.ndarray:
    return tensor.detach().view(-1, WIDTH).numpy()


def shape_of(maps: Tensor) -> Shape:
    cases, rows, columns, channels = maps.shape
    return cases, rows, columns, channels // WIDTH


@kernel
def zeros() -> Lanes:
    return load(ZEROS, 0)
