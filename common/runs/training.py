"""One training: fit, choose the checkpoint and threshold on validation, then score the test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from lightning.pytorch import Callback, seed_everything
from lightning.pytorch.loggers import CSVLogger

from thoraxnet.common.formats.config import RunConfig
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.formats.run_folder import (
    BEST,
    ICC,
    IMPORTANCES,
    LAST,
    SPLITS_TABLE,
    Metrics,
    RunFolder,
)
from thoraxnet.common.inference.checkpoint_predictor import (
    CheckpointPredictor,
    load_module,
    model_class,
)
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.loading.features import FeatureData
from thoraxnet.common.report.options import Options
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.trainer import epochs_of, new_trainer, techniques
from thoraxnet.common.runs.training_settings import starting_checkpoint
from thoraxnet.common.stats.icc import icc_rows
from thoraxnet.common.tasks import CaseTables
from thoraxnet.common.training.callbacks.best_checkpoint import BestCheckpoint
from thoraxnet.common.training.callbacks.progress import Progress
from thoraxnet.common.training.checkpoints import (
    SafeCheckpointIO,
    construct,
    load_checkpoint,
    read_info,
    save_checkpoint,
    write_info,
)
from thoraxnet.common.training.frozen_weights import FrozenFiles
from thoraxnet.common.training.model import Model, another_cohort, info_for
from thoraxnet.data.console import is_first_process, say
from thoraxnet.data.errors import InputError, counted, require
from thoraxnet.data.phantoms.lesions import SYNTHETIC
from thoraxnet.data.tables.table import write_table


@dataclass(frozen=True)
class Experiment:
    """A config whose cohort has been read and checked. All of a job's trainings share it."""

    config: RunConfig
    data: CaseData
    start: Model | None
    """The model that `--init_from` names."""

    @classmethod
    def prepare(cls, config: RunConfig) -> Self:
        kind = CohortData if isinstance(config.data, ImageSettings) else FeatureData
        data = kind(**vars(config.data), same_patients=config.same_patients)
        module = model_class(config.model.class_path)
        construct(module, config.model.arguments)  # it checks its arguments
        start, origin = None, None
        if config.ckpt_path:  # it has the weights and the earlier model's patients itself
            origin = read_info(load_checkpoint(Path(config.ckpt_path))).before_tuning()
        elif config.init_from:
            path, withheld = starting_checkpoint(Path(config.init_from)), config.model.withheld
            arguments = {name: config.model.arguments[name] for name in withheld}
            start = load_module(path, arguments, {config.model.class_path})
            origin = start.info
        checked = data.read(module.task.truth, origin)
        Options.of(config).check(checked.columns)
        return cls(replace(config, data=data.settings), data, start)

    def notices(self) -> list[str]:
        drawn = [] if self.config.data.table else [f"No cohort was given. {SYNTHETIC}"]
        return drawn + self.data.checked.notices()

    def tables(self, folder: RunFolder) -> CaseTables:
        return CaseTables(folder, self.config, self.data.inputs, self.data.checked.columns)

    def untrained(self, info: ModelInfo | None = None) -> Model:
        """Make the model with random weights, and check that the settings suit it."""
        config = self.config
        model = construct(model_class(config.model.class_path), config.model.arguments)
        model.build(info or ModelInfo(self.data.inputs.spec, config))
        techniques(model, config, seed=0)
        return model

    def starting_model(self, splits: Mapping[str, str], seed: int, resume: Path | None) -> Model:
        """Split the data, and make the model that a training on that split begins with."""
        self.data.assign(splits, seed)
        seed_everything(seed, verbose=False)
        model = self.untrained(
            info_for(self.data, self.config, self.start.info if self.start else None)
        )
        model.training_cases = len(self.data.parts["train"])
        if resume:
            _require_resumable(resume, self.data.signature, epochs_of(model, self.config))
        elif self.start:
            model.load_weights_of(self.start)
        else:
            model.load_pretrained()
        return model


@dataclass(frozen=True)
class Training:
    """What differs between the trainings of one experiment."""

    folder: RunFolder
    resume: Path | None
    show_progress: Callable[[Progress], None]
    shares_terminal: bool = False
    """True for a fold, whose cross-validation shows one display for all of them."""
    frozen_in: Path | None = None
    """The folder in which folds share their frozen backbones. With none, checkpoints hold them."""
    fold: Mapping[str, object] = field(default_factory=dict)
    """In a cross-validation, the `fold` and `repeat` for the prediction table."""
    on_board: Mapping[str, str] = field(default_factory=dict)
    """The run's `group`, `job_type` and `name` in W&B."""
    has_report: bool = True
    """False for a fold, whose cross-validation writes one report at the end."""


