"""A FireBlock for the CPU's fast path, which stores no map between its convolutions and its output.

Batch norm, ReLU, the skips, the concatenation and the gate compute little and wait for memory.
Here they take two passes over the maps, and so does their gradient. Each half of the output is
`(relu(norm(maps)) + skip) * gate`, where the gate comes from the mean of what it multiplies.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from thoraxnet.common.training.fast import kernels, rectified_norm
from thoraxnet.common.training.fast.kernels import Shape, in_lanes, shape_of, zeros
from thoraxnet.common.training.fast.rectified_norm import (
    by_lane,
    centred_and_normed,
    norm_gradient,
    norm_terms,
)
from thoraxnet.data.kernels.compiling import kernel
from thoraxnet.data.kernels.lanes import WIDTH, add_to, larger, load, store
from thoraxnet.papers.ebusnet.network import FireBlock, SqueezeExcitation


def suits(layer: nn.Module) -> bool:
    if type(layer) is not FireBlock or not all(p.requires_grad for p in layer.parameters()):
        return False
    halves = (layer.expand1, layer.expand3)
    if type(layer.excite) is not SqueezeExcitation or not all(map(rectified_norm.suits, halves)):
        return False
    return all(map(kernels.can_skip, [*halves, *layer.excite.modules()]))


def forward(block: Any, features: Tensor, weight: Tensor | None = None) -> Tensor:
    norms = [block.expand1[1], block.expand3[1]]
    fits = features.numel() >= rectified_norm.FEWEST and features.shape[1] % WIDTH == 0
    is_held = torch.is_grad_enabled() and not all(norm.training for norm in norms)
    if is_held or not (fits and kernels.take(features)):
        return FireBlock.forward(block, features, weight)
    squeezed = block.squeeze(features)
    halves = (part[0](squeezed) for part in (block.expand1, block.expand3))
    return kernels.apply(
        _Tail,
        features,
        *(half.permute(0, 2, 3, 1).contiguous() for half in halves),
        norms,
        block.excite.gate,
        torch.ones(()) if weight is None else weight,
        *block.excite.parameters(),
        *(parameter for norm in norms for parameter in (norm.weight, norm.bias)),
    )


class _Tail(torch.autograd.Function):
    """The parameters come last: those of the gate, then each norm's weight and bias."""

    @staticmethod
    def forward(context: Any, skip: Tensor, *rest: Any) -> Tensor:
        halves, (norms, gate_of, weight) = rest[:2], rest[2:5]
        context.save_for_backward(skip, *halves)
        context.terms = [norm_terms(maps, norm) for maps, norm in zip(halves, norms, strict=True)]
        (cases, rows, columns, channels), shape = skip.shape, shape_of(skip)
        parts = [
            (in_lanes(maps), terms, in_lanes(skip), shape)
            for maps, (terms, _) in zip(halves, context.terms, strict=True)
        ]
        sums = torch.cat([torch.from_numpy(_sums(*part)).view(cases, -1) for part in parts], dim=1)
        given = [(sums / (rows * columns)).requires_grad_(), weight.detach().requires_grad_()]
        with torch.enable_grad():
            context.gate = gate_of(given[0]) * given[1]
        context.gate_inputs = [*given, *gate_of.parameters()]
        gated = skip.new_empty(cases, rows, columns, 2 * channels)
        for half, part in enumerate(parts):
            _gate(*part, _half(context.gate, half), _half(gated, half))
        return gated

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("for a gradient of a gradient, make a subclass of EBUSNetModule")
        (skip, *halves), slope, gate = context.saved_tensors, outer[0].contiguous(), context.gate
        (cases, rows, columns, channels), shape = skip.shape, shape_of(skip)
        parts = [
            (in_lanes(maps), terms, in_lanes(skip), shape, _half(slope, half))
            for half, (maps, (terms, _)) in enumerate(zip(halves, context.terms, strict=True))
        ]
        sums = [torch.from_numpy(_gradient_sums(*part)).view(5, cases, -1) for part in parts]
        of_gate, passed, passed_off, on, on_off = torch.cat(sums, dim=2)
        of_mean, of_weight, *of_gates_parameters = torch.autograd.grad(
            gate, context.gate_inputs, of_gate, retain_graph=True
        )
        shift = of_mean / (rows * columns)  # each pixel's gradient is slope * gate + shift
        of_biases = (gate * passed + shift * on).sum(0).split(channels)
        with_maps = (gate * passed_off + shift * on_off).sum(0).split(channels)
        of_skip, of_halves, of_norms = torch.empty_like(skip), [], []
        for half, part in enumerate(parts):
            inverse, count = context.terms[half][1], cases * rows * columns
            of_norms += [with_maps[half] * inverse, of_biases[half]]
            moments = by_lane(of_biases[half] / count, with_maps[half] * inverse**2 / count)
            of_halves.append(torch.empty_like(skip))
            into = (in_lanes(of_halves[-1]), in_lanes(of_skip), half == 0)
            _gradient(*part, _half(gate, half), _half(shift, half), moments, *into)
        return of_skip, *of_halves, None, None, of_weight, *of_gates_parameters, *of_norms


