"""What a checkpoint says about its model, beside the weights. Plain values only. No torch."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from thoraxnet.common.loading.extra_targets import names_in
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.stats.operating_point import OperatingPoint
from thoraxnet.data.errors import InputError
from thoraxnet.data.fingerprints import sketches
from thoraxnet.data.labels import Classes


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


@dataclass
class Card:
    channels: dict[str, int]
    """The model's modes, in the order of its inputs."""
    classes: Classes = ("benign", "malignant")
    settings: dict[str, Any] = field(default_factory=dict)
    """The `model` and `data` sections of the config, without paths."""
    synthetic: bool = False
    seen: Seen = field(default_factory=Seen)
    point: OperatingPoint = field(default_factory=OperatingPoint)
    """The calibration and the threshold, from the validation cases."""
    inputs: dict[str, Any] = field(default_factory=lambda: {"kind": "pictures"})
    """As `Inputs.about`. Format 1 has none, and reads pictures."""

    @property
    def all_masked(self) -> bool:
        """Whether each training picture came with its mask."""
        return self.inputs.get("masked") == [True]

    @property
    def extra_targets(self) -> list[str]:
        return names_in(self.settings.get("data", {}).get("init_args", {}).get("extra_targets"))


def card_of(stored: dict[str, Any]) -> Card:
    try:
        parts: dict[str, Any] = {
            "seen": Seen(**stored["seen"]),
            "point": OperatingPoint(**stored["point"]),
        }
        return Card(**stored | parts)
    except (KeyError, TypeError) as error:
        raise InputError(f"the model's description is damaged: {error!r}") from error


def record_seen(inputs: Inputs, splits: Mapping[str, str]) -> Seen:
    seen = Seen(secrets.token_hex(16), signature=inputs.signature(splits))
    rows, prints = inputs.all_prints()
    for row, digest, sketch in zip(
        rows, prints["digest"], sketches(prints, seen.salt), strict=True
    ):
        split = splits[row.patient]
        seen.patients[seen.key(row.patient)] = seen.pictures[seen.key(digest.decode())] = split
        seen.sketches |= {sketch: split} if sketch else {}
    return seen
