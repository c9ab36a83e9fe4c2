"""Keep a stranger's checkpoint or run folder from importing code."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from thoraxnet.common.formats.roles import Settings
from thoraxnet.data.errors import InputError

IMPORTED = {"class_path", "init_args", "model", "data", "trainer", "config", "albumentations"}
IMPORTED |= {"callbacks", "logger", "plugins", "strategy", "accelerator", "profiler"}
IMPORTED |= {"augment", "balance"}
"""The settings whose text can name something to import."""
PLAIN = re.compile(r"\w*")
"""Such as `ddp` or `cpu`."""
TRUSTED = re.compile(
    r"(thoraxnet\.(common|papers)|lightning\.pytorch\.(callbacks|plugins|strategies))(\.\w+)+"
)


def require_trusted(stored: Settings, source: Path, named: Collection[str]) -> None:
    """Refuse stored settings that would import a class from outside thoraxnet.

    The user vouches for one by having `named` it, or by having defined or imported it as a model.
    """
    for name in code_in(stored):
        if not (name in named or TRUSTED.fullmatch(name) or _is_known_model(name)):
            advice = source if source.suffix == ".yaml" else "FILE, with a file that names it"
            raise InputError(
                f"{source} needs {name!r}, which is not part of thoraxnet. If you trust it, give "
                f"--config {advice}"
            )


def _is_known_model(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    found = vars(sys.modules[module]).get(attribute) if module in sys.modules else None
    return isinstance(found, type) and hasattr(found, "build_network")


def code_in(settings: object, key: str = "") -> Iterator[str]:
    """Find every text in these settings that parsing could import, or read as more settings."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from code_in(value, str(name).rpartition(".")[2].rstrip("+"))
    elif isinstance(settings, list):
        for value in settings:
            yield from code_in(value, key)
    elif isinstance(settings, str) and key in IMPORTED and not PLAIN.fullmatch(settings):
        yield settings
