"""A loss that is a sum of pieces, with the activations of only one piece in memory at a time.

Each piece is differentiated as soon as it is computed, and the backward pass hands over the sums.
So nothing is computed twice, and to Lightning, DDP and a loss scaler it is an ordinary loss.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor


def sum_in_pieces(
    pieces: Iterable[Tensor], parameters: Iterable[Tensor], scaler: Any = None
) -> Tensor:
    """Sum lazy `pieces`. With fp16's `scaler`, small gradients survive as they would in it."""
    learned = [parameter for parameter in parameters if parameter.requires_grad]
    total = learned[0].new_zeros(())
    scale = scaler.scale(total + 1) if scaler else total + 1
    sums: list[Tensor | None] = [None] * len(learned)
    for piece in pieces:
        with torch.autocast(piece.device.type, enabled=False):
            found = torch.autograd.grad(piece * scale, learned, allow_unused=True)
        sums = [_added(had, new) for had, new in zip(sums, found, strict=True)]
        total += piece.detach()
    return _Known.apply(total, scale, sums, *learned)


def _added(had: Tensor | None, new: Tensor | None) -> Tensor | None:
    return new if had is None else had if new is None else had + new


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, total: Tensor, scale: Tensor, sums: Sequence[Tensor | None], *_: Tensor
    ) -> Tensor:
        context.scale, context.sums = scale, sums
        return total.clone()

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        factor, sums = outer[0] / context.scale, context.sums
        del context.sums
        return None, None, None, *(None if total is None else total * factor for total in sums)
