"""Train, choose the checkpoint and the threshold on validation, and only then score the test."""

from collections.abc import Mapping
from pathlib import Path

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger

from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.loading.pictures import CohortPictures
from thoraxnet.common.loading.splits import require_both_classes, split_cohort
from thoraxnet.common.runs import folder as folders
from thoraxnet.common.runs.console import figures_line, is_first_process, say, say_gaps
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.results import write_excluded, write_metrics, write_predictions
from thoraxnet.common.runs.stored import paper_name, portable, repeatable
from thoraxnet.common.training.card import Card, record_seen
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card, write_card
from thoraxnet.common.training.classifier import Classifier
from thoraxnet.common.training.curves import TrainingCurves
from thoraxnet.common.training.keeper import BEST, LAST, Keeper
from thoraxnet.common.training.reseeding import Reseeding
from thoraxnet.common.training.scoring import Scores, Scoring
from thoraxnet.data.check import describe
from thoraxnet.data.cohort import SPLITS, unlabelled
from thoraxnet.data.errors import InputError, listing, require, stop_on
from thoraxnet.data.table import write_table


def fit(experiment: Experiment) -> None:
    settings = experiment.settings
    resume, out = settings["ckpt_path"], settings["out"]
    if is_first_process() and not resume:
        folders.require_unused(
            out, f"choose another --out, or resume with --ckpt_path {out}/{LAST}"
        )
    model, data = experiment.build()
    splits = _load_and_split(data, experiment.seed)
    pictures = data.pictures
    cohort = pictures.cohort
    seen = record_seen(pictures, splits)
    model.build(Card(pictures.channels, cohort.classes, portable(settings), cohort.synthetic, seen))
    if settings["trainer"]["max_epochs"] is None:
        settings["trainer"]["max_epochs"] = model.default_epochs()
    epochs = settings["trainer"]["max_epochs"]
    require(epochs > 0 or epochs == -1, "trainer.max_epochs", epochs, "1 or more, or -1")
    if resume:
        _require_resumable(Path(resume), model.card, epochs)

    scoring = Scoring()
    keeper = Keeper(Path(), scoring)
    dry_run = settings["trainer"]["fast_dev_run"]
    callbacks = [Reseeding(experiment.seed), TrainingCurves(), scoring]
    trainer = experiment.new_trainer(
        callbacks if dry_run else [*callbacks, keeper],
        max_epochs=epochs,
        enable_checkpointing=not dry_run,
    )
    if dry_run:
        trainer.fit(model, datamodule=data)
        say("The dry run passed. It writes no run folder.")
        return

    # Nothing is written until the input has passed every check.
    if is_first_process():
        keeper.folder = (
            folders.resumed_folder(Path(resume).parent, out)
            if resume
            else folders.new_folder(out, paper_name(settings))
        )
        _describe_run(keeper.folder, settings, trainer, pictures, splits)
    folder = keeper.folder
    with dashboard(settings, folder, cohort.synthetic) as board:
        log = CSVLogger(folder, "logs", flush_logs_every_n_steps=1)
        trainer.loggers = [log, *board.loggers, *trainer.loggers]
        trainer.fit(model, datamodule=data, ckpt_path=resume)
        validation = _settle_best(trainer, model, data, keeper)
        trainer.test(model, datamodule=data, verbose=False)
        if is_first_process():
            write_predictions(folder / "validation.csv", pictures, validation, model.card)
            write_predictions(folder / folders.PREDICTIONS, pictures, scoring.scores, model.card)
            figures = write_metrics(folder, pictures, scoring.scores, model.card)
            board.show("test", scoring.scores, model.card, figures)
            say(f"Best epoch {keeper.epoch}, threshold {model.card.threshold:.3f}, by validation.")
            say(f"Test{' (synthetic)' if cohort.synthetic else ''}: {figures_line(figures)}")
            say(f"Run folder: {folder}")


def _load_and_split(data: CohortData, seed: int) -> dict[str, str]:
    """The split sees the whole cohort, so it is the same for any choice of modes."""
    cohort = data.read_cohort()
    if data.table and cohort.synthetic:
        say(folders.SYNTHETIC)
    stop_on(unlabelled(cohort.cases), cohort.path)
    split_seed = seed if data.split_seed is None else data.split_seed
    splits = split_cohort(cohort, split_seed, data.val_fraction, data.test_fraction)
    pictures = data.load(cohort)
    pictures.refuse_shared_pictures()
    require_both_classes(cohort, pictures.cases, splits)
    data.assign(splits, seed)
    trained = pictures.index.counts[data.parts["train"]].any(axis=0)
    if unseen := [mode for mode, seen in zip(pictures.frames, trained, strict=True) if not seen]:
        raise InputError(
            f"{cohort.path}: no training case has {listing(unseen)}; choose with --data.modes"
        )
    say(f"Modes: {', '.join(pictures.frames)}")
    for split in SPLITS:
        cases = [pictures.cases[place] for place in data.parts[split]]
        say(f"{split:>5}: {describe(cases, cohort.classes)}")
    say_gaps(pictures)
    return splits


def _require_resumable(path: Path, card: Card, epochs: int) -> None:
    checkpoint = load_checkpoint(path)
    if "optimizer_states" not in checkpoint:
        raise InputError(f"{path} holds only weights; resume from {path.with_name(LAST)}")
    if read_card(checkpoint).seen.signature != card.seen.signature:
        raise InputError(
            f"the cohort's cases, labels or pictures differ from those that {path} was trained "
            "on, so resuming could test on training patients; start a new `fit`"
        )
    done = checkpoint["epoch"] + 1
    require(not 0 < epochs < done, "trainer.max_epochs", epochs, f"at least the {done} done so far")
    if not path.with_name(BEST).is_file():
        raise InputError(f"resuming needs the run's {BEST} beside {path}")


def _describe_run(
    folder: Path,
    settings: dict,
    trainer: Trainer,
    pictures: CohortPictures,
    splits: Mapping[str, str],
) -> None:
    settings["trainer"]["precision"] = trainer.precision
    folders.write_config(folder, repeatable(settings))
    rows = [
        {"case": c.name, "patient": c.patient, "split": splits[c.patient]} for c in pictures.cases
    ]
    write_table(folder / "splits.csv", list(rows[0]), rows)
    write_excluded(folder, pictures)
    if pictures.cohort.synthetic:
        folders.mark_synthetic(folder)
    device = trainer.strategy.root_device.type
    say(
        f"Training for {trainer.max_epochs} epochs on {trainer.world_size} {device} "
        f"({trainer.precision}), into {folder}"
    )


def _settle_best(trainer: Trainer, model: Classifier, data: CohortData, keeper: Keeper) -> Scores:
    """Go back to the best epoch, and set its threshold on scores made as the test's will be."""
    path = keeper.folder / BEST
    best = trainer.strategy.broadcast(load_checkpoint(path) if is_first_process() else {})
    model.load_state_dict(best["state_dict"])
    trainer.limit_val_batches = trainer.limit_test_batches = 1.0
    trainer.validate(model, datamodule=data, verbose=False)
    model.card.threshold = keeper.scoring.scores.best_threshold()
    write_card(best, model.card)
    trainer.strategy.save_checkpoint(best, path)
    return keeper.scoring.scores
