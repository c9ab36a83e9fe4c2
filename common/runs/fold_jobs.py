"""Train folds: one after the other, side by side, or on a cluster. Each way runs `run_fold`."""

import gc
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.loading.datamodule import MOST_WORKERS
from thoraxnet.common.report.record import LAST, METRICS
from thoraxnet.common.report.wording import headline, number
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.failures import explained
from thoraxnet.common.runs.planning import Plan, plan
from thoraxnet.common.runs.scheduling.capacity import gpus_for, plan_workers, threads_here
from thoraxnet.common.runs.scheduling.processes import Worker, WorkerPlan, on_a_worker, side_by_side
from thoraxnet.common.runs.training import Training, train
from thoraxnet.common.training.callbacks.reseeding import derived_seed
from thoraxnet.data.cluster import is_connected, on_cluster
from thoraxnet.data.errors import InputError


@dataclass(frozen=True)
class FoldJob:
    """All that another process needs. It reads the cohort and the pictures itself."""

    settings: dict[str, Any]
    signature: str
    working_folder: Path
    parent: Path
    number: int
    group: str
    variant: str

    @property
    def folder(self) -> Path:
        return self.parent / f"fold-{self.number}"

    def __str__(self) -> str:
        return f"{self.variant}, fold {self.number}" if self.variant else f"Fold {self.number}"


def fold_jobs(planned: Plan, folder: Path, group: str, variant: str) -> list[FoldJob]:
    settings, signature = planned.prepared.experiment.settings, planned.signature
    return [
        FoldJob(settings, signature, Path.cwd(), folder, fold.number, group, variant)
        for fold in planned.folds
        if settings["fold"] in (None, fold.number)
    ]


def run_folds(jobs: Sequence[FoldJob], plans: dict[Path, Plan]) -> None:
    """`plans` has that of each job's `parent`."""
    for job in jobs:
        if (job.folder / METRICS).is_file():
            say(f"{job} is finished already.")
    for job in _finishing(jobs, plans):
        if not (job.folder / METRICS).is_file():
            say(f"{job} is running in another job.")
            continue
        figures = json.loads((job.folder / METRICS).read_bytes())
        name, title = next(iter(headline(figures).items()))
        say(f"{job}: {title} {number(figures[name]['value'])}")


def _finishing(jobs: Sequence[FoldJob], plans: dict[Path, Plan]) -> Iterator[FoldJob]:
    left = [job for job in jobs if not (job.folder / METRICS).is_file()]
    if is_connected():
        yield from (job for job, _ in on_cluster(partial(on_a_worker, _apart), left))
    elif left and (room := _room(jobs, plans)):
        say(f"{len(room.lanes)} folds train at a time. --jobs sets how many.")
        yield from side_by_side(_apart, left, room)
    else:
        for job in left:
            run_fold(plans[job.parent], job)
            gc.collect()  # a trainer and its model refer to each other, and would keep their memory
            yield job


def _room(jobs: Sequence[FoldJob], plans: dict[Path, Plan]) -> WorkerPlan | None:
    """None if they run here, one after the other."""
    asked, trainer = jobs[0].settings["jobs"], jobs[0].settings["trainer"]
    if min(len(jobs), asked or max(threads_here(), len(gpus_for(trainer)))) == 1:
        return None
    needs = max(own.needs for own in plans.values() if own.needs)
    room = plan_workers(needs, len(jobs), asked, trainer)
    return room if len(room.lanes) > 1 else None


def _apart(job: FoldJob, lane: Worker) -> None:
    torch.set_num_threads(lane.threads)
    if not (job.working_folder.is_dir() and (job.working_folder / job.parent).is_dir()):
        raise InputError(
            f"a worker cannot see {job.working_folder / job.parent}; the workers need the cohort, "
            "--out and the working folder under the same paths"
        )
    os.chdir(job.working_folder)
    options = [f"--config={json.dumps(job.settings)}"]
    if lane.gpu is not None and gpus_for(job.settings["trainer"]):
        options.append(f"--trainer.devices=[{lane.gpu}]")
    if job.settings["data"]["init_args"].get("num_workers", 0) is None:
        options.append(f"--data.num_workers={min(lane.threads - 1, MOST_WORKERS)}")
    with explained():
        planned = plan(Experiment("crossval", options), again=True)
        if planned.signature != job.signature:
            raise InputError("the cohort's cases or pictures changed while its folds were training")
        run_fold(planned, job, beside_others=True)


def run_fold(planned: Plan, job: FoldJob, beside_others: bool = False) -> None:
    """Unless it is finished, or another job has it."""
    prepared, fold, folder = planned.prepared, planned.folds[job.number], job.folder
    folder.mkdir(exist_ok=True)
    with ExitStack() as held:
        try:
            # A job that was killed takes a moment to let go. One that an earlier command left on
            # a cluster runs to its end, and has no one to write the results.
            seconds = -1 if job.settings["scheduler"] else 2 * beside_others
            held.callback(folders.hold(folder, seconds=seconds).release)
        except InputError:
            return
        if (folder / METRICS).is_file():
            return
        held.callback(prepared.data.release)
        kind = job.variant or "fold"
        training = Training(
            splits=fold.splits,
            seed=derived_seed(prepared.experiment.seed, fold.number),
            claim_folder=lambda: folder,
            resume=folder / LAST if (folder / LAST).is_file() else None,
            fold={"fold": fold.name, "repeat": fold.repeat},
            on_board={"group": job.group, "job_type": kind, "name": f"{kind}-{fold.number}"},
            progress_as=str(job) * beside_others,
        )
        train(prepared, training)
