"""Files and folders that appear whole or not at all."""

import errno
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from thoraxnet.data.errors import InputError

PARTIAL = ".partial"
UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENOENT)
"""The errors that say that a folder cannot be made or written to."""


@contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds.

    `suffix` is for a writer that goes by a file's ending.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}{suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or partial) == str(partial):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        with suppress(OSError):  # it is gone, or could never be made
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def build_once(
    folder: Path, build: Callable[[Path], object], resumes: bool = False, *, waits: bool = True
) -> Path:
    """Fill a folder of the cache unless it exists. Processes that want it wait for the first.

    A build that `resumes` finds what an interrupted one left. One that failed leaves nothing.
    A caller that does not wait returns at once while another builds, and must call again.
    """
    with ExitStack() as stack:
        with _in_cache(folder):
            if folder.is_dir():
                return folder
            folder.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(f"{folder}.lock", timeout=-1 if waits else 0))
            except Timeout:
                return folder
        if not folder.is_dir():
            partial = folder.with_name(f"{folder.name}.partial")
            if not resumes:
                shutil.rmtree(partial, ignore_errors=True)
            with _in_cache(folder):
                partial.mkdir(mode=0o700, exist_ok=True)
            try:
                build(partial)
            except Exception:
                shutil.rmtree(partial, ignore_errors=True)
                raise
            partial.rename(folder)
    return folder


@contextmanager
def _in_cache(folder: Path) -> Iterator[None]:
    """Turn a failure to write to the cache into a message with the way out."""
    try:
        yield
    except OSError as error:
        if error.errno not in UNWRITABLE:
            raise
        raise InputError(
            f"the cache folder {folder.parent} cannot be written to ({error.strerror}); "
            "name a folder that can with --data.cache_dir"
        ) from error
