"""One training: fit, choose the checkpoint and threshold on validation, then score the test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lightning.pytorch import seed_everything
from lightning.pytorch.loggers import CSVLogger

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.formats.model_info import Card, record_seen
from thoraxnet.common.report.record import BEST, LAST, SPLITS_TABLE
from thoraxnet.common.runs.about import about
from thoraxnet.common.runs.console import is_first_process, say
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.prepared import Prepared
from thoraxnet.common.runs.reporting import report_on
from thoraxnet.common.runs.stored import portable, repeatable
from thoraxnet.common.runs.tasks import Job
from thoraxnet.common.runs.techniques import epochs_of, techniques
from thoraxnet.common.training.callbacks.best_checkpoint import BestCheckpoint
from thoraxnet.common.training.callbacks.progress import ProgressLines
from thoraxnet.common.training.callbacks.reseeding import Reseeding
from thoraxnet.common.training.callbacks.training_curves import TrainingCurves
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card, write_card
from thoraxnet.data.errors import InputError, counted, require
from thoraxnet.data.table import write_table


@dataclass(frozen=True)
class Training:
    splits: Mapping[str, str]
    seed: int
    claim_folder: Callable[[], Path]
    """Called only when the input has passed every check, and only in the first process."""
    resume: Path | None = None
    fold: Mapping[str, object] = field(default_factory=dict)
    """In a cross-validation, the `fold` and `repeat` for the prediction table."""
    on_board: Mapping[str, str] = field(default_factory=dict)
    """The run's `group`, `job_type` and `name` in W&B."""
    progress_as: str = ""
    """Its name, if it shares the terminal with other trainings."""


def train(prepared: Prepared, job: Training) -> tuple[Path, dict[str, Any]]:
    """The run folder and its figures. Other processes than the first, and dry runs, get none."""
    experiment, data, settings = prepared.experiment, prepared.data, prepared.experiment.settings
    inputs, cohort = data.inputs, data.inputs.cohort
    data.assign(job.splits, job.seed)
    seed_everything(job.seed, verbose=False)
    model, _ = experiment.build()
    stored = (cohort.classes, portable(settings), cohort.synthetic, record_seen(inputs, job.splits))
    model.build(Card(inputs.channels, *stored, inputs=inputs.about))
    options, epochs = settings["trainer"], epochs_of(model, settings)
    if job.resume:
        _require_resumable(job.resume, model.card, epochs)
    else:
        model.load_pretrained()

    keeps_last = settings["cosine"] or settings["snapshots"] > 1
    keeper = BestCheckpoint(prepared.task.watcher(prepared.policy), keeps_last)
    callbacks = [
        Reseeding(job.seed),
        *techniques(model, data, settings),
        TrainingCurves(),
        keeper.watcher,
    ]
    if job.progress_as and options["enable_progress_bar"] is not False:
        callbacks.append(ProgressLines(job.progress_as))
    if options["fast_dev_run"]:
        experiment.new_trainer(callbacks, enable_checkpointing=False).fit(model, datamodule=data)
        say("The dry run passed. It writes no run folder.")
        return Path(), {}
    trainer = experiment.new_trainer(
        [*callbacks, keeper], max_epochs=epochs, enable_checkpointing=True
    )
    options |= {"max_epochs": epochs, "precision": trainer.precision}
    if is_first_process():
        keeper.folder = job.claim_folder()
        _describe_run(keeper.folder, settings, prepared, job.splits)
    folder, device = keeper.folder, trainer.strategy.root_device.type
    how = f"for {counted(epochs, 'epoch')} on {trainer.world_size} {device} ({trainer.precision}), "
    say(f"Training {how * model.in_epochs}into {folder}{f', from {LAST}' * bool(job.resume)}")

    with dashboard(settings, folder, cohort.synthetic, **job.on_board) as board:
        log = CSVLogger(folder, "logs", flush_logs_every_n_steps=1)
        trainer.loggers = [log, *board.loggers, *trainer.loggers]
        trainer.fit(model, datamodule=data, ckpt_path=job.resume)
        best = trainer.strategy.broadcast(
            load_checkpoint(folder / BEST) if is_first_process() else {}
        )
        model.load_state_dict(best["state_dict"])
        trainer.limit_val_batches = trainer.limit_test_batches = 1.0
        scored = Job(data, prepared.results, prepared.options, settings["explain"])
        extra = prepared.task.finish(scored, trainer, model, keeper.watcher, folder, job.fold)
        if not is_first_process():
            return folder, {}
        write_card(best, model.card)
        trainer.strategy.save_checkpoint(best, folder / BEST)
        extra["best_epoch"] = {"value": keeper.epoch}
        described = about(model, settings, "fit", cohort.classes, extra)
        soft, learned = data.soft is not None, data.extra_found()
        replace(described, soft_labels=soft, extra_targets=learned).write(folder)
        figures = report_on(folder)
        board.show("test", folder, figures, cohort.classes)
    return folder, figures


def _require_resumable(path: Path, card: Card, epochs: int) -> None:
    checkpoint = load_checkpoint(path)
    if "optimizer_states" not in checkpoint:
        raise InputError(f"{path} holds only weights; resume from {path.with_name(LAST)}")
    if read_card(checkpoint).seen.signature != card.seen.signature:
        raise InputError(
            f"the cohort's cases, labels or pictures differ from those that {path} was trained "
            "on, so resuming could test on training patients; start a new run"
        )
    done = checkpoint["epoch"] + 1
    require(not 0 < epochs < done, "trainer.max_epochs", epochs, f"at least the {done} done so far")
    if not all(path.with_name(name).is_file() for name in (BEST, SPLITS_TABLE)):
        raise InputError(f"resuming needs the whole run folder around {path}")


def _describe_run(
    folder: Path, settings: dict[str, Any], prepared: Prepared, splits: Mapping[str, str]
) -> None:
    folders.write_config(folder, repeatable(settings), prepared.results.synthetic)
    cases = prepared.data.inputs.cases
    rows = [{"case": c.name, "patient": c.patient, "split": splits[c.patient]} for c in cases]
    write_table(folder / SPLITS_TABLE, list(rows[0]), rows)
    prepared.results.write_cases(folder, splits)
