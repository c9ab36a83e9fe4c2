"""Store a frozen backbone once for all of a cross-validation's checkpoints.

Its weights lie above the folds, in a file that is named after their digest. A fold's checkpoint
holds that name in their place.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from thoraxnet.common.networks.frozen import digest_of, frozen_backbones
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.atomic import replacing

FILES = "frozen_files"
"""The entry of a checkpoint that names the file of each backbone whose weights it lacks."""


@dataclass
class FrozenFiles:
    """The files in `folder` that hold a model's frozen backbones. With no folder there are none."""

    model: nn.Module
    folder: Path | None

    @cached_property
    def names(self) -> dict[str, str]:
        """Write each backbone, unless another fold has, and give its file under its own name.

        That waits for the first checkpoint, since a model that resumes gets its weights late.
        """
        if self.folder is None:
            return {}
        backbones, files = frozen_backbones(self.model), {}
        for backbone in dict.fromkeys(backbones.values()):
            weights = backbone.state_dict()
            path = files[backbone] = self.folder / f"frozen-{digest_of(weights)}.safetensors"
            if not path.is_file():
                with replacing(path) as partial:
                    partial.write_bytes(save({n: t.cpu().contiguous() for n, t in weights.items()}))
        return {name: files[backbone].name for name, backbone in backbones.items()}

    def left_out_of(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        """Give a checkpoint that names these files, and does not hold their weights."""
        if not self.names:
            return checkpoint
        state, prefixes = checkpoint["state_dict"], tuple(f"{name}." for name in self.names)
        kept = {name: tensor for name, tensor in state.items() if not name.startswith(prefixes)}
        return checkpoint | {"state_dict": kept, FILES: self.names}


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
