"""Files and folders that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block succeeds.

    `suffix` is for a writer that goes by a file's ending.
    """
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}{suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def build_once(folder: Path, build: Callable[[Path], object], resumes: bool = False) -> Path:
    """Fill `folder` unless it exists. Processes that want the same one wait for the first.

    A build that `resumes` finds what an interrupted one left. One that failed leaves nothing.
    """
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.is_dir():
            partial = folder.with_name(f"{folder.name}.partial")
            if not resumes:
                shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(mode=0o700, exist_ok=True)
            try:
                build(partial)
            except Exception:
                shutil.rmtree(partial, ignore_errors=True)
                raise
            partial.rename(folder)
    return folder
