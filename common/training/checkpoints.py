"""The checkpoint format: Lightning's, with a version and a card. It holds no pickled code."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from thoraxnet import __version__
from thoraxnet.common.formats.model_info import Card, card_of
from thoraxnet.data.atomic import replacing
from thoraxnet.data.errors import InputError

FORMAT_VERSION = 2
"""Version 1 lacks the fields of a card that have a default, and opens as it is."""


def write_card(checkpoint: dict[str, Any], card: Card) -> None:
    checkpoint["format_version"] = FORMAT_VERSION
    checkpoint["thoraxnet_version"] = __version__
    # `asdict` would copy every patient's hash, at each epoch.
    checkpoint["card"] = vars(card) | {"seen": vars(card.seen), "point": asdict(card.point)}


def read_card(checkpoint: dict[str, Any]) -> Card:
    return card_of(checkpoint["card"])


def load_checkpoint(path: str | Path) -> dict[str, Any]:
    if not Path(path).is_file():
        found = "is a folder; name its best.ckpt" if Path(path).is_dir() else "does not exist"
        raise InputError(f"checkpoint {path} {found}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # zip, pickle and storage errors share no base class
        raise InputError(
            f"{path} is damaged, is not a checkpoint, or holds code; it was not loaded"
        ) from error
    if not isinstance(checkpoint, dict) or not {"format_version", "card"} <= checkpoint.keys():
        raise InputError(f"{path} was not written by thoraxnet")
    if checkpoint["format_version"] not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {checkpoint['format_version']!r}, and thoraxnet "
            f"{__version__} reads up to version {FORMAT_VERSION}; upgrade thoraxnet"
        )
    return checkpoint


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning writes through the system's temporary folder, and so not in one step."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(path)) as partial, partial.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # it hides the system's own, such as a full disk
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return load_checkpoint(path)
