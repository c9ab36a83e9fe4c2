"""What a classifier's score owes to each pixel, each mode and each of its networks."""

import itertools
import math
from collections import defaultdict
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier

MOST_MODES = 5
"""Shapley values take a pass for each set of modes."""


def activation_maps(model: Classifier, batch: Batch) -> Tensor:
    """Map where each image speaks for the positive class, as (cases, modes, size, size).

    Where a linear head reads a global average, that is the class activation map itself.
    """
    modes, outputs = len(batch.images), defaultdict(list)
    convolutions = [m for m in model.network.modules() if isinstance(m, nn.Conv2d)]
    layers = [model.map_layers(mode) for mode in range(modes)]

    def record(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
        outputs[layer].append(output if output.requires_grad else output.requires_grad_())
        return output.clone()  # the next layer may work in place

    with ExitStack() as hooks, torch.enable_grad():
        for layer in {*itertools.chain(*layers)} or convolutions:
            hooks.callback(layer.register_forward_hook(record).remove)
        total = _main(model.logit(model.images_of(batch), batch.present)).sum()
    last = [layer for layer, found in outputs.items() if found[0].shape[-1] > 1][-1:] or [*outputs][
        -1:
    ]
    size, maps = next(iter(batch.images.values())).shape[-2:], []
    for mode, found in enumerate(layers):
        # A layer that the modes share was called once for each.
        chosen = [outputs[layer][mode % len(outputs[layer])] for layer in found or last]
        slopes = torch.autograd.grad(total, chosen, retain_graph=True)
        # A layer may see several pictures of each case, one batch after the other.
        products = ((a * b).detach().sum(dim=1) for a, b in zip(chosen, slopes, strict=True))
        each = (
            found.unflatten(0, (-1, len(batch.present))).sum(dim=0)[:, None] for found in products
        )
        # Weighted by their cells, so that a fine map and a coarse one count alike.
        resized = [F.interpolate(m, size, mode="bilinear") * m[0].numel() for m in each]
        maps.append(torch.stack(resized).sum(dim=0))
    return torch.cat(maps, dim=1)


@torch.no_grad()
def mode_contributions(model: Classifier, batch: Batch) -> Tensor:
    """Give each mode's Shapley value in calibrated log-odds. With no mode, the odds are even."""
    present, point = batch.present, model.info.point
    modes = present.shape[1]
    values = {}
    for subset in itertools.product((False, True), repeat=modes):
        shown = present & torch.tensor(subset, device=present.device)
        some = shown.any(dim=1)
        logits = _main(model(model.images_of(batch), torch.where(some[:, None], shown, present)))
        values[subset] = (point.slope * logits + point.intercept) * some
    shares = torch.zeros(present.shape, device=present.device)
    for subset, value in values.items():
        for mode in (mode for mode in range(modes) if not subset[mode]):
            joined = values[(*subset[:mode], True, *subset[mode + 1 :])]
            shares[:, mode] += (joined - value) / (modes * math.comb(modes - 1, sum(subset)))
    return shares


@torch.no_grad()
def part_contributions(model: Classifier, batch: Batch) -> Tensor:
    """Multiply each network's weight by its probability of the case's likelier class."""
    logits, weights = model(model.images_of(batch), batch.present), [*model.part_weights().values()]
    towards = torch.where(logits[:, :1] >= 0, 1, -1) * logits[:, 1 : 1 + len(weights)]
    return towards.sigmoid() * logits.new_tensor(weights)


def _main(logits: Tensor) -> Tensor:
    return logits.reshape(len(logits), -1)[:, 0]
