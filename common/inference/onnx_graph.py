"""What an exported file computes: from stored pixels or features to the final probability."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript.optimizer import optimize_ir
from torch import Tensor, nn
from torch.fx import config as fx_config

from thoraxnet.common.inference.onnx_ensemble import repeat_for_each
from thoraxnet.common.inference.onnx_predictor import IMAGE, MASK, PRESENT
from thoraxnet.common.stats.operating_point import LINEAR_TO
from thoraxnet.common.tasks import CLASSIFICATION, SEGMENTATION, Task
from thoraxnet.data.console import quiet_loggers

Feed = Mapping[str, np.ndarray]


class Scorer(nn.Module):
    """The mean of the models' calibrated probabilities, and each one's own logit."""

    slopes: Tensor
    intercepts: Tensor

    def __init__(self, models: Sequence[Any], feed: Feed) -> None:
        super().__init__()
        self.models, points = nn.ModuleList(models), [model.info.point for model in models]
        self.register_buffer("slopes", torch.tensor([float(p.slope) for p in points]))
        self.register_buffer("intercepts", torch.tensor([float(p.intercept) for p in points]))
        passes = [model.frozen_passes() for model in models]
        self.frozen_from = [passes.index(its) for its in passes]
        """For each model, the first one with the same frozen backbones."""
        reads_masks = models[0].reads_masks
        self.example = {
            n: array for n, array in feed.items() if reads_masks or not n.startswith(MASK)
        }

    def forward(self, *arrays: Tensor) -> tuple[Tensor, Tensor]:
        given = dict(zip(self.example, arrays, strict=True))
        cases = arrays[0].shape[0]
        present = given.pop(PRESENT, torch.ones(cases, 1, dtype=torch.bool))
        images = [_as_in_a_batch(name, array) for name, array in given.items()]
        each, frozen = [], {}
        models: Any = self.models
        for model, source in zip(models, self.frozen_from, strict=True):
            if source not in frozen:
                frozen[source] = model.frozen_outputs(images)
            each.append(model(images, present, *frozen[source]))
        logits = torch.stack([x if x.ndim == 1 else x[:, 0] for x in each], dim=1).float()
        mapped = logits * self.slopes + self.intercepts
        linear = mapped.clamp(-LINEAR_TO, LINEAR_TO)
        probabilities = (linear + mapped.sign() * (mapped - linear).abs().log1p()).sigmoid()
        return probabilities.mean(dim=1), logits


def _as_in_a_batch(name: str, array: Tensor) -> Tensor:
    if name.startswith(MASK):
        return array[:, None] > 0
    return array if array.ndim == 2 else array.permute(0, 3, 1, 2).float()


class Outliner(nn.Module):
    """The mean of the models' probability maps."""

    def __init__(self, models: Sequence[Any], feed: Feed) -> None:
        super().__init__()
        self.models, first = nn.ModuleList(models), next(iter(feed.values()))
        self.example = {IMAGE: np.repeat(first, 3 // first.shape[-1], axis=-1)}

    def forward(self, *arrays: Tensor) -> tuple[Tensor]:
        pixels = _as_in_a_batch(IMAGE, arrays[0])
        return (torch.stack([model(pixels) for model in self.models]).mean(dim=0),)


GRAPHS: dict[Task, type[Scorer | Outliner]] = {CLASSIFICATION: Scorer, SEGMENTATION: Outliner}


class _WithWeights(nn.Module):
    """A graph that takes some of its weights as further inputs."""

    def __init__(self, graph: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.inner, self.names = graph, names

    def forward(self, *inputs: Tensor) -> Any:
        arrays = len(inputs) - len(self.names)
        weights = dict(zip(self.names, inputs[arrays:], strict=True))
        return torch.func.functional_call(self.inner, weights, inputs[:arrays])


def traced(graph: Scorer | Outliner, outputs: Sequence[str]) -> onnx.ModelProto:
    """Translate a graph to ONNX. Of an ensemble, only the first model is traced."""
    members = [type(graph)([model], graph.example) for model in graph.models]
    first, *others = each = [dict((*m.named_parameters(), *m.named_buffers())) for m in members]
    # Fitted estimators can differ in their parts, such as in the number of balanced subsets.
    if not others or any(other.keys() != first.keys() for other in others):
        return _traced(graph, {}, outputs)
    # Folds with the same frozen backbone hold the very same tensors.
    own = [name for name in first if any(other[name] is not first[name] for other in others)]
    proto = _traced(members[0], {n: [weights[n] for weights in each] for n in own}, outputs)
    repeat_for_each(
        proto.graph, [{n: weights[n].detach().numpy() for n in own} for weights in each]
    )
    return proto


def _placeholder(tensors: Sequence[Tensor]) -> tuple[Tensor, dict[int, Any]]:
    """Make the input that stands for one weight of every fold, and name the axes that differ.

    A fitted estimator's sizes depend on its data. The largest is traced, so that the loop which
    walks down a tree is long enough for all the folds.
    """
    axes = [*zip(*(tensor.shape for tensor in tensors), strict=True)]
    free = {axis: torch.export.Dim.AUTO for axis, sizes in enumerate(axes) if len({*sizes}) > 1}
    return tensors[0].new_zeros([*map(max, axes)]), free


@contextlib.contextmanager
def _without_stack_traces() -> Iterator[None]:
    """Keep torch from recording where each operation was called, which slows the tracing."""
    before, fx_config.do_not_emit_stack_traces = fx_config.do_not_emit_stack_traces, True
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = before


def _traced(
    graph: Scorer | Outliner, weights: Mapping[str, Sequence[Tensor]], outputs: Sequence[str]
) -> onnx.ModelProto:
    """Trace a graph for any batch size, without the stack traces that name local folders."""
    cases = torch.export.Dim("cases", max=2**24)  # older torch needs a limit, which ONNX ignores
    arrays = [torch.from_numpy(np.concatenate([x[:1]] * 3)) for x in graph.example.values()]
    inputs = [*((array, {0: cases}) for array in arrays), *map(_placeholder, weights.values())]
    tensors, free_axes = zip(*inputs, strict=True)
    quiet = quiet_loggers(
        "torch.onnx", "torch.export", "onnxscript", "onnx_ir", level=logging.ERROR
    )
    with (
        quiet,
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
        _without_stack_traces(),
    ):
        program = torch.onnx.export(
            _WithWeights(graph, [*weights]).eval(),
            tensors,
            input_names=[*graph.example, *weights],
            output_names=[*outputs],
            dynamic_shapes=(free_axes,),
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        optimize_ir(program.model, num_iterations=1)  # a second round is as slow, and finds little
    model = program.model_proto
    top = model.graph
    for part in (top, *top.node, *top.input, *top.output, *top.value_info, *top.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
