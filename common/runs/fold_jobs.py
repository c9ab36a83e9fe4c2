"""Train folds: one after the other, side by side, or on a cluster. Each way runs `run_fold`."""

import gc
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import torch

from thoraxnet.common.formats.config import FoldSettings, RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.run_folder import LAST, RunFolder
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.loading.cases import MOST_WORKERS
from thoraxnet.common.loading.folds import Fold
from thoraxnet.common.report.wording import number
from thoraxnet.common.runs.dashboard import public
from thoraxnet.common.runs.isolation import isolated
from thoraxnet.common.runs.progress import left_in, watching
from thoraxnet.common.runs.scheduling.capacity import gpus_for, needs_of, plan_workers, threads_here
from thoraxnet.common.runs.scheduling.processes import Worker, WorkerPlan, on_a_worker, side_by_side
from thoraxnet.common.runs.trainer import new_trainer
from thoraxnet.common.runs.training import Experiment, Training, train
from thoraxnet.common.tasks import Task
from thoraxnet.common.training.callbacks.reseeding import derived_seed
from thoraxnet.common.training.devices import accelerator_for
from thoraxnet.data.cluster import is_connected, on_cluster
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, counted, require


@dataclass(frozen=True)
class Plan:
    """The folds of a cross-validation."""

    experiment: Experiment
    settings: FoldSettings
    folds: list[Fold]

    @classmethod
    def of(cls, config: RunConfig) -> Self:
        assert config.crossval
        experiment = Experiment.prepare(config)
        folds = experiment.data.checked.folds(config.crossval, config.split_seed)
        return cls(experiment, config.crossval, folds)

    @classmethod
    def checked(cls, config: RunConfig) -> Self:
        """Plan the folds, and refuse now whatever would stop one of them later."""
        trainer, devices = config.trainer, config.trainer["devices"]
        one = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
        alone = one and trainer["num_nodes"] == 1
        require(alone, "trainer.devices", devices, "1: folds are spread over the GPUs anyway")
        require(
            not trainer["fast_dev_run"], "trainer.fast_dev_run", True, "left out: use `fit` for it"
        )
        plan = cls.of(config)
        only, last = plan.settings.fold, len(plan.folds) - 1
        require(
            only is None or bool(config.out),
            "fold",
            only,
            "given with --out, the folder of all folds",
        )
        require(only is None or 0 <= only <= last, "fold", only, f"0 to {last}")
        model = plan.experiment.untrained()
        if plan.experiment.start:
            model.load_weights_of(plan.experiment.start)
        new_trainer(config, [], Path(os.devnull))
        return plan

    @property
    def task(self) -> Task:
        return model_class(self.experiment.config.model.class_path).task

    @cached_property
    def signature(self) -> str:
        """A digest that changes with any case, label, image or fold."""
        digest = hashlib.sha256(repr([sorted(fold.splits.items()) for fold in self.folds]).encode())
        digest.update(self.experiment.data.inputs.signature(self.folds[0].splits).encode())
        return digest.hexdigest()[:32]


@dataclass(frozen=True)
class FoldJob:
    """All that another process needs to train a fold. It reads the cohort itself."""

    config: RunConfig
    signature: str
    working_folder: Path
    parent: RunFolder
    number: int
    group: str
    variant: str

    @property
    def folder(self) -> RunFolder:
        return self.parent.fold(self.number)

    def __str__(self) -> str:
        return f"{self.variant}, fold {self.number}" if self.variant else f"Fold {self.number}"


def fold_jobs(plan: Plan, folder: RunFolder, group: str, variant: str) -> list[FoldJob]:
    config = plan.experiment.config
    return [
        FoldJob(config, plan.signature, Path.cwd(), folder, fold.number, group, variant)
        for fold in plan.folds
        if plan.settings.fold in (None, fold.number)
    ]


def run_folds(jobs: Sequence[FoldJob], plans: Mapping[RunFolder, Plan]) -> None:
    """Train the folds that are not finished. `plans` has that of each job's `parent`."""
    say(*(f"{job} is finished already." for job in jobs if job.folder.is_finished))
    shown = all(job.config.trainer["enable_progress_bar"] is not False for job in jobs)
    with watching([job.folder for job in jobs]) if shown else nullcontext():
        for job in _finishing(jobs, plans):
            if job.folder.is_finished:
                name, title = next(iter(plans[job.parent].task.headline.items()))
                say(f"{job}: {title} {number(job.folder.metrics[name]['value'])}")
            else:
                say(f"{job} is running in another job.")


