"""What a classifier's score owes to each pixel, each mode, the outline and each network."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.run_folder import IMAGE_AND_OUTLINE
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier

METHOD = "The map is a class activation map: a late layer's output times the gradient of the score."
MOST_MODES = 5
"""Shapley values take a pass for each set of modes."""
Measure = Callable[[Classifier, Batch], Tensor]
"""It gives each case's contributions, as (cases, parts)."""


def measures_of(model: Classifier) -> dict[Measure, Sequence[str]]:
    """List the ways in which a model's score divides, each with the names of its parts."""
    measures: dict[Measure, Sequence[str]] = {}
    if 1 < len(modes := [*model.info.inputs.channels]) <= MOST_MODES:
        measures[mode_contributions] = modes
    if model.outline_heads():
        measures[outline_contributions] = IMAGE_AND_OUTLINE
    if weights := model.part_weights():
        measures[part_contributions] = [*weights]
    return measures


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
        each = ((a * b).detach().sum(1, keepdim=True) for a, b in zip(chosen, slopes, strict=True))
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
        asked = replace(batch, present=torch.where(some[:, None], shown, present))
        logits = _main(model.predict_step(asked))
        values[subset] = (point.slope * logits + point.intercept) * some
    shares = torch.zeros(present.shape, device=present.device)
    for subset, value in values.items():
        for mode in (mode for mode in range(modes) if not subset[mode]):
            joined = values[(*subset[:mode], True, *subset[mode + 1 :])]
            shares[:, mode] += (joined - value) / (modes * math.comb(modes - 1, sum(subset)))
    return shares


@torch.no_grad()
def outline_contributions(model: Classifier, batch: Batch) -> Tensor:
    """Give the Shapley values of the image and of the outline, in calibrated log-odds.

    One is left out by setting its features to their training mean. A blank image would not do,
    since a network takes that for evidence too.
    """
    heads = [head for one in (model, *model.snapshots) for head in one.outline_heads()]

    def log_odds(*, image: bool, outline: bool) -> Tensor:
        def hide(_: nn.Module, given: tuple[Tensor]) -> Tensor:
            of_image, of_outline = given[0].chunk(2, dim=1)
            return torch.cat([of_image * image, of_outline * outline], dim=1)

        with ExitStack() as hooks:
            for head in heads:
                hooks.enter_context(head.register_forward_pre_hook(hide))
            return model.info.point.slope * _main(model.predict_step(batch))

    whole = log_odds(image=True, outline=True) - log_odds(image=False, outline=False)
    lead = log_odds(image=True, outline=False) - log_odds(image=False, outline=True)
    return torch.column_stack([whole + lead, whole - lead]) / 2


@torch.no_grad()
def part_contributions(model: Classifier, batch: Batch) -> Tensor:
    """Multiply each network's weight by its probability of the case's likelier class."""
    logits, weights = model.predict_step(batch), [*model.part_weights().values()]
    towards = torch.where(logits[:, :1] >= 0, 1, -1) * logits[:, 1 : 1 + len(weights)]
    return towards.sigmoid() * logits.new_tensor(weights)


def _main(logits: Tensor) -> Tensor:
    return logits.reshape(len(logits), -1)[:, 0]
