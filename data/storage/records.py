"""A cache of small JSON records, for work that is done file by file."""

import hashlib
import json
import sqlite3
from pathlib import Path
from typing import Any, Self

from thoraxnet.data.errors import InputError

BATCH = 256
"""Records are written this many at a time, so that no process holds the database for long."""
PATIENCE = 120
"""In seconds: how long to wait for another process that is writing."""


def key_of(*parts: object) -> str:
    """Return a key that changes with the `repr` of any part."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


class Records:
    """Records by key, kept in the folder `cache`. With None, none outlasts the `with` block."""

    def __init__(self, cache: Path | None) -> None:
        self._path = cache and cache / "records" / "records.sqlite"
        self._unwritten: list[tuple[str, str]] = []

    def __enter__(self) -> Self:
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._database = sqlite3.connect(self._path or ":memory:", timeout=PATIENCE)
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        self._run("CREATE TABLE IF NOT EXISTS records (key TEXT PRIMARY KEY, record TEXT)")
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._write()
        finally:
            self._database.close()

    def __contains__(self, key: str) -> bool:
        return bool(self._run("SELECT 1 FROM records WHERE key = ?", key))

    def __getitem__(self, key: str) -> Any:
        ((record,),) = self._run("SELECT record FROM records WHERE key = ?", key)
        return json.loads(record)

    def __setitem__(self, key: str, record: Any) -> None:
        self._unwritten.append((key, json.dumps(record)))
        if len(self._unwritten) >= BATCH:
            self._write()

    def _write(self) -> None:
        for key, record in self._unwritten:
            self._run("INSERT OR REPLACE INTO records VALUES (?, ?)", key, record)
        if self._unwritten:
            self._run("COMMIT")
        self._unwritten = []

    def _run(self, statement: str, *values: str) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: sqlite3.Error) -> InputError:
        return InputError(
            f"the cache {self._path} cannot be used: {error}; "
            "delete that file, or give another --data.cache_dir"
        )
