"""What a job tells its user, and what it must leave in the user's process as it was."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning_utilities.core.rank_zero import rank_zero_only
from tqdm import tqdm

RESEARCH = "For research only; not a medical device."

tqdm.set_lock(threading.RLock())  # its own lock spans processes, and starts one to clean it up


def is_first_process() -> bool:
    return getattr(rank_zero_only, "rank", 0) == 0  # Lightning sets it, once it is imported


@contextmanager
def as_process(rank: int) -> Iterator[None]:
    """Take this rank within the block. Left alone, Lightning takes it from SLURM's task number."""
    before = getattr(rank_zero_only, "rank", 0)
    rank_zero_only.rank = rank  # type: ignore[attr-defined]
    try:
        yield
    finally:
        rank_zero_only.rank = before  # type: ignore[attr-defined]


def say(*lines: str) -> None:
    """Print lines. With several processes, only the first speaks."""
    if lines and is_first_process():
        with tqdm.external_write_mode():  # above any progress bar
            print(*lines, sep="\n", flush=True)


@contextmanager
def quiet_loggers(*names: str, level: int = logging.WARNING) -> Iterator[None]:
    """Silence these loggers below a level, within the block."""
    before = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in before:
        logger.setLevel(level)
    try:
        yield
    finally:
        for logger, earlier in before.items():
            logger.setLevel(earlier)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables within the block, and undo every change to them afterwards."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]
        os.environ.update(before)
