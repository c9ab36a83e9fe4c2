"""Find and read the files that `--config` names."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.roles import Setting, Settings, dotted
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, listing

Config = Path | Settings
"""A config file, or what one would hold."""


def shipped_configs() -> dict[str, Path]:
    """Find each paper's `config.yaml`, by the name of its folder."""
    found = Path(str(files("thoraxnet.papers"))).glob("*/config.yaml")
    return {path.parent.name: path for path in sorted(found)}


def find_config(name: str) -> Path:
    """Find a file, a paper's name, or a shipped file such as `papers/ebusnet/config.yaml`."""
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


def read_settings(config: Config) -> Settings:
    return read_config(config) if isinstance(config, Path) else config


def dotted_settings(configs: Sequence[Config]) -> dict[str, Setting]:
    """Stack configs under the names of their options."""
    return {name: v for config in configs for name, v in dotted(read_settings(config)).items()}


def say_overridden(configs: Sequence[Config], config: RunConfig) -> None:
    """Tell the user which of their files' settings a trained model or an option has replaced."""
    final = dotted(config.stored())
    asked = dotted_settings(configs).items()
    if lost := [name for name, value in asked if value not in (None, final.get(name, value))]:
        say(f"The checkpoint or an option overrides --config in {listing(lost)}.")
