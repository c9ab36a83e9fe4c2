"""One training: fit, choose the checkpoint and threshold on validation, then score the test."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.loggers import CSVLogger

from thoraxnet.common.report.record import IMPORTANCES, PREDICTIONS, SPLITS_TABLE, About
from thoraxnet.common.report.wording import counted
from thoraxnet.common.runs import folder as folders
from thoraxnet.common.runs.console import is_first_process, say
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.prepared import Prepared
from thoraxnet.common.runs.results import (
    part_columns,
    report_on,
    single_draw_auc,
    write_feature_aucs,
)
from thoraxnet.common.runs.stored import paper_name, portable, repeatable
from thoraxnet.common.stats.clinical import encode, stacked
from thoraxnet.common.training.card import Card, record_seen
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card, write_card
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.curves import TrainingCurves
from thoraxnet.common.training.keeper import BEST, LAST, Keeper
from thoraxnet.common.training.reseeding import Reseeding
from thoraxnet.common.training.scoring import Scores, Scoring
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.labels import Classes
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


def train(prepared: Prepared, job: Training) -> tuple[Path, dict[str, Any]]:
    """The run folder and its figures. Other processes than the first, and dry runs, get none."""
    experiment, data, settings = prepared.experiment, prepared.data, prepared.experiment.settings
    cohort = data.inputs.cohort
    data.assign(job.splits, job.seed)
    seed_everything(job.seed, verbose=False)
    model, _ = experiment.build()
    inputs, seen = data.inputs, record_seen(data.inputs, job.splits)
    stored = (cohort.classes, portable(settings), cohort.synthetic, seen)
    model.build(Card(inputs.channels, *stored, inputs=inputs.about))
    options = settings["trainer"]
    epochs = model.default_epochs() if options["max_epochs"] is None else options["max_epochs"]
    require(epochs > 0 or epochs == -1, "trainer.max_epochs", epochs, "1 or more, or -1")
    if job.resume:
        _require_resumable(job.resume, model.card, epochs)
    else:
        model.load_pretrained()

    keeper = Keeper(Scoring(prepared.policy))
    callbacks = [Reseeding(job.seed), TrainingCurves(), keeper.scoring]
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
    say(
        f"Training for {counted(epochs, 'epoch')} on {trainer.world_size} {device} "
        f"({trainer.precision}), into {folder}"
    )

    with dashboard(settings, folder, cohort.synthetic, **job.on_board) as board:
        log = CSVLogger(folder, "logs", flush_logs_every_n_steps=1)
        trainer.loggers = [log, *board.loggers, *trainer.loggers]
        trainer.fit(model, datamodule=data, ckpt_path=job.resume)
        validation = _settle_best(trainer, model, prepared, keeper)
        trainer.test(model, datamodule=data, verbose=False)
        if not is_first_process():
            return folder, {}
        _write_scores(folder, prepared, model, validation, keeper.scoring.scores, job.fold)
        extra = single_draw_auc(keeper.scoring.scores.labels, keeper.scoring.scores.draws)
        extra["best_epoch"] = {"value": keeper.epoch}
        about(model, settings, "fit", cohort.classes, extra).write(folder)
        figures = report_on(folder)
        board.show("test", folder, figures, cohort.classes)
    return folder, figures


def about(
    model: Classifier,
    settings: dict[str, Any],
    kind: str,
    classes: Classes,
    figures: dict[str, Any],
    models: int = 1,
) -> About:
    described = (list(model.card.channels), model.describe(), models, figures, model.parts())
    return About(paper_name(settings), kind, classes, *described, model.card.inputs["kind"])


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


def _settle_best(trainer: Trainer, model: Classifier, prepared: Prepared, keeper: Keeper) -> Scores:
    """Go back to the best epoch, and calibrate it on scores made as the test's will be."""
    path = keeper.folder / BEST
    best = trainer.strategy.broadcast(load_checkpoint(path) if is_first_process() else {})
    model.load_state_dict(best["state_dict"])
    trainer.limit_val_batches = trainer.limit_test_batches = 1.0
    trainer.validate(model, datamodule=prepared.data, verbose=False)
    scores = keeper.scoring.scores
    model.card.point = prepared.policy.choose(scores.labels, scores.logits)
    write_card(best, model.card)
    trainer.strategy.save_checkpoint(best, path)
    return scores


def _write_scores(
    folder: Path,
    prepared: Prepared,
    model: Classifier,
    val: Scores,
    test: Scores,
    fold: Mapping[str, object],
) -> None:
    card, results, targets = model.card, prepared.results, prepared.data.inputs.targets
    image = np.full(len(targets), 0.5)
    for scores in (val, test):
        image[scores.cases] = card.point.probabilities(scores.logits)
    clinical = {}
    if covariates := prepared.options.covariates:
        features = encode(results.columns, covariates)
        both = stacked(features, targets, image, prepared.data.parts["train"], val.cases)
        clinical = {name: values[test.cases] for name, values in both.items()}
    shared = {"threshold": card.point.threshold, **fold}
    results.write(folder / "validation.csv", val.cases, score=image[val.cases], **shared)
    more = clinical | part_columns(model.parts(), card.point.probabilities(test.parts))
    results.write(folder / PREDICTIONS, test.cases, score=image[test.cases], **shared, **more)
    if importances := model.importances():
        write_table(folder / IMPORTANCES, list(importances[0]), importances)
    write_feature_aucs(folder, test.labels, test.features)
