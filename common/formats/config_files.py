"""Find and read the files that `--config` names. No torch."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from thoraxnet.data.errors import InputError, listing


def shipped_configs() -> dict[str, Path]:
    """Each paper's `config.yaml`, by the name of its folder."""
    found = Path(str(files("thoraxnet.papers"))).glob("*/config.yaml")
    return {path.parent.name: path for path in sorted(found)}


def find_config(name: str) -> Path:
    """A file, a paper's name, or a shipped file such as `papers/ebusnet/config.yaml`."""
    if Path(name).is_file():
        return Path(name)
    shipped = shipped_configs()
    paper, *rest = Path(name.removeprefix("papers/") or ".").parts or ("",)
    if (
        paper in shipped
        and (path := shipped[paper].parent.joinpath(*rest or ["config.yaml"])).is_file()
    ):
        return path
    raise InputError(f"--config {name!r} is neither a file nor a paper: {listing([*shipped])}")


def read_config(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings; expected sections such as `data:`")
    return content
