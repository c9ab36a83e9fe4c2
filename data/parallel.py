"""Work on many files at once."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from thoraxnet.data.cluster import is_connected, on_cluster
from thoraxnet.data.errors import RESUME, InputError

MOST_WORKERS, SCANS_AT_ONCE, TRIES = 16, 4, 3
TRIAL, WORTH_IT = 0.2, 4.0
"""In seconds: how long to measure the work, and how much of it must be left."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads() -> int:
    """Count the threads for this process. joblib gives each worker its share as OpenMP's."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if share.isdigit() else min(usable_cores(), MOST_WORKERS)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterator[Result]:
    """Map in order, holding few results at a time. Decoders and OpenCV release the GIL."""
    threads = min(usable_cores(), MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in with_progress(items, title):
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def in_processes[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str, most: int = MOST_WORKERS
) -> Iterator[Result]:
    """Map in order, for work that holds the GIL, or uses ITK, whose readers can crash in threads.

    It starts in this process, and calls in others once the rest would repay their start.
    """
    return iter(
        with_progress(_here_or_there(work, items, min(usable_cores(), most)), title, len(items))
    )


def in_processes_at_once[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str, most: int
) -> Iterable[Result]:
    """Map in order, for items that take seconds each: a few already repay starting processes."""
    workers = min(usable_cores(), most, len(items))
    results = _there(work, items, workers) if workers > 1 and len(items) > 2 else map(work, items)
    return with_progress(results, title, len(items))


def in_jobs[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterable[Result]:
    """Map in any order: on the cluster that the user named, or else in processes here."""
    if not is_connected():
        return in_processes(work, items, title)
    return with_progress((result for _, result in on_cluster(work, items)), title, len(items))


def over_files(volumes: bool) -> Callable[..., Iterator[Any]]:
    """Choose how to map over files. Whole scans are large, so few are in memory at once."""
    return partial(in_processes, most=SCANS_AT_ONCE) if volumes else in_parallel


def _here_or_there[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    spent = 0.0
    for done, item in enumerate(items):
        if workers > 1 and spent > TRIAL and spent / (done - 1) * (len(items) - done) > WORTH_IT:
            yield from _there(work, items[done:], workers)
            return
        start = time.perf_counter()
        result = work(item)
        spent += (time.perf_counter() - start) * (done > 0)  # the first also imports and compiles
        yield result


def _there[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """Map in other processes. If one dies, fewer go on, since memory is the usual cause."""
    from joblib import Parallel, delayed

    done = 0
    for attempt in range(TRIES):
        pool = Parallel(max(2, workers >> attempt), return_as="generator")
        with suppress(BrokenExecutor):
            for result in pool(map(delayed(work), items[done:])):
                done += 1
                yield result
            return
    raise InputError(f"a process died {TRIES} times, perhaps for lack of memory; {RESUME}")


def with_progress[Item](
    items: Iterable[Item], title: str, total: int | None = None
) -> Iterable[Item]:
    """Show a progress bar on a terminal, once the work has taken a second."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, desc=title, total=total, leave=False, delay=1)