def train(experiment: Experiment, model: Model, job: Training) -> Metrics:
    """Train into the job's folder. Under DDP, the first process alone scores the model."""
    config, data, folder = experiment.config, experiment.data, job.folder
    epochs = epochs_of(model, config)
    best = BestCheckpoint(folder.path, keeps_last=config.cosine or config.snapshots > 1)
    callbacks: list[Callback] = [*techniques(model, config, data.seed), *model.callbacks(), best]
    frozen = FrozenFiles(model, job.frozen_in)
    trainer = new_trainer(
        config,
        callbacks,
        folder.path,
        report=job.show_progress,
        shares_terminal=job.shares_terminal,
        writer=SafeCheckpointIO({folder / BEST: frozen, folder / LAST: frozen}),
        max_epochs=epochs,
    )
    decided = {"max_epochs": epochs, "precision": trainer.precision}
    config = replace(config, trainer={**config.trainer, **decided})
    tables = replace(experiment.tables(folder), fold=job.fold)
    if is_first_process():
        _describe_run(tables, config, data.splits)
    device = trainer.strategy.root_device
    where = f"{trainer.world_size} {device.type} ({trainer.precision})"
    how = f"for {counted(epochs, 'epoch')} on {where}, "
    resumed = f", from {LAST}" if job.resume else ""
    if not job.shares_terminal:
        say(f"Training {how if model.in_epochs else ''}into {folder}{resumed}")

    with dashboard(config, folder, synthetic=tables.synthetic, **job.on_board) as board:
        log = CSVLogger(folder.path, "logs", flush_logs_every_n_steps=1)
        trainer.loggers = [log, *board.loggers(), *trainer.loggers]
        trainer.fit(model, datamodule=data, ckpt_path=job.resume)
        if not is_first_process():
            return {}
        checkpoint = load_checkpoint(folder / BEST)
        model.load_state_dict(checkpoint["state_dict"])
        predictor = CheckpointPredictor([model], device, config.data.cache)
        task, parts = model.task, data.parts
        model.info = task.calibrated(predictor, tables, parts["train"], parts["val"])
        if task.truth.labelled:
            tables = replace(
                tables, shortcut_scores=data.checked.shortcuts.baseline(parts["train"])
            )
        extra = task.write_predictions(predictor, tables, parts["test"], measured=True)
        if importances := model.importances():
            write_table(folder / IMPORTANCES, list(importances[0]), importances)
        if (repeats := data.inputs.repeats_of(parts["train"])) is not None:
            iccs = icc_rows(data.inputs.spec.names, repeats)
            write_table(folder / ICC, list(iccs[0]), iccs)
        write_info(checkpoint, model.stored_info())
        save_checkpoint(frozen.left_out_of(checkpoint), folder / BEST)
        about = model.run_info("fit", extra | {"best_epoch": {"value": best.epoch}})
        soft, learned = data.checked.soft_labels is not None, data.checked.learned_targets()
        about = replace(about, soft_labels=soft, extra_targets=learned, cohort=tables.facts)
        folder.write_about(about)
        if job.has_report:
            metrics = task.report(folder, Options.of(config), folder.path)
        else:
            metrics = task.write_metrics(folder)
        board.show("test", task, folder)
    return metrics


def _require_resumable(path: Path, signature: str, epochs: int) -> None:
    checkpoint = load_checkpoint(path)
    if "optimizer_states" not in checkpoint:
        raise InputError(f"{path} holds only weights; resume from {path.with_name(LAST)}")
    if read_info(checkpoint).seen.signature != signature:
        raise another_cohort(path)
    done = checkpoint["epoch"] + 1
    require(not 0 < epochs < done, "trainer.max_epochs", epochs, f"at least the {done} done so far")
    if not all(path.with_name(name).is_file() for name in (BEST, SPLITS_TABLE)):
        raise InputError(f"resuming needs the whole run folder around {path}")


def _describe_run(tables: CaseTables, config: RunConfig, splits: Mapping[str, str]) -> None:
    tables.folder.write_config(config, synthetic=tables.synthetic)
    cases = tables.inputs.cases
    rows = [{"case": c.name, "patient": c.patient, "split": splits[c.patient]} for c in cases]
    write_table(tables.folder / SPLITS_TABLE, list(rows[0]), rows)
    tables.write_cases(splits)
