"""The checkpoint format: Lightning's, with a version and a `ModelInfo`. It pickles no code."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentError, ArgumentParser
from lightning.pytorch.plugins import TorchCheckpointIO

from thoraxnet import __version__
from thoraxnet.common.formats.config import plain
from thoraxnet.common.formats.migrations import CHECKPOINT_FORMAT, migrate_checkpoint
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.training.frozen_weights import FrozenFiles, restore_frozen
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.atomic import replacing


def write_info(checkpoint: dict[str, Any], info: ModelInfo) -> None:
    checkpoint["format_version"] = CHECKPOINT_FORMAT
    checkpoint["thoraxnet_version"] = __version__
    checkpoint["card"] = info.as_dict()
    checkpoint["hyper_parameters"] = plain(checkpoint.get("hyper_parameters", {}))


def read_info(checkpoint: dict[str, Any]) -> ModelInfo:
    if not {"format_version", "card"} <= checkpoint.keys():
        raise InputError("the checkpoint was not written by a model of thoraxnet")
    return ModelInfo.from_dict(migrate_checkpoint(checkpoint)["card"])


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint of any release, in today's format, with any frozen files' weights."""
    if not path.is_file():
        found = "is a folder; name its best.ckpt" if path.is_dir() else "does not exist"
        raise InputError(f"checkpoint {path} {found}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # zip, pickle and storage errors share no base class
        raise InputError(
            f"{path} is damaged, is not a checkpoint, or holds code; it was not loaded"
        ) from error
    if not isinstance(checkpoint, dict) or not {"format_version", "card"} <= checkpoint.keys():
        raise InputError(f"{path} was not written by thoraxnet")
    try:
        checkpoint = migrate_checkpoint(checkpoint)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    restore_frozen(checkpoint, path)
    return checkpoint


def save_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # it hides the system's own, such as a full disk
            raise error.__context__ or error from None


def construct[Made](kind: type[Made], arguments: Mapping[str, object]) -> Made:
    return kind(**instantiated(kind, arguments))


def instantiated(kind: type, arguments: Mapping[str, object]) -> dict[str, Any]:
    """Turn plain values into the types that a class's arguments have, as LightningCLI does."""
    parser = _parser_of(kind)
    try:
        made = parser.instantiate(parser.parse_object(dict(arguments)))
    except (ArgumentError, TypeError, ValueError) as error:
        raise InputError(f"{kind.__name__}: {error}") from error
    return vars(made)


@cache
def _parser_of(kind: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(kind, fail_untyped=False, instantiate=False)
    return parser


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint in one step, where Lightning goes through the temporary folder."""

    def __init__(self, frozen: Mapping[Path, FrozenFiles] | None = None) -> None:
        super().__init__()
        self.frozen = frozen or {}
        """The checkpoints that name their frozen backbones' files, and do not hold the weights."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        files = self.frozen.get(Path(path))
        save_checkpoint(files.left_out_of(checkpoint) if files else checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return load_checkpoint(Path(path))
