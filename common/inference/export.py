"""Export trained models: trace them, check the result against them, and only then write it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from safetensors.torch import save

from thoraxnet.common.formats.model_info import ModelInfo, Seen
from thoraxnet.common.formats.run_folder import RunFolder
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.model_card import metadata_of, model_card
from thoraxnet.common.inference.onnx_graph import GRAPHS, Feed, Outliner, Scorer, traced
from thoraxnet.common.inference.onnx_predictor import (
    MASK,
    PRESENT,
    PROBABILITY,
    OnnxPredictor,
    feed_of,
)
from thoraxnet.common.inference.segmenter_export import ExportedSegmenter
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.networks.frozen import frozen_backbones
from thoraxnet.common.training.model import Model
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.atomic import replacing

TOLERANCE = 1e-4
CHECKED = 16
MOST_BYTES = 2_000_000_000
"""What one ONNX file can hold."""


def files_of(out: Path) -> list[Path]:
    return [out, out.with_suffix(".safetensors"), out.with_suffix(".md")]


def write_export(
    predictor: CheckpointPredictor,
    inputs: Inputs | None,
    run: RunFolder | None,
    out: Path,
    segmenter: ExportedSegmenter | None = None,
) -> str:
    """Write the three files, checked on `inputs` or on random ones. Return the check's result."""
    models, task = predictor.modules, predictor.task
    # An export is made to be passed on, so the patients seen and the clinical model stay out.
    infos = [replace(info, seen=Seen(), clinical=None) for info in predictor.infos]
    weights = _trained_weights(models)
    frozen = {backbone for model in models for backbone in frozen_backbones(model).values()}
    tensors = [*weights.values(), *(t for part in frozen for t in part.state_dict().values())]
    if (size := sum(tensor.nbytes for tensor in tensors)) > MOST_BYTES:
        raise InputError(
            f"the weights take {size / 1e9:.1f} GB, and one ONNX file holds 2; export each fold's "
            "best.ckpt alone, and average their probabilities"
        )
    graph = GRAPHS[task](models, _random(infos[0]) if inputs is None else _sample(inputs))
    say("Step 1 of 3: translating the model to ONNX. A large network takes a minute.")
    proto = traced(graph, task.outputs)
    metadata = metadata_of(task, infos, graph.example)
    onnx.helper.set_model_props(proto, metadata)
    if segmenter:
        segmenter.put_into(proto)
    content = proto.SerializeToString()

    on = "the run's own cases" if inputs else "random inputs"
    say(f"Step 2 of 3: comparing it with the checkpoint, on {on}.")
    gap = _gap(graph, OnnxPredictor(content))
    if not gap <= TOLERANCE:
        raise InputError(
            f"on {on} the export differs from the checkpoint by {gap:.1e}, so nothing was written"
        )
    checked = f"On {on}, its probabilities are within {gap:.0e} of the checkpoint's."
    say("Step 3 of 3: writing the files.")
    card = model_card(predictor, graph.example, run, checked, out)
    if segmenter:
        card += segmenter.card_section()
    out.parent.mkdir(parents=True, exist_ok=True)
    contents = (content, save(weights, metadata), card.encode())
    for path, data in reversed([*zip(files_of(out), contents, strict=True)]):
        with replacing(path) as partial:
            partial.write_bytes(data)
    return checked


def _trained_weights(models: Sequence[Model]) -> dict[str, torch.Tensor]:
    """Name the weights as PyTorch does. Frozen ones would only double the export's size."""
    weights = {}
    for number, model in enumerate(models):
        frozen = tuple(f"{name}." for name in frozen_backbones(model))
        prefix = f"model{number}." if len(models) > 1 else ""
        for name, tensor in model.state_dict().items():
            if not name.startswith(frozen):
                weights[prefix + name] = tensor.contiguous().clone()
    return weights


def _sample(inputs: Inputs) -> Feed:
    cases = np.arange(len(inputs.cases))
    return feed_of(inputs, evaluation_batches(inputs.index, cases, 1, CHECKED)[0])


def _random(info: ModelInfo) -> Feed:
    rng, spec = np.random.default_rng(0), info.inputs
    if spec.kind == "features":
        return {mode: rng.lognormal(0, 3, (CHECKED, n)) for mode, n in spec.channels.items()}

    def blobs(count: int) -> np.ndarray:
        coarse = rng.integers(256, size=(CHECKED, 8, 8, count), dtype=np.uint8)
        return np.stack([np.atleast_3d(cv2.resize(one, (spec.size, spec.size))) for one in coarse])

    feed = {mode: blobs(count) for mode, count in spec.channels.items()}
    feed |= {MASK + mode: blobs(1)[..., 0] // 160 for mode in spec.channels if spec.masked}
    several = len(spec.channels) > 1
    return feed | ({PRESENT: np.ones((CHECKED, len(spec.channels)), bool)} if several else {})


@torch.no_grad()
def _gap(graph: Scorer | Outliner, exported: OnnxPredictor) -> float:
    """Measure how far the file is from the models: in a batch, and for one case alone."""
    native = graph(*map(torch.from_numpy, graph.example.values()))[0].numpy()
    gaps = []
    for some in (slice(None), slice(1)):
        feed = {name: array[some] for name, array in graph.example.items()}
        gaps.append(np.abs(exported.session.run([PROBABILITY], feed)[0] - native[some]).max())
    return float(np.max(gaps))
