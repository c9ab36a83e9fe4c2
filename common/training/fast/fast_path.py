"""The part of the fast path that touches the model."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn

from thoraxnet.data.allocation import keep_freed_memory, return_freed_memory


class FastPath(Callback):
    """Trains with fused optimizers and, on a CPU, with quicker layers. It undoes that after."""

    def __init__(self) -> None:
        self.quickened: list[nn.Module] = []

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if module.device.type == "cpu":
            keep_freed_memory()
            self.quickened += quicken(module, getattr(module, "quick_layers", list)())
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                # A new optimizer has no state yet, so it can still be switched.
                is_new = not (group.get("foreach") or optimizer.state)
                if is_new and group.get("fused", False) is None:
                    group["fused"] = True

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        while self.quickened:
            vars(self.quickened.pop()).pop("forward", None)
        return_freed_memory()

    def on_exception(self, trainer: Trainer, module: LightningModule, _: BaseException) -> None:
        self.on_train_end(trainer, module)


def quicken(network: nn.Module, more: Sequence[ModuleType] = ()) -> list[nn.Module]:
    """Give some kinds of layer a quicker `forward` with torch's values. Return those layers.

    A kind is a module with `suits(layer)` and `forward(layer, maps)`.
    """
    # They import Numba, which a prediction should not wait for.
    from thoraxnet.common.training.fast import batch_norm, pooling, rectified_norm, relu, winograd

    changed = []
    for kind in (batch_norm, pooling, rectified_norm, relu, winograd, *more):
        for layer in filter(kind.suits, network.modules()):
            layer.forward = partial(_forward, kind.suits, kind.forward, layer)
            changed.append(layer)
    return changed


def _forward(
    suits: Callable[[nn.Module], bool],
    quick: Callable[..., Tensor],
    layer: nn.Module,
    *given: Any,
    **named: Any,
) -> Tensor:
    """Ask each time whether the layer suits, since a callback may freeze, prune or change it."""
    plain = torch.compiler.is_compiling() or named or given[0].ndim != 4 or not suits(layer)
    return type(layer).forward(layer, *given, **named) if plain else quick(layer, *given)
