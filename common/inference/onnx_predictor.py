"""Score with an exported file, through onnxruntime."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from thoraxnet.common.formats.migrations import migrate_export
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.inference.predictor import Predictor
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices
from thoraxnet.common.tasks import TASKS
from thoraxnet.data.errors import InputError
from thoraxnet.data.parallel import usable_threads, with_progress

KEY = "thoraxnet"
"""The entry of the file's metadata that describes its models."""
SEGMENTER = "segmenter"
"""The tensor that holds the bytes of a segmenter's own file, and the entry that says so."""
IMAGE, MASK, PRESENT = "image", "mask_", "present"
PROBABILITY, LOGITS = "probability", "logits"


class OnnxPredictor(Predictor):
    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # onnxruntime would take every core of the machine, also in each of several processes.
        options.intra_op_num_threads = usable_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        onnxruntime.disable_telemetry_events()  # on Windows, the environment's setting misses these
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        stored = json.loads(self.session.get_modelmeta().custom_metadata_map.get(KEY, "{}"))
        if "format_version" not in stored:
            raise InputError("it was not exported by thoraxnet")
        stored = migrate_export(stored)
        self.task = TASKS[stored["task"]]
        self._infos = [ModelInfo.from_dict(card) for card in stored["cards"]]
        if SEGMENTER in self.session.get_modelmeta().custom_metadata_map:
            self.segmenter = OnnxPredictor(_segmenter_in(model))

    @property
    def infos(self) -> list[ModelInfo]:
        return self._infos

    def outputs(
        self, inputs: Inputs, batches: Sequence[BatchIndices], *, features: bool
    ) -> np.ndarray:
        names, logits = [found.name for found in self.session.get_inputs()], []
        for indices in with_progress(batches, "Scoring", len(batches)):
            feed = feed_of(inputs, indices)
            logits.append(self.session.run([LOGITS], {name: feed[name] for name in names})[0])
        return np.concatenate(logits).T

    def outline(self, squares: np.ndarray) -> np.ndarray:
        return self.session.run([PROBABILITY], {IMAGE: squares})[0]


def feed_of(inputs: Inputs, indices: BatchIndices) -> dict[str, np.ndarray]:
    """Gather each mode's frames, any masks, and with several modes which of them each case has."""
    images = {}
    masks: dict[str, np.ndarray] = {}
    for slots, (mode, frames) in zip(indices.slots.T, inputs.frames.items(), strict=True):
        taken = np.asarray(frames.pixels()[slots])
        images[mode] = taken[:, 0, 0] if frames.size == 1 else taken[..., : frames.channels].copy()
        masks |= {MASK + mode: taken[..., -1].copy()} if frames.masks else {}
    present = {PRESENT: inputs.index.counts[indices.cases] > 0} if len(images) > 1 else {}
    return images | masks | present


def _segmenter_in(model: Path | bytes) -> bytes:
    import onnx  # only such a file needs it

    content = model if isinstance(model, bytes) else model.read_bytes()
    tensors = onnx.load_model_from_string(content).graph.initializer
    return bytes(next(tensor.raw_data for tensor in tensors if tensor.name == SEGMENTER))
