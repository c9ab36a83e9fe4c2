"""Export trained models: trace them, check the result against them, and only then write it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from safetensors.torch import save

from thoraxnet.common.formats.model_info import Seen
from thoraxnet.common.inference.model_card import metadata_of, model_card
from thoraxnet.common.inference.onnx_graph import Feed, Outliner, Scorer, traced
from thoraxnet.common.inference.onnx_predictor import (
    IMAGE,
    LOGITS,
    MASK,
    PRESENT,
    PROBABILITY,
    Description,
    Exported,
    feed_of,
)
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.report.record import Record
from thoraxnet.data.atomic import replacing
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.errors import InputError

TOLERANCE = 1e-4
CHECKED = 16
MOST_BYTES = 2_000_000_000
"""What one ONNX file can hold."""


def files_of(out: Path) -> list[Path]:
    return [out, out.with_suffix(".safetensors"), out.with_suffix(".md")]


def export(
    models: Sequence[Any],
    paper: str,
    recipe: Recipe | None,
    inputs: Inputs | None,
    record: Record | None,
    out: Path,
) -> str:
    """The check is on some of `inputs`, or without them on random ones. It returns its result."""
    # Who the model has met stays in the checkpoint: an export is made to be passed on.
    about = Description(
        paper, models[0].task, [replace(m.card, seen=Seen()) for m in models], recipe
    )
    weights = {
        f"model{number}.{name}" if len(models) > 1 else name: tensor.contiguous().clone()
        for number, model in enumerate(models)
        for name, tensor in model.state_dict().items()
    }
    if (size := sum(tensor.nbytes for tensor in weights.values())) > MOST_BYTES:
        raise InputError(
            f"the weights take {size / 1e9:.1f} GB, and one ONNX file holds 2; export each fold's "
            "best.ckpt alone, and average their probabilities"
        )
    example = _example(about, inputs, getattr(models[0], "reads_masks", False))
    graph = (Outliner if about.task == "segment" else Scorer)(models, [*example])
    proto = traced(
        graph, example, [PROBABILITY] if about.task == "segment" else [PROBABILITY, LOGITS]
    )
    metadata = metadata_of(about, example)
    onnx.helper.set_model_props(proto, metadata)
    content = proto.SerializeToString()

    gap = _gap(graph, Exported(content), example)
    on = "the run's own cases" if inputs else "random inputs"
    if not gap <= TOLERANCE:
        raise InputError(
            f"on {on} the export differs from the checkpoint by {gap:.1e}, so nothing was written"
        )
    checked = f"On {on}, its probabilities are within {gap:.0e} of the checkpoint's."
    card = model_card(about, example, models[0].describe(), record, checked, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, own in [
        *zip(files_of(out), (content, save(weights, metadata), card.encode()), strict=True)
    ][::-1]:
        with replacing(path) as partial:
            partial.write_bytes(own)
    return checked


def _example(about: Description, inputs: Inputs | None, reads_masks: bool) -> Feed:
    if inputs is None:
        feed = _random(about)
    else:
        cases = np.unique(np.linspace(0, len(inputs.cases) - 1, CHECKED).astype(int))
        feed = feed_of(inputs, evaluation_batches(inputs.index, cases, 1, CHECKED)[0])
    if about.task == "segment":
        first = next(iter(feed.values()))
        return {IMAGE: np.repeat(first, 3 // first.shape[-1], axis=-1)}
    return {name: own for name, own in feed.items() if reads_masks or not name.startswith(MASK)}


def _random(about: Description) -> dict[str, np.ndarray]:
    rng, channels = np.random.default_rng(0), about.cards[0].channels
    if about.recipe is None:
        return {mode: rng.lognormal(0, 3, (CHECKED, count)) for mode, count in channels.items()}
    size = about.recipe.geometry.image_size

    def blobs(count: int) -> np.ndarray:
        coarse = rng.integers(256, size=(CHECKED, 8, 8, count), dtype=np.uint8)
        return np.stack([np.atleast_3d(cv2.resize(own, (size, size))) for own in coarse])

    feed = {mode: blobs(count) for mode, count in channels.items()}
    feed |= {MASK + mode: blobs(1)[..., 0] // 160 for mode in channels if about.recipe.masks}
    return feed | ({PRESENT: np.ones((CHECKED, len(channels)), bool)} if len(channels) > 1 else {})


@torch.no_grad()
def _gap(graph: torch.nn.Module, exported: Exported, example: Feed) -> float:
    """In a batch, and for one case alone."""
    gaps = []
    for some in (slice(None), slice(1)):
        feed = {name: own[some] for name, own in example.items()}
        native = graph(*map(torch.from_numpy, feed.values()))[0].numpy()
        gaps.append(np.abs(exported.session.run([PROBABILITY], feed)[0] - native).max())
    return float(np.max(gaps))
