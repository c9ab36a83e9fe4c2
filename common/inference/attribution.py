"""What a classifier's score owes to each pixel, each mode, the outline and each network."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thoraxnet.common.formats.run_folder import IMAGE_AND_OUTLINE
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.training.classifier import Classifier

METHOD = "The map is the network's class activation map, minus that of a blank image."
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

    It is a layer's output, less its output for a blank image, times the gradient of the score.
    Where a linear head reads a global average, that is the image's class activation map less
    the blank's, so whatever the network would show for any image is left out.
    """
    images = [image.float() for image in model.images_of(batch)]
    layers = [model.map_layers(mode) for mode in range(len(batch.images))]
    convolutions = [m for m in model.network.modules() if isinstance(m, nn.Conv2d)]
    watched = {*itertools.chain(*layers)} or convolutions
    with torch.no_grad(), _recording(watched) as of_blank:
        model.logit([x.mean(dim=(2, 3), keepdim=True).expand_as(x) for x in images], batch.present)
    with torch.enable_grad(), _recording(watched) as outputs:
        total = _main(model.logit(images, batch.present)).sum()
    last = [layer for layer in outputs if outputs[layer][0].shape[-1] > 1] or [*outputs]

    def of_layer(layer: nn.Module, mode: int) -> Tensor:
        call = mode % len(outputs[layer])  # a layer that the modes share was called once for each
        output = outputs[layer][call]
        (slope,) = torch.autograd.grad(total, output, retain_graph=True)
        cells = ((output.detach() - of_blank[layer][call]) * slope).sum(dim=1, keepdim=True)
        # Weighted by its cells, so that a fine map and a coarse one count alike.
        return F.interpolate(cells, images[0].shape[-2:], mode="bilinear") * cells[0].numel()

    maps = [
        [of_layer(one, mode) for one in named or last[-1:]] for mode, named in enumerate(layers)
    ]
    return torch.cat([torch.stack(of_mode).sum(dim=0) for of_mode in maps], dim=1)


@contextmanager
def _recording(layers: Iterable[nn.Module]) -> Iterator[dict[nn.Module, list[Tensor]]]:
    """Yield each layer's outputs within the block, in the order in which the layers are called."""
    outputs = defaultdict(list)

    def record(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
        outputs[layer].append(output.requires_grad_() if torch.is_grad_enabled() else output)
        return output.clone()  # the next layer may work in place

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        yield outputs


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
