"""Run each job in a process of its own, so that one that dies can be tried again."""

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
from types import ModuleType
from typing import Any

from thoraxnet.data.console import environment, say
from thoraxnet.data.errors import RESUME, InputError, OutOfMemory
from thoraxnet.data.parallel import TRIES

FORKS = sys.platform == "linux"
"""A process is then a copy of one that has imported torch already. Elsewhere that is unsafe."""

ENVIRONMENT = threading.Lock()
"""A Dask worker's threads start jobs side by side."""

SECONDS_TO_END = 60


@dataclass(frozen=True)
class Worker:
    """What one job at a time may use."""

    threads: int
    gpu: int | None = None


@dataclass(frozen=True)
class WorkerPlan:
    workers: list[Worker]
    spare: int = 0
    """How many more fit in memory. The last jobs then start early, and leave no core idle."""


def start_importing() -> None:
    """Start the process that jobs are copies of. Called early, its imports overlap the caller's."""
    if FORKS:
        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        # Left alone, it would look in the working folder, and not where this process does.
        path = os.pathsep.join(sys.path)
        with ENVIRONMENT, environment(PYTHONPATH=path, PYTHONSAFEPATH="1"):
            forkserver.ensure_running()


def side_by_side[Job](
    work: Callable[[Job, Worker], object], jobs: Sequence[Job], plan: WorkerPlan
) -> Iterator[Job]:
    """Yield each job when it is done. The first error stops them all."""
    start_importing()
    waiting, workers, spare = deque(range(len(jobs))), list(plan.workers), plan.spare
    running: dict[Any, tuple[Any, int, Worker]] = {}
    tries: Counter[int] = Counter()
    done: list[Job] = []
    in_company: set[Any] = set()
    try:
        while waiting or running:
            left = len(waiting) + len(running)
            at_once = left if left <= len(workers) + min(spare, len(workers) - 1) else len(workers)
            while waiting and len(running) < at_once:
                free = Counter(workers)
                free.subtract(worker for *_, worker in running.values())
                place, worker = waiting.popleft(), max(free, key=free.__getitem__)
                pipe, process = _start(work, jobs[place], worker)
                running[pipe] = (process, place, worker)
            in_company.update(running if len(running) > 1 else ())
            yield from done
            done = []
            for pipe in wait(running):
                process, place, worker = running.pop(pipe)
                error = _outcome(pipe, process)
                if worker.gpu is not None:  # a GPU in exclusive mode is taken until it has ended
                    process.join(SECONDS_TO_END)
                if error is None:
                    done.append(jobs[place])
                    continue
                tries[place] += 1
                crowded = isinstance(error, OutOfMemory) and pipe in in_company
                if not (crowded or (isinstance(error, _Died) and tries[place] < TRIES)):
                    raise error
                if crowded or tries[place] > 1:  # the system kills for lack of memory
                    workers, spare = workers[: max(1, len(workers) // 2)], 0
                fate = "ran out of memory" if crowded else "died"
                say(f"{jobs[place]} {fate}. It goes on from its last epoch.")
                waiting.appendleft(place)
        yield from done
    finally:
        for process, *_ in running.values():
            process.kill()
            process.join()


def on_a_worker[Job](work: Callable[[Job, Worker], object], job: Job) -> None:
    """Run a job from a thread of a Dask worker, with that thread's share of the cores."""
    import torch
    from distributed import get_worker

    multiprocessing.current_process().daemon = False  # as Dask starts it, it may have no children
    worker = Worker(max(1, torch.get_num_threads() // get_worker().state.nthreads))
    deque(side_by_side(work, [job], WorkerPlan([worker])))


class _Died(InputError):
    pass


def _start[Job](work: Callable[[Job, Worker], object], job: Job, worker: Worker) -> tuple[Any, Any]:
    context: Any = multiprocessing.get_context("forkserver" if FORKS else "spawn")
    ours, theirs = context.Pipe(duplex=False)
    with ENVIRONMENT:
        arguments = (work, job, worker, dict(os.environ), theirs)
    process = context.Process(target=_work, args=arguments, name=str(job))
    with theirs, ENVIRONMENT:
        # The process would import the caller's script, and so run it again. It needs none of it.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = script
    return ours, process


def _outcome(pipe: Any, process: Any) -> BaseException | None:
    """Receive a job's error, if any, without waiting for its process to end."""
    with pipe:
        try:
            return pipe.recv()
        except EOFError:
            process.join()
            return _Died(
                f"{process.name} died {TRIES} times (exit code {process.exitcode}), perhaps for "
                f"lack of memory; {RESUME}"
            )


def _work[Job](
    work: Callable[[Job, Worker], object],
    job: Job,
    worker: Worker,
    variables: dict[str, str],
    pipe: Any,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and stops this one
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.update(variables)
    try:
        work(job, worker)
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