def _half(both: Tensor, half: int) -> np.ndarray:
    """Give the lanes from where a half begins. Its next pixel or case is twice its width on."""
    return in_lanes(both)[half * both.shape[-1] // 2 // WIDTH :]


@kernel
def _sums(maps: np.ndarray, terms: np.ndarray, skip: np.ndarray, shape: Shape) -> np.ndarray:
    """Sum over each case what the gate multiplies."""
    cases, rows, columns, blocks = shape
    sums = np.zeros((cases * blocks, WIDTH), np.float32)
    for case in range(cases):
        for pixel in range(case * rows * columns, (case + 1) * rows * columns):
            for block in range(blocks):
                at = pixel * blocks + block
                _, normed = centred_and_normed(load(maps, at), terms, block)
                add_to(sums, case * blocks + block, larger(normed, zeros()) + load(skip, at))
    return sums


@kernel
def _gate(
    maps: np.ndarray,
    terms: np.ndarray,
    skip: np.ndarray,
    shape: Shape,
    gate: np.ndarray,
    gated: np.ndarray,
) -> None:
    cases, rows, columns, blocks = shape
    for case in range(cases):
        for pixel in range(case * rows * columns, (case + 1) * rows * columns):
            for block in range(blocks):
                at = pixel * blocks + block
                _, normed = centred_and_normed(load(maps, at), terms, block)
                value = larger(normed, zeros()) + load(skip, at)
                store(gated, at + pixel * blocks, value * load(gate, 2 * case * blocks + block))


@kernel
def _gradient_sums(
    maps: np.ndarray, terms: np.ndarray, skip: np.ndarray, shape: Shape, slope: np.ndarray
) -> np.ndarray:
    """Sum over each case what the gradients of the gate and of the batch norm are made from."""
    cases, rows, columns, blocks = shape
    sums = np.zeros((5 * cases * blocks, WIDTH), np.float32)
    for case in range(cases):
        for pixel in range(case * rows * columns, (case + 1) * rows * columns):
            for block in range(blocks):
                at = pixel * blocks + block
                off, normed = centred_and_normed(load(maps, at), terms, block)
                outer, on = load(slope, at + pixel * blocks), normed > 0
                of_gate = outer * (on * normed + load(skip, at))
                found = (of_gate, outer * on, outer * on * off, on, on * off)
                for kind in range(5):
                    add_to(sums, (kind * cases + case) * blocks + block, found[kind])
    return sums


@kernel
def _gradient(
    maps: np.ndarray,
    terms: np.ndarray,
    skip: np.ndarray,
    shape: Shape,
    slope: np.ndarray,
    gate: np.ndarray,
    shift: np.ndarray,
    moments: np.ndarray,
    of_maps: np.ndarray,
    of_skip: np.ndarray,
    is_first: bool,
) -> None:
    cases, rows, columns, blocks = shape
    for case in range(cases):
        for pixel in range(case * rows * columns, (case + 1) * rows * columns):
            for block in range(blocks):
                at, own = pixel * blocks + block, 2 * case * blocks + block
                outer = load(slope, at + pixel * blocks) * load(gate, own) + load(shift, own)
                store(of_skip, at, outer if is_first else outer + load(of_skip, at))
                store(of_maps, at, norm_gradient(load(maps, at), outer, terms, moments, block))
