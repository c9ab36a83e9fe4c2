"""ReLU for training on a CPU, whose gradient always comes as one channels-last block.

torch's kernel takes any other value by value: the slice of a concatenation's gradient, and that of
a view which was changed in place.
"""

from typing import Any

import torch
from torch import Tensor, nn


def suits(layer: nn.Module) -> bool:
    return type(layer) is nn.ReLU


def forward(layer: Any, maps: Tensor) -> Tensor:
    if not (maps.requires_grad and maps.is_contiguous(memory_format=torch.channels_last)):
        return nn.ReLU.forward(layer, maps)
    maps = torch.nn.functional.relu(maps, inplace=layer.inplace and maps._base is None)
    maps.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
    return maps
