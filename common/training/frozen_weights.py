"""Store a frozen backbone once for all of a cross-validation's checkpoints.

Its weights lie above the folds, in a file that is named after their digest. A fold's checkpoint
holds that name in their place.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from thoraxnet.common.networks.frozen import digest_of, frozen_backbones
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.atomic import replacing

FILES = "frozen_files"
"""The entry of a checkpoint that names the file of each backbone whose weights it lacks."""


@dataclass(frozen=True)
class FrozenFiles:
    """The files that hold a model's frozen backbones, by each backbone's name in the model."""

    names: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def write(cls, model: nn.Module, folder: Path) -> Self:
        """Write each frozen backbone into the folder, unless another fold has."""
        backbones, files = frozen_backbones(model), {}
        for backbone in dict.fromkeys(backbones.values()):
            weights = backbone.state_dict()
            path = files[backbone] = folder / f"frozen-{digest_of(weights)}.safetensors"
            if not path.is_file():
                with replacing(path) as partial:
                    partial.write_bytes(save({n: t.cpu().contiguous() for n, t in weights.items()}))
        return cls({name: files[backbone].name for name, backbone in backbones.items()})

    def left_out_of(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """Give a checkpoint that names these files, and does not hold their weights."""
        if not self.names:
            return checkpoint
        state, prefixes = checkpoint["state_dict"], tuple(f"{name}." for name in self.names)
        kept = {name: tensor for name, tensor in state.items() if not name.startswith(prefixes)}
        return checkpoint | {"state_dict": kept, FILES: dict(self.names)}


def restore_frozen(checkpoint: dict[str, Any], path: Path) -> None:
    """Make whole a checkpoint that was read from `path`, from the files that it names."""
    for backbone, file in checkpoint.pop(FILES, {}).items():
        weights = _read(Path(file).name, path)
        checkpoint["state_dict"] |= {f"{backbone}.{name}": t for name, t in weights.items()}


def _read(name: str, checkpoint: Path) -> dict[str, Tensor]:
    folders = (checkpoint.parent, *checkpoint.resolve().parents[:2])
    path = next((folder / name for folder in folders if (folder / name).is_file()), None)
    if path is None:
        raise InputError(
            f"{checkpoint} is a fold's checkpoint, and needs the frozen backbone in {name}. That "
            "file lies in the cross-validation's folder. Copy the whole folder, or copy its "
            "frozen-*.safetensors files to the checkpoint's folder"
        )
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}); copy it again") from error
