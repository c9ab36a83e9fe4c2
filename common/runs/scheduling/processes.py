"""Each job in a process of its own, so that one that dies can be tried again. No torch."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing import forkserver
from multiprocessing.connection import wait
from typing import Any, TypeVar
from unittest.mock import patch

from thoraxnet.data.errors import RESUME, InputError, OutOfMemory
from thoraxnet.data.parallel import TRIES

FORKS = sys.platform == "linux"
"""A process is then a copy of one that has imported torch already. Elsewhere that is unsafe."""

ENVIRONMENT = threading.Lock()
"""A Dask worker's threads start jobs side by side."""

Job = TypeVar("Job")


@dataclass(frozen=True)
class Worker:
    """What one job at a time may use."""

    threads: int
    gpu: int | None = None


@dataclass(frozen=True)
class WorkerPlan:
    lanes: list[Worker]
    spare: int = 0
    """How many more fit in memory. The last jobs then start early, and leave no core idle."""


def start_importing() -> None:
    """Called before the command's own imports, so that the two go side by side."""
    if FORKS:
        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        # Left alone, it would look in the working folder, and not where this process does.
        path = os.pathsep.join(sys.path)
        with ENVIRONMENT, patch.dict(os.environ, PYTHONPATH=path, PYTHONSAFEPATH="1"):
            forkserver.ensure_running()


def side_by_side(
    work: Callable[[Job, Worker], object], jobs: Sequence[Job], room: WorkerPlan
) -> Iterator[Job]:
    """Yield each job when it is done. The first error stops them all."""
    start_importing()
    waiting, lanes, spare = deque(range(len(jobs))), list(room.lanes), room.spare
    running: dict[Any, tuple[Any, int, Worker]] = {}
    tries: Counter[int] = Counter()
    done: list[Job] = []
    in_company: set[Any] = set()
    try:
        while waiting or running:
            left = len(waiting) + len(running)
            at_once = left if left <= len(lanes) + min(spare, len(lanes) - 1) else len(lanes)
            while waiting and len(running) < at_once:
                free = Counter(lanes)
                free.subtract(lane for *_, lane in running.values())
                place, lane = waiting.popleft(), max(free, key=free.__getitem__)
                pipe, process = _start(work, jobs[place], lane)
                running[pipe] = (process, place, lane)
            in_company.update(running if len(running) > 1 else ())
            yield from done
            done = []
            for pipe in wait(running):
                process, place, lane = running.pop(pipe)
                error = _outcome(pipe, process)
                if error is None:
                    done.append(jobs[place])
                    continue
                tries[place] += 1
                crowded = isinstance(error, OutOfMemory) and pipe in in_company
                if not (crowded or (isinstance(error, _Died) and tries[place] < TRIES)):
                    raise error
                if crowded or tries[place] > 1:  # the system kills for lack of memory
                    lanes, spare = lanes[: max(1, len(lanes) // 2)], 0
                print(f"{jobs[place]} {'ran out of memory' if crowded else 'died'}.", end=" ")
                print("It goes on from its last epoch.", flush=True)
                waiting.appendleft(place)
        yield from done
    finally:
        for process, *_ in running.values():
            process.kill()
            process.join()


def on_a_worker(work: Callable[[Job, Worker], object], job: Job) -> None:
    """In a thread of a Dask worker, which shares the worker's cores equally with the others."""
    import torch
    from distributed import get_worker

    multiprocessing.current_process().daemon = False  # as Dask starts it, it may have no children
    lane = Worker(max(1, torch.get_num_threads() // get_worker().state.nthreads))
    deque(side_by_side(work, [job], WorkerPlan([lane])))


class _Died(InputError):
    pass


def _start(work: Callable[[Job, Worker], object], job: Job, lane: Worker) -> tuple[Any, Any]:
    context: Any = multiprocessing.get_context("forkserver" if FORKS else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    with ENVIRONMENT:
        arguments = (work, job, lane, dict(os.environ), theirs)
    process = context.Process(target=_work, args=arguments, name=str(job))
    with theirs:
        process.start()
    return ours, process


def _outcome(pipe: Any, process: Any) -> BaseException | None:
    """The process may outlive its answer, but holds nothing that another needs."""
    with pipe:
        try:
            return pipe.recv()
        except EOFError:
            process.join()
            return _Died(
                f"{process.name} died {TRIES} times (exit code {process.exitcode}), perhaps for "
                f"lack of memory; {RESUME}"
            )


def _work(
    work: Callable[[Job, Worker], object],
    job: Job,
    lane: Worker,
    environment: dict[str, str],
    pipe: Any,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and stops this one
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(environment)
    try:
        work(job, lane)
    except (InputError, OSError) as error:
        pipe.send(error)
    except Exception:
        pipe.send(RuntimeError(f"{job} failed:\n{traceback.format_exc()}"))
    else:
        pipe.send(None)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
