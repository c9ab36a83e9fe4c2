"""Find a model's frozen backbones, and tell when two of them are the same."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from thoraxnet.common.networks.backbone import Backbone


def frozen_backbones(model: nn.Module) -> dict[str, Backbone]:
    """Give each frozen backbone under its name. One that snapshots share has several names."""
    parts = model.named_modules(remove_duplicate=False)
    return {name: part for name, part in parts if isinstance(part, Backbone) and part.frozen}


def digest_of(weights: Mapping[str, Tensor]) -> str:
    """Hash weights by their names, shapes and values."""
    digest = hashlib.sha256()
    for name, tensor in weights.items():
        digest.update(f"{name} {list(tensor.shape)} {tensor.dtype}".encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def share_frozen(model: nn.Module, other: nn.Module) -> bool:
    """Make `model` use the frozen backbones of `other`, if all are equal. Tell whether it does."""
    ours, theirs = frozen_backbones(model), frozen_backbones(other)
    if not ours or ours.keys() != theirs.keys():
        return False
    if not all(_are_equal(ours[name], theirs[name]) for name in ours):
        return False
    for name, backbone in theirs.items():
        model.set_submodule(name, backbone)
    return True


def _are_equal(one: Backbone, other: Backbone) -> bool:
    if one is other:
        return True
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=False)
    return one.name == other.name and all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)
