"""What a checkpoint or an export says about its model, beside the weights."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.stats.clinical import ClinicalModel, Regression
from thoraxnet.common.stats.familiarity import Familiar
from thoraxnet.common.stats.operating_point import OperatingPoint
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import InputError

InputKind = Literal["pictures", "ct", "features"]
Annotation = Literal["outlines", "boxes", "mixed"]
"""`mixed` is boxes too, of which some were taken around outlines. Such a model takes either."""


@dataclass(frozen=True)
class InputSpec:
    """What a model reads, as its training cohort decided it."""

    channels: dict[str, int]
    """The model's modes, in the order of its inputs."""
    kind: InputKind = "pictures"
    size: int = 0
    """The side of a square of an image or a CT scan, in pixels."""
    roi: bool = False
    """Whether images are cropped to their lesions."""
    annotation: Annotation = "outlines"
    """What marked the lesions in training, for the crop and for a network that is given masks."""
    refuses_rectangles: bool = False
    """Whether its outlines are known not to have been boxes that were saved as masks."""
    masked: Literal["all", "some", "none"] | None = None
    """For a model that is given masks: how many of its training images had one."""
    bit_depth: int | None = None
    """The bit depth of the training images, if they had more than 8 bits."""
    source_sizes: dict[str, int] = field(default_factory=dict)
    """The range of the training images' sizes, before they were scaled."""
    every_slice: bool = False
    """For CT: whether it learns from every slice of a lesion, as a segmenter does."""
    names: list[str] = field(default_factory=list)
    """The features, in order."""
    extractor: dict[str, Any] | None = None
    """The fields of the `Extractor` that makes them, if it is known."""
    icc_masks: list[str] = field(default_factory=list)
    """The masks between which their ICCs were computed in training, if any were."""


@dataclass
class Seen:
    """Which patients and images were in which split, with no identifier in plain text."""

    salt: str = ""
    patients: dict[str, str] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    sketches: dict[str, str] = field(default_factory=dict)
    """Fingerprints that still match an image after it was compressed or resized."""
    signature: str = ""
    landmarks: dict[str, str] = field(default_factory=dict)
    """Fingerprints that still match an image after it was trimmed, rotated or mirrored."""
    earlier: list[Seen] = field(default_factory=list)
    """The records of the models that this one was started from, each with its own salt."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Seen:
        """Rebuild a record from its `to_stored`."""
        earlier = [cls.from_stored(record) for record in stored.get("earlier", ())]
        return cls(**{**stored, "earlier": earlier})

    def to_stored(self) -> dict[str, Any]:
        """Return plain values. Unlike `asdict`, it does not copy every hash at each epoch."""
        return vars(self) | {"earlier": [record.to_stored() for record in self.earlier]}

    def key(self, name: str) -> str:
        return hashlib.sha256(f"{self.salt}/{name}".encode()).hexdigest()[:20]

    def after(self, start: Seen) -> Seen:
        """Return the record of a model whose training began with the weights of another."""
        return replace(self, earlier=[*self.earlier, replace(start, earlier=[]), *start.earlier])


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed to use a trained model, and to keep its patients out of its tests."""

    inputs: InputSpec
    config: RunConfig
    """Only its stored settings are written."""
    classes: Classes = ("benign", "malignant")
    synthetic: bool = False
    seen: Seen = field(default_factory=Seen)
    origin: str = ""
    """The model that it started from, in words."""
    point: OperatingPoint = field(default_factory=OperatingPoint)
    """The calibration and the threshold, from the validation cases."""
    clinical: ClinicalModel | None = None
    """The model of `--covariates`, if training fitted one."""
    withheld: list[str] = field(default_factory=list)
    """The model's arguments that were given, but are not stored."""
    familiar: dict[str, Familiar] = field(default_factory=dict)
    """A summary of each mode's training cases. Models from before version 0.3 have none."""
    shape_model: Regression | None = None
    """The baseline of the outline's shape alone, if the model is given outlines."""

    def before_tuning(self) -> ModelInfo | None:
        """Give this record with only the patients of the models that it started from, if any."""
        if not self.seen.earlier:
            return None
        parent, *others = self.seen.earlier
        return replace(self, seen=replace(parent, earlier=others))

    def as_dict(self) -> dict[str, object]:
        """Give plain values only, as a checkpoint or an export holds them."""
        return {
            "inputs": asdict(self.inputs),
            "settings": self.config.stored(),
            "classes": self.classes,
            "synthetic": self.synthetic,
            "seen": self.seen.to_stored(),
            "origin": self.origin,
            "point": asdict(self.point),
            "clinical": self.clinical and self.clinical.to_dict(),
            "withheld": self.withheld,
            "familiar": {mode: vars(summary) for mode, summary in self.familiar.items()},
            "shape_model": self.shape_model and vars(self.shape_model),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        try:
            summaries, shape_model = stored.get("familiar", {}), stored.get("shape_model")
            return cls(
                inputs=InputSpec(**stored["inputs"]),
                config=RunConfig.from_stored(stored["settings"]),
                classes=tuple(stored["classes"]),
                synthetic=stored["synthetic"],
                seen=Seen.from_stored(stored["seen"]),
                origin=stored["origin"],
                point=OperatingPoint(**stored["point"]),
                clinical=stored["clinical"] and ClinicalModel.from_dict(stored["clinical"]),
                withheld=stored["withheld"],
                familiar={mode: Familiar(**summary) for mode, summary in summaries.items()},
                shape_model=shape_model and Regression(**shape_model),
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"the model's description is damaged: {error!r}") from error