def run_fold(plan: Plan, job: FoldJob, *, beside_others: bool = False) -> None:
    """Train one fold, unless it is finished or another job has it."""
    experiment, fold, folder = plan.experiment, plan.folds[job.number], job.folder
    folder.path.mkdir(exist_ok=True)
    with ExitStack() as held:
        try:
            # A job that was killed takes a moment to let go. One that an earlier command left on
            # a cluster runs to its end, and has no one to write the results.
            seconds = -1 if plan.settings.scheduler else 2 if beside_others else 0
            held.callback(folder.hold(seconds).release)
        except InputError:
            return
        if folder.is_finished:
            return
        kind = public(job.variant) or "fold"
        training = Training(
            folder=folder,
            resume=folder / LAST if (folder / LAST).is_file() else None,
            show_progress=held.enter_context(left_in(folder)),
            shares_terminal=True,
            frozen_in=job.parent.path,
            fold={"fold": fold.name, "repeat": fold.repeat},
            on_board={"group": job.group, "job_type": kind, "name": f"{kind}-{fold.number}"},
            has_report=plan.settings.holdout,
        )
        seed = derived_seed(experiment.config.seed_everything, fold.number)
        train(experiment, experiment.starting_model(fold.splits, seed, training.resume), training)


def _finishing(jobs: Sequence[FoldJob], plans: Mapping[RunFolder, Plan]) -> Iterator[FoldJob]:
    left = [job for job in jobs if not job.folder.is_finished]
    if left and not is_connected():
        device = accelerator_for(str(left[0].config.trainer["accelerator"]))
        say(f"Training {counted(len(left), 'fold')} on {device}.")
    if is_connected():
        yield from (job for job, _ in on_cluster(partial(on_a_worker, _apart), left))
    elif left and (planned := _workers(len(jobs), [*plans.values()])):
        if (at_once := min(len(planned.workers), len(left))) > 1:
            say(f"{at_once} folds train at a time. --jobs sets how many.")
        yield from side_by_side(_apart, left, planned)
    else:
        for job in left:
            run_fold(plans[job.parent], job)
            gc.collect()  # a trainer and its model refer to each other, and would keep their memory
            yield job


def _workers(jobs: int, plans: Sequence[Plan]) -> WorkerPlan | None:
    """Plan the processes, or give None if the folds run here, one after the other."""
    asked, trainer = plans[0].settings.jobs, plans[0].experiment.config.trainer
    in_notebook = any(p.experiment.config.model.class_path.startswith("__main__.") for p in plans)
    if in_notebook or min(jobs, asked or max(threads_here(), len(gpus_for(trainer)))) == 1:
        return None
    needs = max(needs_of(plan.experiment.untrained(), plan.experiment.data) for plan in plans)
    planned = plan_workers(needs, jobs, asked, trainer)
    return planned if len(planned.workers) > 1 else None


def _apart(job: FoldJob, worker: Worker) -> None:
    """Train a fold in a process of its own."""
    torch.set_num_threads(worker.threads)
    if not (job.working_folder.is_dir() and (job.working_folder / job.parent.path).is_dir()):
        raise InputError(
            f"a worker cannot see {job.working_folder / job.parent.path}; the workers need the "
            "cohort, --out and the working folder under the same paths"
        )
    os.chdir(job.working_folder)
    config = job.config
    if worker.gpu is not None and gpus_for(config.trainer):
        config = replace(config, trainer={**config.trainer, "devices": [worker.gpu]})
    if isinstance(config.data, ImageSettings) and config.data.num_workers is None:
        config = config.with_data(num_workers=min(worker.threads - 1, MOST_WORKERS))
    with isolated():
        plan = Plan.of(config)
        if plan.signature != job.signature:
            raise InputError("the cohort's cases or images changed while its folds were training")
        run_fold(plan, job, beside_others=True)
