"""Tell whether a file of weights filled a whole timm network.

timm renames and resizes a file's tensors, loads those that match, and drops PyTorch's list of the
others. PyTorch's hooks give us that list.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from thoraxnet.data.errors import counted


@dataclass(frozen=True)
class Load:
    """The outcome of `load_state_dict` on a module."""

    module: nn.Module
    missing: list[str]
    unexpected: list[str]


@contextmanager
def recording_loads() -> Iterator[list[Load]]:
    """Record the loads into modules that are built meanwhile. The whole network's comes last."""
    import timm

    loads: list[Load] = []

    def record(module: nn.Module, keys: Any) -> None:
        loads.append(Load(module, keys.missing_keys, keys.unexpected_keys))

    def watch(parent: nn.Module, name: str, child: nn.Module | None) -> None:
        parent.register_load_state_dict_post_hook(record)

    def is_news(message: logging.LogRecord) -> bool:
        return not message.getMessage().startswith("Unexpected keys")  # it fills a screen

    logger = logging.getLogger(timm.models.load_pretrained.__module__)
    logger.addFilter(is_news)
    try:
        with register_module_module_registration_hook(watch):
            yield loads
    finally:
        logger.removeFilter(is_news)


def mismatch(load: Load, network: nn.Module) -> str | None:
    """Say how the file differs from the network outside its head, or return None if it fits.

    `network` is what is kept of the loaded module, such as its first stages.
    """
    head = _head_of(load.module)
    kept = {id(tensor) for tensor in network.state_dict(keep_vars=True).values()}
    needed = {
        name
        for name, tensor in load.module.state_dict(keep_vars=True).items()
        if id(tensor) in kept and tensor.is_floating_point() and _part(name) not in head
    }
    if missing := [name for name in load.missing if name in needed]:
        cause = f"it lacks {len(missing)} of the {len(needed)} tensors, such as {missing[0]!r}"
        return (
            f"{cause}, and has others, such as {load.unexpected[0]!r}" if load.unexpected else cause
        )
    # ResNet-34 has every tensor of ResNet-18, in the same shape.
    body = dict(load.module.named_children()).keys() - head
    if extra := [name for name in load.unexpected if _part(name) in body]:
        more = counted(len(extra), "more tensor")
        return f"it is of a larger network, with {more}, such as {extra[0]!r}"
    return None


def _head_of(module: nn.Module) -> set[str]:
    """Return the names of the top-level parts that hold a classifier."""
    # A network that is built only for its features has this entry removed.
    names = getattr(module, "pretrained_cfg", {}).get("classifier") or "classifier"
    return {_part(name) for name in ([names] if isinstance(names, str) else names)}


def _part(name: str) -> str:
    return name.partition(".")[0]
