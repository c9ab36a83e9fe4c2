"""Which settings a checkpoint keeps, and which of those a later command may change. No torch."""

import copy
from pathlib import Path
from typing import Any

from thoraxnet.data.errors import InputError

DEFINING: tuple[str, ...] = ("seed_everything", "model", "data", "threshold", "calibrate")
DEFINING += ("ema", "snapshots", "cosine", "views")
TABLES = ("cohort", "features")
"""The data settings that name a user's own cases."""
LAYOUT = ("columns", "image_dir", "filter")
"""They describe one table, and a filter may name patients."""
PATHS = (*TABLES, "cache_dir", "params", "image_dir", "mask")
LOCAL = (*PATHS, *LAYOUT, "albumentations", "resident", "num_workers")
"""Data settings that name a path or suit one machine. They stay out of checkpoints and W&B."""
FREE_TO_RESUME = ("batch_size", "test_draws", "allow_padding")
FREE_TO_SCORE: tuple[str, ...] = (
    *FREE_TO_RESUME,
    "positive",
    "modes",
    "crop",
    "allow_similar",
    "frames_per_clip",
)
FREE_TO_SCORE += ("frame_choice",)


def portable(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that define a model, with no path in them."""
    kept = copy.deepcopy({key: settings[key] for key in DEFINING if key in settings})
    for name in LOCAL:
        kept["data"]["init_args"].pop(name, None)
    for name in ("weights_file", "weights_dir", "at_once"):
        kept["model"].get("init_args", {}).pop(name, None)
    return kept


def repeatable(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings for a run's `config.yaml`, which repeats the run from any folder."""
    kept = copy.deepcopy(settings)
    for key in ("out", "ckpt_path", "phantom", "versions", "jobs", "scheduler"):
        kept.pop(key, None)
    data = kept["data"]["init_args"]
    for name in (*PATHS, "albumentations"):
        if data.get(name) and (name in PATHS or Path(data[name]).is_file()):
            data[name] = str(Path(data[name]).expanduser().absolute())
    return kept


def require_unchanged(stored: dict[str, Any], settings: dict[str, Any], resuming: bool) -> None:
    """Refuse an option that contradicts the checkpoint, rather than ignore either."""
    free = {f"data.{name}" for name in (FREE_TO_RESUME if resuming else FREE_TO_SCORE)}
    now = flat(portable(settings))
    free |= {"data.task"} if now.get("data.task") == "label" and not resuming else set()
    for name, was in flat(portable(stored)).items():
        if name not in free and now.get(name) != was and (resuming or name != "seed_everything"):
            raise InputError(
                f"--{name} is {now.get(name)!r}, but the checkpoint was trained with {was!r}; "
                "leave the option out, or start a new `fit`"
            )


def flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the names of their options, such as `data.augment.zoom`."""
    names: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            names |= flat(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            names[prefix + key] = value
    return names


def paper_name(settings: dict[str, Any]) -> str:
    """The folder that the model's module lies in."""
    return settings["model"]["class_path"].split(".")[:-1][-2:][0]
