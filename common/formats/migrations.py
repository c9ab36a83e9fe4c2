"""Bring what an earlier release stored up to today's format. No other code asks for a version.

| Release | Checkpoint | Run folder | Export |
| 0.1.0   | 1          | 1          |        |
| 0.2.0   | 2          | 2          | 1      |
| 0.3.0   | 3          | 2          | 2      |
"""

import copy
from collections.abc import Mapping
from typing import Any

from thoraxnet import __version__
from thoraxnet.data.errors import InputError

CHECKPOINT_FORMAT, RUN_FORMAT, EXPORT_FORMAT = 3, 2, 2
RENAMED_CALLBACKS = {"Keeper": "BestCheckpoint", "Mining": "HardExampleMining"}
RENAMED_SETTINGS = {"allow_padding": "allow_shortcuts"}
EARLIER_EPOCHS = {"thoraxnet.papers.e2e_cnn.module.EndToEndModule": 25}
"""Default epochs that were others before version 0.3."""
Stored = dict[str, Any]
"""A file's content, in whichever format it has."""


def migrate_checkpoint(checkpoint: Stored) -> Stored:
    if _version(checkpoint, CHECKPOINT_FORMAT) == CHECKPOINT_FORMAT:
        return checkpoint
    migrated = checkpoint | {"format_version": CHECKPOINT_FORMAT}
    migrated["card"] = _card(checkpoint["card"])
    if states := checkpoint.get("callbacks"):
        migrated["callbacks"] = {RENAMED_CALLBACKS.get(k, k): state for k, state in states.items()}
    return migrated


def migrate_export(description: Stored) -> Stored:
    if _version(description, EXPORT_FORMAT) == EXPORT_FORMAT:
        return description
    return description | {"cards": [*map(_card, description["cards"])]}


def migrate_run_info(about: Stored) -> Stored:
    """Format 1 lacks only fields that have a default."""
    _version(about, RUN_FORMAT)
    return {name: value for name, value in about.items() if name != "format_version"}


def migrate_settings(settings: Mapping[str, Any]) -> Stored:
    """Give a checkpoint's or a run's settings the values that newer ones had in their day."""
    migrated = copy.deepcopy(dict(settings))
    data = migrated["data"]["init_args"]
    for old in RENAMED_SETTINGS.keys() & data.keys():
        data[RENAMED_SETTINGS[old]] = data.pop(old) or data.get(RENAMED_SETTINGS[old], False)
    if "steadied" not in migrated:
        migrated["steadied"], trainer = False, migrated.setdefault("trainer", {})
        if not trainer.get("max_epochs"):
            trainer["max_epochs"] = EARLIER_EPOCHS.get(migrated["model"]["class_path"])
    if "frames_per_clip" in data:
        data.setdefault("frame_choice", "even")
        data.setdefault("reading", "stored")
        data.setdefault("panes", "none")
    if "engine" in data:
        data.setdefault("invariant", False)
        data.setdefault("icc", False)
    return migrated


def _version(stored: Stored, newest: int) -> int:
    if (version := stored["format_version"]) not in range(1, newest + 1):
        raise InputError(
            f"it has format version {version!r}, and thoraxnet {__version__} reads up to version "
            f"{newest}; upgrade thoraxnet"
        )
    return int(version)


def _card(card: Stored) -> Stored:
    settings = migrate_settings(card["settings"])
    size = settings["data"]["init_args"].get("image_size", 0)
    roi = settings["data"]["init_args"].get("roi") is True
    inputs = {"channels": card["channels"], "size": size, "roi": roi} | card.get("inputs", {})
    if (masked := inputs.get("masked")) is not None:
        inputs["masked"] = "all" if all(masked) else "some" if any(masked) else "none"
    newer: Stored = {"origin": "", "clinical": None, "withheld": []}
    return card | newer | {"inputs": inputs, "settings": settings}
