"""What an exported file computes: from stored pixels or features to the final probability."""

import contextlib
import io
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from thoraxnet.common.inference.onnx_predictor import IMAGE, MASK, PRESENT
from thoraxnet.common.stats.operating_point import LINEAR_TO

Feed = Mapping[str, np.ndarray]


class Scorer(nn.Module):
    """The mean of the models' calibrated probabilities, and each one's own logit."""

    def __init__(self, models: Sequence[Any], names: Sequence[str]) -> None:
        super().__init__()
        self.models, self.names = nn.ModuleList(models), list(names)
        self.points = [model.card.point for model in models]

    def forward(self, *arrays: Tensor) -> tuple[Tensor, Tensor]:
        given = dict(zip(self.names, arrays, strict=True))
        cases = arrays[0].shape[0]
        present = given.pop(PRESENT, torch.ones(cases, 1, dtype=torch.bool))
        images = [_as_in_a_batch(name, array) for name, array in given.items()]
        each = [model(images, present) for model in self.models]
        logits = torch.stack([own if own.ndim == 1 else own[:, 0] for own in each], dim=1).float()
        slopes, intercepts = (
            [getattr(p, name) for p in self.points] for name in ("slope", "intercept")
        )
        mapped = logits * torch.tensor(slopes) + torch.tensor(intercepts)
        linear = mapped.clamp(-LINEAR_TO, LINEAR_TO)
        return (linear + mapped.sign() * (mapped - linear).abs().log1p()).sigmoid().mean(
            dim=1
        ), logits


def _as_in_a_batch(name: str, array: Tensor) -> Tensor:
    if name.startswith(MASK):
        return array[:, None] > 0
    return array if array.ndim == 2 else array.permute(0, 3, 1, 2).float()


class Outliner(nn.Module):
    def __init__(self, models: Sequence[Any], names: Sequence[str]) -> None:
        super().__init__()
        self.models = nn.ModuleList(models)

    def forward(self, *arrays: Tensor) -> tuple[Tensor]:
        pixels = _as_in_a_batch(IMAGE, arrays[0])
        return (torch.stack([model(pixels) for model in self.models]).mean(dim=0),)


def traced(graph: nn.Module, example: Feed, outputs: Sequence[str]) -> onnx.ModelProto:
    """With a dynamic batch, and without the stack traces that name this machine's folders."""
    arrays = tuple(torch.from_numpy(np.concatenate([own[:1]] * 3)) for own in example.values())
    cases = torch.export.Dim("cases")
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            graph.eval(),
            arrays,
            input_names=[*example],
            output_names=[*outputs],
            dynamic_shapes=(tuple({0: cases} for _ in arrays),),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    own = model.graph
    for part in (own, *own.node, *own.input, *own.output, *own.value_info, *own.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
