"""What a checkpoint or an export says about its model, beside the weights."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.stats.operating_point import OperatingPoint
from thoraxnet.data.errors import InputError
from thoraxnet.data.labels import Classes

InputKind = Literal["pictures", "ct", "features"]


@dataclass(frozen=True)
class InputSpec:
    """What a model reads, as its training cohort decided it."""

    channels: dict[str, int]
    """The model's modes, in the order of its inputs."""
    kind: InputKind = "pictures"
    size: int = 0
    """The side of a square of an image or a CT scan, in pixels."""
    roi: bool = False
    """Whether images are cropped to their masks."""
    masked: Literal["all", "some", "none"] | None = None
    """For a model that is given masks: how many of its training images had one."""
    names: list[str] = field(default_factory=list)
    """The features, in order."""
    extractor: dict[str, str] | None = None
    """The parameters and the engine that make them, if they are known."""


@dataclass
class Seen:
    """Which patients and pictures were in which split, with no identifier in plain text."""

    salt: str = ""
    patients: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    sketches: dict[str, str] = field(default_factory=dict)
    """They also tell a picture that was compressed or resized since."""
    signature: str = ""

    def key(self, name: str) -> str:
        return hashlib.sha256(f"{self.salt}/{name}".encode()).hexdigest()[:20]


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed to use a trained model, and to keep its patients out of its tests."""

    inputs: InputSpec
    config: RunConfig
    """Only its stored settings are written."""
    classes: Classes = ("benign", "malignant")
    synthetic: bool = False
    seen: Seen = field(default_factory=Seen)
    inherited: list[Seen] = field(default_factory=list)
    """What the models that it started from had seen."""
    origin: str = ""
    """The model that it started from, in words."""
    point: OperatingPoint = field(default_factory=OperatingPoint)
    """The calibration and the threshold, from the validation cases."""
    withheld: list[str] = field(default_factory=list)
    """The model's arguments that were given, but are not stored."""

    def as_dict(self) -> dict[str, object]:
        """Plain values only. The patients' hashes are not copied, since each epoch writes them."""
        return {
            "inputs": asdict(self.inputs),
            "settings": self.config.stored(),
            "classes": self.classes,
            "synthetic": self.synthetic,
            "seen": vars(self.seen),
            "inherited": [*map(vars, self.inherited)],
            "origin": self.origin,
            "point": asdict(self.point),
            "withheld": self.withheld,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        try:
            return cls(
                inputs=InputSpec(**stored["inputs"]),
                config=RunConfig.from_dict(stored["settings"] | {"trainer": {}}),
                classes=tuple(stored["classes"]),
                synthetic=stored["synthetic"],
                seen=Seen(**stored["seen"]),
                inherited=[Seen(**seen) for seen in stored["inherited"]],
                origin=stored["origin"],
                point=OperatingPoint(**stored["point"]),
                withheld=stored["withheld"],
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"the model's description is damaged: {error!r}") from error
