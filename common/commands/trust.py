"""Keep a stranger's checkpoint or run folder from importing code. No torch."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thoraxnet.data.errors import InputError

IMPORTED = {"class_path", "init_args", "model", "data", "trainer", "config", "albumentations"}
IMPORTED |= {
    "callbacks",
    "logger",
    "plugins",
    "strategy",
    "accelerator",
    "profiler",
    "augment",
    "balance",
}
PLAIN = re.compile(r"\w*")
"""Such as `ddp` or `cpu`."""
TRUSTED = re.compile(
    r"(thoraxnet\.(common|papers)|lightning\.pytorch\.(callbacks|plugins|strategies))(\.\w+)+"
)


def require_trusted(
    stored: dict[str, Any], source: Path, configs: list[dict[str, Any]], options: list[str]
) -> None:
    """Parsing imports each class that is named, so one from elsewhere needs the user's word."""
    named = {name for config in configs for name in _code_in(config)}
    named |= {option.split("=")[-1] for option in options}
    for name in _code_in(stored):
        if not (name in named or TRUSTED.fullmatch(name)):
            advice = source if source.suffix == ".yaml" else "FILE, with a file that names it"
            raise InputError(
                f"{source} needs {name!r}, which is not part of thoraxnet. If you trust it, give "
                f"--config {advice}"
            )


def _code_in(settings: Any, key: str = "") -> Iterator[str]:
    """Every text in these settings that parsing could import, or read as more settings."""
    if isinstance(settings, dict):
        for name, value in settings.items():
            yield from _code_in(value, str(name).rpartition(".")[2].rstrip("+"))
    elif isinstance(settings, list):
        for value in settings:
            yield from _code_in(value, key)
    elif isinstance(settings, str) and key in IMPORTED and not PLAIN.fullmatch(settings):
        yield settings
