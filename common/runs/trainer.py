"""Make a command's Trainer, and the callbacks for the techniques that any network can use."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.plugins import CheckpointIO
from lightning.pytorch.plugins.environments import ClusterEnvironment

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.inference.checkpoint_predictor import model_class
from thoraxnet.common.runs.scheduling.slurm import cluster_environment, devices_asked
from thoraxnet.common.training.callbacks.cosine_schedule import CosineCycles
from thoraxnet.common.training.callbacks.moving_average import MovingAverage
from thoraxnet.common.training.callbacks.progress import Progress, ProgressReports
from thoraxnet.common.training.callbacks.reseeding import Reseeding
from thoraxnet.common.training.checkpoints import SafeCheckpointIO, instantiated
from thoraxnet.common.training.devices import (
    accelerator_for,
    best_precision,
    hide_gpus_that_cannot_start,
)
from thoraxnet.common.training.fast.compiling import Compiling
from thoraxnet.common.training.model import Model
from thoraxnet.data.errors import InputError, require

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")


def new_trainer(
    config: RunConfig,
    callbacks: Sequence[Callback],
    folder: Path,
    *,
    report: Callable[[Progress], None] = lambda _: None,
    shares_terminal: bool = False,
    writer: SafeCheckpointIO | None = None,
    **options: Any,
) -> Trainer:
    """Make a trainer with the user's options, loggers and callbacks, and these callbacks too.

    `report` gets the training's progress, unless the user has a bar of their own. Trainings that
    share the terminal draw no such bar. `writer` saves the checkpoints, unless the user has a
    plugin for that.
    """
    given = instantiated(Trainer, config.trainer)
    overfit = given["overfit_batches"]  # Lightning would replace the samplers, and fail
    require(not overfit, "trainer.overfit_batches", overfit, "0; try --trainer.limit_train_batches")
    users, plugins = _listed(given["callbacks"]), _listed(given["plugins"])
    if shares_terminal:
        users = [callback for callback in users if not isinstance(callback, ProgressBar)]
    callbacks = [*callbacks, *users]
    if given["enable_progress_bar"] is not False and not _has(callbacks, ProgressBar):
        callbacks.append(ProgressReports(report))
    given |= _hardware(config)
    if given["precision"] is None and not plugins:
        options["precision"] = best_precision(given["accelerator"])
    if not _has(plugins, ClusterEnvironment) and isinstance(given["strategy"], str):
        plugins += _listed(cluster_environment(config.trainer))
    if not _has(plugins, CheckpointIO):
        plugins.append(writer or SafeCheckpointIO())
    options |= {
        "callbacks": callbacks,
        "logger": _listed(given["logger"]) or False,
        "plugins": plugins,
        "enable_checkpointing": _has(callbacks, Checkpoint),
        # Under SLURM, Lightning resumes from any hpc_ckpt there, so no other run may share it.
        "default_root_dir": folder,
    }
    try:
        trainer = Trainer(**given | options)
    except ValueError as error:
        raise InputError(f"trainer: {error}") from error
    precision = trainer.precision
    require(precision in PRECISIONS, "trainer.precision", precision, " or ".join(PRECISIONS))
    spawns = getattr(trainer.strategy, "_start_method", "popen") != "popen"
    require(not spawns, "trainer.strategy", given["strategy"], "auto or ddp")
    return trainer


def epochs_of(model: Model, config: RunConfig) -> int:
    asked = config.trainer["max_epochs"]
    epochs = asked if isinstance(asked, int) else model.default_epochs()
    require(epochs > 0 or epochs == -1, "trainer.max_epochs", epochs, "1 or more, or -1")
    return epochs


def techniques(model: Model, config: RunConfig, seed: int) -> list[Callback]:
    """Check `--ema`, `--snapshots`, `--cosine` and `--compile`, and make their callbacks."""
    epochs, cycles = epochs_of(model, config), config.snapshots
    suits = cycles == 1 or (not config.ema and 1 < cycles <= epochs)
    require(suits, "snapshots", cycles, "1, or without --ema up to the number of epochs")
    callbacks: list[Callback] = [Reseeding(seed)]
    if config.ema:
        callbacks.append(MovingAverage(config.ema))
    if config.cosine or cycles > 1:
        require(epochs > 0, "trainer.max_epochs", epochs, "1 or more, with --cosine")
        every = config.trainer["check_val_every_n_epoch"]
        allowed = "a multiple of check_val_every_n_epoch, so that the last epoch is kept"
        require(
            not isinstance(every, int) or epochs % every == 0, "trainer.max_epochs", epochs, allowed
        )
        callbacks.append(CosineCycles(epochs, cycles, warms_up=config.cosine))
    if config.compile:
        callbacks.append(Compiling(config.data.cache / "compiled"))
    return callbacks


def _hardware(config: RunConfig) -> dict[str, Any]:
    """Settle the accelerator. Where a GPU gives way to the CPU, its number has no meaning."""
    wanted = config.trainer["accelerator"]
    if not isinstance(wanted, str):
        return {}
    accelerator = accelerator_for(wanted)
    if accelerator == "mps" and not model_class(config.model.class_path).in_epochs:
        accelerator = "cpu"  # an estimator computes in float64, which Apple's GPU lacks
    if accelerator == "cpu":
        hide_gpus_that_cannot_start()
    if accelerator == "cpu" and wanted != "cpu":
        return {"accelerator": "cpu", "devices": devices_asked(config.trainer)}
    return {"accelerator": accelerator}


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _has(items: Sequence[object], kind: type) -> bool:
    return any(isinstance(item, kind) for item in items)
