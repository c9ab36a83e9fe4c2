"""The entry point. It imports a command's module, and so torch, only when that command runs."""

import importlib
import sys
from collections.abc import Sequence

from thoraxnet import __version__
from thoraxnet.common.commands.usage import COMMANDS, overview
from thoraxnet.data.errors import InputError, listing


def main(argv: Sequence[str] | None = None) -> None:
    name, *rest = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name in ("-h", "--help"):
            print(overview())
        elif name == "--version":
            print(f"thoraxnet {__version__}")
        elif name not in COMMANDS:
            raise InputError(f"there is no command {name!r}; choose from {listing([*COMMANDS])}")
        elif rest in (["-h"], ["--help"]) and COMMANDS[name].options:
            print(COMMANDS[name].usage(name))
        else:
            importlib.import_module(f"{__package__}.{COMMANDS[name].module}").run(name, rest)
    except (InputError, OSError) as error:
        # An error in a DataLoader's worker arrives with that worker's traceback in its text.
        print(f"error: {str(error).rpartition('InputError: ')[2].strip()}", file=sys.stderr)
        raise SystemExit(1) from None
