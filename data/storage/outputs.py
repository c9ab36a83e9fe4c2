"""The one rule on what a command may write over.

A command replaces only what an earlier run of it wrote and nobody has changed since. It never
replaces an input, nor a file that a kept table names. It removes what the earlier run wrote and
this one does not. A hidden manifest in the folder holds the digest of each file that was written.
"""

import filecmp
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path, PureWindowsPath

from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.storage.atomic import PARTIAL, write_text
from thoraxnet.data.tables.table import read_table, read_text
from thoraxnet.data.tables.workbooks import WORKBOOK_SUFFIXES

TABLES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
DOCUMENTS = (".csv", ".json", ".html", ".svg", ".yaml")
"""Outputs that are no image or mask, so that no cohort names them."""

Recogniser = Callable[[Path], Iterable[str]]
"""Names the files in a folder that a version without manifests wrote, by their content."""


@contextmanager
def staged(
    out: Path,
    command: str,
    names: Collection[str] = (),
    *,
    inputs: Iterable[Path] = (),
    recognise: Recogniser | None = None,
) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `out` if the block succeeds and the rule allows.

    `names` are files that will certainly be written, so that a refusal comes before the work.
    """
    earlier = _EarlierRun(out, command, inputs, recognise)
    earlier.require_replaceable(names)
    with _created(out), tempfile.TemporaryDirectory(PARTIAL, ".", out) as temporary:
        stage = Path(temporary)
        yield stage
        files = {p.relative_to(stage).as_posix(): p for p in stage.rglob("*") if p.is_file()}
        changed = [name for name, path in files.items() if not _same_content(path, out / name)]
        earlier.require_replaceable(changed)
        written = {*changed} | (files.keys() & earlier.replaceable)
        # Tables and pages come last, so that none names a file that is not there yet.
        for name in sorted(changed, key=lambda name: name.endswith(DOCUMENTS)):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(files[name], out / name)
        earlier.supersede(written)


@contextmanager
def in_place(
    out: Path,
    command: str,
    names: Collection[str],
    *,
    inputs: Iterable[Path] = (),
    recognise: Recogniser | None = None,
) -> Iterator[None]:
    """Let the block write any of the files `names` straight into `out`, if the rule allows all."""
    earlier = _EarlierRun(out, command, inputs, recognise)
    earlier.require_replaceable(names)
    before = {name: _version(out / name) for name in names}

    def written() -> set[str]:
        return {name for name in names if _version(out / name) not in (None, before[name])}

    with _created(out):
        try:
            yield
        except BaseException:
            if written():
                earlier.supersede(written() | earlier.replaceable)
            raise
        if written():
            earlier.supersede(written())


def write_beside(path: Path, write: Callable[[Path], object]) -> Path:
    """Write a file without replacing any, and return its path.

    If `path` holds something else, the new file is numbered: `a.nii.gz` becomes `a-2.nii.gz`.
    """
    stem, dot, suffixes = path.name.partition(".")
    with tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as temporary:
        write(new := Path(temporary, path.name))
        numbers = count(2)
        while os.path.lexists(path) and not _same_content(new, path):
            path = path.with_name(f"{stem}-{next(numbers)}{dot}{suffixes}")
        if not path.exists():
            new.rename(path)
    return path


class _EarlierRun:
    """What a command last wrote into a folder, and which of those files may go."""

    def __init__(
        self, out: Path, command: str, inputs: Iterable[Path], recognise: Recogniser | None
    ) -> None:
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file, not a folder; choose another --out")
        self.out, self.command = out, command
        self.manifest = out / f".thoraxnet-{command.replace(' ', '-')}.json"
        self.inputs = [path for path in inputs if path.exists()]
        self.digests = _read_manifest(self.manifest)
        if not self.digests and recognise and out.is_dir():
            self.digests = {name: _digest(out / name) for name in recognise(out)}
        self.intact = {
            name
            for name, digest in self.digests.items()
            if (out / name).is_file() and _digest(out / name) == digest
        }
        self.named = self._named_by_kept_tables()
        self.replaceable = {
            name for name in self.intact - self.named.keys() if not self._is_input(name)
        }

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Refuse unless each of these files is absent or may be replaced."""
        blocked = sorted(name for name in names if self._obstacle(name))
        if blocked:
            others = f" (likewise in the way: {listing(blocked[1:])})" if blocked[1:] else ""
            raise InputError(
                f"{self._obstacle(blocked[0])}, so it is never written over{others}; "
                "move it, or choose another --out"
            )

    def supersede(self, written: Collection[str]) -> None:
        """Record these files as the command's, and remove the earlier run's others."""
        for name in self.replaceable - {*written}:
            (self.out / name).unlink(missing_ok=True)
            with suppress(OSError):  # a folder that holds more stays
                for folder in Path(name).parents[:-1]:
                    (self.out / folder).rmdir()
        digests = {name: _digest(self.out / name) for name in sorted(written)}
        write_text(self.manifest, json.dumps(digests, indent=2) + "\n")

    def _obstacle(self, name: str) -> str:
        """Say why this file cannot be written, or nothing if it can."""
        path = self.out / name
        for folder in Path(name).parents[:-1]:
            if (self.out / folder).is_file():
                return f"{self.out / folder} is a file where a folder must go"
        if name in self.replaceable or not os.path.lexists(path):
            return ""
        if self._is_input(name):
            return f"{path} is an input of this command"
        if name in self.named:
            return f"{path} is named by {self.named[name]}"
        if name in self.digests:
            return f"{path} was changed after thoraxnet wrote it"
        return f"{path} exists, and no earlier run of this command is known to have written it"

    def _is_input(self, name: str) -> bool:
        path = self.out / name
        return path.exists() and any(path.samefile(given) for given in self.inputs)

    def _named_by_kept_tables(self) -> dict[str, str]:
        """Map each written image or mask that must stay to the table that needs it."""
        images = [name for name in self.intact if not name.endswith(DOCUMENTS)]
        if not images:
            return {}
        for name in self.digests.keys() - self.intact:
            if name.endswith(".csv"):  # it may be anywhere by now
                return dict.fromkeys(images, f"the earlier {name}, which was moved or changed")
        folder = self.out.resolve()
        named: dict[str, str] = {}
        superseded = {folder / name for name in self.intact}
        for table in {*folder.glob("*"), *folder.glob("*/*"), *folder.parent.glob("*")}:
            if table.suffix.lower() in TABLES and table not in superseded:
                cells = _file_names_in(table)
                named |= {name: str(table) for name in images if Path(name).name in cells}
        return named


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Make a folder, and take it away again if it stays empty."""
    new = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in new:
                path.rmdir()


def _read_manifest(path: Path) -> dict[str, str]:
    """Read each file's digest. A manifest that is missing or damaged vouches for nothing."""
    try:
        digests = dict(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return {}
    return {
        name: digest
        for name, digest in digests.items()
        if not PureWindowsPath(name).anchor and ".." not in PureWindowsPath(name).parts
    }


def _file_names_in(table: Path) -> set[str]:
    """Return the parts of every path in a table, whatever its columns are called."""
    with suppress(InputError, OSError):
        if table.suffix.lower() in WORKBOOK_SUFFIXES:
            rows = read_table(table, ["image"]).rows.values()
            text = ",".join(cell for row in rows for cell in row.values())
        else:
            text = read_text(table)
        return set(re.split(r'[/\\,;|"\s]', text))
    return set()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _same_content(new: Path, existing: Path) -> bool:
    return existing.is_file() and filecmp.cmp(new, existing, shallow=False)


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None
