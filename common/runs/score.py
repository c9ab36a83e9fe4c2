"""`validate`, `test` and `predict`: score a cohort with a checkpoint, at its stored threshold."""

from thoraxnet.common.runs import folder as folders
from thoraxnet.common.runs.console import figures_line, is_first_process, say, say_gaps
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.membership import USED, earlier_splits
from thoraxnet.common.runs.results import (
    is_synthetic,
    write_excluded,
    write_metrics,
    write_predictions,
)
from thoraxnet.common.runs.stored import paper_name, repeatable
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card
from thoraxnet.common.training.scoring import Scoring
from thoraxnet.data.check import describe
from thoraxnet.data.cohort import unlabelled
from thoraxnet.data.errors import InputError, stop_on


def score(experiment: Experiment, own_cohort: bool) -> None:
    """With the run's `own_cohort`, `predict` keeps to the cases that were held out."""
    command, settings = experiment.command, experiment.settings
    if is_first_process():
        folders.require_unused(settings["out"])
    checkpoint = load_checkpoint(settings["ckpt_path"])
    card = read_card(checkpoint)
    model, data = experiment.build()
    model.build(card)
    model.load_state_dict(checkpoint["state_dict"])

    cohort = data.read_cohort(card.classes)
    pictures = data.load(cohort, card.channels)
    synthetic = is_synthetic(pictures, card)
    if synthetic:
        say(folders.SYNTHETIC)
    if command == "predict" and not own_cohort:
        splits = {case.patient: "test" for case in pictures.cases}
    else:
        same_patients = settings.get("same_patients")
        same_patients = True if own_cohort and same_patients is None else same_patients
        splits = earlier_splits(pictures, card.seen, same_patients)
    data.assign(splits)
    part = "val" if command == "validate" else "test"
    cases = [pictures.cases[place] for place in data.parts[part]]
    if not cases:
        found = "none of the model's validation" if part == "val" else "only the model's training"
        raise InputError(f"{cohort.path} holds {found} patients, so there is nothing to {command}")
    if command != "predict":
        stop_on(unlabelled(cases), cohort.path)
    say(f"Scoring {describe(cases, cohort.classes)}.")
    say_gaps(pictures)
    known = {p: "the model was trained or chosen on it" for p, s in splits.items() if s in USED}
    if part == "val":
        known = {}
    elif known:
        say(f"Left out: {len(known)} patients that the model was trained or chosen on.")

    scoring = Scoring()
    trainer = experiment.new_trainer([scoring], enable_checkpointing=False)
    getattr(trainer, command)(model, datamodule=data)
    if not is_first_process():
        return
    folder = folders.new_folder(settings["out"], f"{paper_name(settings)}-{command}")
    folders.write_config(folder, {**repeatable(settings), "ckpt_path": settings["ckpt_path"]})
    write_excluded(folder, pictures, known)
    write_predictions(folder / folders.PREDICTIONS, pictures, scoring.scores, card)
    if synthetic:
        folders.mark_synthetic(folder)
    if command != "predict":
        figures = write_metrics(folder, pictures, scoring.scores, card)
        with dashboard(settings, folder, synthetic) as board:
            board.show(part, scoring.scores, card, figures)
        say(figures_line(figures))
    say(f"Results: {folder}")
