"""Work on many files at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

MOST_WORKERS = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterator[Result]:
    """Map in order, holding few results at a time. Decoders and OpenCV release the GIL."""
    threads = min(usable_cores(), MOST_WORKERS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in _progress(items, title, len(items)):
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def in_processes(
    work: Callable[[Item], Result], items: Sequence[Item], title: str, worth_it: int
) -> Iterator[Result]:
    """For work that holds the GIL. Fewer than `worth_it` items would not repay the start."""
    if len(items) < worth_it or usable_cores() == 1:
        return in_parallel(work, items, title)
    from joblib import Parallel, delayed

    pool = Parallel(min(usable_cores(), MOST_WORKERS), return_as="generator")
    return iter(_progress(pool(map(delayed(work), items)), title, len(items)))


def _progress(items: Iterable[Item], title: str, total: int) -> Iterable[Item]:
    return tqdm(items, desc=title, total=total, leave=False, disable=None, delay=1)
