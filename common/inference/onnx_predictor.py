"""Score with an exported file, through onnxruntime. No torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from thoraxnet import __version__
from thoraxnet.common.formats.model_info import Card, card_of
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.sampling import BatchIndices, evaluation_batches
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.errors import InputError
from thoraxnet.data.files import reading
from thoraxnet.data.geometry import Geometry

FORMAT_VERSION = 1
KEY = "thoraxnet"
IMAGE, MASK, PRESENT = "image", "mask_", "present"
PROBABILITY, LOGITS = "probability", "logits"
AT_ONCE = 32


@dataclass(frozen=True)
class Description:
    """What thoraxnet needs to prepare a file's input, kept in its metadata."""

    paper: str
    task: str
    cards: list[Card]
    recipe: Recipe | None
    """None for features."""

    @property
    def threshold(self) -> float:
        return float(np.mean([card.point.threshold for card in self.cards]))

    def as_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})


class Exported:
    def __init__(self, model: Path | bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.names = [found.name for found in self.session.get_inputs()]
        stored = json.loads(self.session.get_modelmeta().custom_metadata_map.get(KEY, "{}"))
        if "format_version" not in stored:
            raise InputError("it was not exported by thoraxnet")
        if stored["format_version"] != FORMAT_VERSION:
            raise InputError(f"it is newer than thoraxnet {__version__}; upgrade thoraxnet")
        recipe = stored["recipe"] and _recipe(stored["recipe"])
        self.about = Description(
            stored["paper"], stored["task"], [*map(card_of, stored["cards"])], recipe
        )

    def outline(self, squares: np.ndarray) -> np.ndarray:
        return self.session.run([PROBABILITY], {IMAGE: squares})[0]

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        """As in the checkpoint: a case's draws are averaged as logits, within each model."""
        cards, cases = self.about.cards, np.arange(len(inputs.cases))
        draws = cards[0].settings["data"]["init_args"]["test_draws"]
        picks = evaluation_batches(inputs.index, cases, draws, AT_ONCE)
        logits = np.concatenate(
            [self.session.run([LOGITS], self.feed(inputs, p))[0] for p in picks]
        )
        owners = np.concatenate([pick.cases for pick in picks])
        means = [np.bincount(owners, own) / np.bincount(owners) for own in logits.T]
        return np.mean(
            [card.point.probabilities(own) for card, own in zip(cards, means, strict=True)], axis=0
        )

    def feed(self, inputs: Inputs, pick: BatchIndices) -> dict[str, np.ndarray]:
        return {name: array for name, array in feed_of(inputs, pick).items() if name in self.names}


def open_exported(path: Path) -> Exported:
    with reading(path, "exported model"):
        return Exported(path)


def feed_of(inputs: Inputs, pick: BatchIndices) -> dict[str, np.ndarray]:
    """Each mode's frames, then any masks, and with several modes which of them each case has."""
    images = {}
    masks: dict[str, np.ndarray] = {}
    for slots, (mode, frames) in zip(pick.slots.T, inputs.frames.items(), strict=True):
        taken = np.asarray(frames.pixels()[slots])
        images[mode] = taken[:, 0, 0] if frames.size == 1 else taken[..., : frames.channels].copy()
        masks |= {MASK + mode: taken[..., -1].copy()} if frames.masks else {}
    present = {PRESENT: inputs.index.counts[pick.cases] > 0} if len(images) > 1 else {}
    return images | masks | present


def _recipe(stored: dict[str, Any]) -> Recipe:
    own = {name: tuple(v) if isinstance(v, list) else v for name, v in stored["geometry"].items()}
    return Recipe(**stored | {"geometry": Geometry(**own)})  # type: ignore[arg-type]
