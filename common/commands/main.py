"""The entry point. It imports a command's module, and so torch, only when that command runs."""

import atexit
import errno
import gc
import importlib
import io
import itertools
import os
import re
import signal
import sys
from collections.abc import Sequence

from thoraxnet import __version__
from thoraxnet.common.commands.usage import COMMANDS, overview
from thoraxnet.data.errors import InputError, listing

BOOLEANS = ("true", "false", "yes", "no")
ONE_PROCESS = re.compile(r"(^| )--(fold\b|jobs[ =]1\b|scheduler|print_config|\S*help)")


def main(argv: Sequence[str] | None = None) -> None:
    """Run a command. Bad input, or a machine that cannot serve, ends with one message."""
    if argv is None:
        _restart_in_utf8()
        atexit.register(_skip_last_collection)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may lack a name's letters, or ≥
            stream.reconfigure(errors="backslashreplace")
    # At its default of 700, the collector takes a third of the time of imports and large tables.
    gc.set_threshold(100_000)
    name, *rest = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if name in ("-h", "--help"):
            print(overview())
        elif name == "--version":
            print(f"thoraxnet {__version__}")
        elif name not in COMMANDS:
            raise InputError(f"there is no command {name!r}; choose from {listing([*COMMANDS])}")
        elif COMMANDS[name].is_asked_for_usage(rest):
            print(COMMANDS[name].usage(name))
        else:
            if argv is None and name == "predict" and _names_a_checkpoint(rest):
                importlib.import_module(f"{__package__}.quick_start").import_for_scoring()
            dispatch(name, _with_explain_value(rest))
    except (InputError, OSError, MemoryError, UnicodeEncodeError) as error:
        print(f"error: {_message(error)}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None


def dispatch(name: str, argv: list[str]) -> None:
    module = f"{__package__}.{COMMANDS[name].module}"
    if name == "features":  # it needs no rank, whose import would take a tenth of a short run
        importlib.import_module(module).run(name, argv)
        return
    from thoraxnet.data.console import as_process

    if name in ("crossval", "study") and not ONE_PROCESS.search(" ".join(argv)):
        importlib.import_module("thoraxnet.common.runs.scheduling.processes").start_importing()
    with as_process(0):
        importlib.import_module(module).run(name, argv)


def _names_a_checkpoint(argv: list[str]) -> bool:
    words = [part for word in argv for part in word.split("=", 1)]
    models = [value for option, value in itertools.pairwise(words) if option == "--ckpt_path"]
    return bool(models) and not models[-1].lower().endswith(".onnx")


def _with_explain_value(argv: list[str]) -> list[str]:
    """Read a bare `--explain` as `--explain true`."""
    return [
        "--explain=true" if word == "--explain" and after.lower() not in BOOLEANS else word
        for word, after in zip(argv, [*argv[1:], ""], strict=False)
    ]


def _skip_last_collection() -> None:
    """Keep Python from searching every library for garbage as it ends."""
    if "triton" not in sys.modules:  # it would report its objects as leaks
        gc.freeze()


def _restart_in_utf8() -> None:
    """Start again in Python's UTF-8 mode under an ASCII locale, where `é.png` cannot be opened."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        arguments = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | {"PYTHONUTF8": "1"})


def _message(error: Exception) -> str:
    """Name the cause of an error, and the way out."""
    if isinstance(error, UnicodeEncodeError):
        around = error.object[max(0, error.start - 60) : error.end + 30]
        return (
            f"{around!r} cannot be written as {error.encoding} text. Set the environment variable "
            "PYTHONUTF8=1, and give files names that are valid UTF-8"
        )
    if isinstance(error, MemoryError):
        return "out of memory; close other programs, or lower --data.image_size"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f" at {error.filename}" if error.filename else ""
        return (
            f"the disk is full{place} ({error.strerror}). Free some space, or put --out, "
            "--data.cache_dir and the temporary folder (TMPDIR) on another disk. What was "
            "finished is kept, and a run can be resumed"
        )
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS) and error.filename:
        return (
            f"{error.filename} cannot be used ({error.strerror}). Check its permissions; --out and "
            "--data.cache_dir must name folders that you can write to"
        )
    # An error in a DataLoader's worker arrives with that worker's traceback in its text.
    return str(error).rpartition("InputError: ")[2].strip()
