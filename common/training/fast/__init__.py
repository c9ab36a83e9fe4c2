"""Quicker ways to train three layers on a CPU, with torch's values and gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from thoraxnet.common.training.fast import batch_norm as batch_norm
from thoraxnet.common.training.fast import pooling, relu


def quicken(network: nn.Module) -> None:
    for kind in (batch_norm, pooling, relu):
        for layer in filter(kind.suits, network.modules()):
            layer.forward = partial(_forward, kind.forward, layer)


def _forward(quick: Callable[[Any, Tensor], Tensor], layer: nn.Module, maps: Tensor) -> Tensor:
    explains = maps.requires_grad and not layer.training
    plain = explains or maps.ndim != 4 or torch.compiler.is_compiling()
    return (type(layer).forward if plain else quick)(layer, maps)
