"""`validate`, `test` and `predict`: score a cohort with a checkpoint, or with a folds' ensemble."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.record import PREDICTIONS, About
from thoraxnet.common.runs import folder as folders
from thoraxnet.common.runs.console import is_first_process, say, say_gaps, say_results
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.membership import earlier_splits
from thoraxnet.common.runs.results import Results, report_on, single_draw_auc, write_feature_aucs
from thoraxnet.common.runs.stored import paper_name, repeatable
from thoraxnet.common.training.card import Card
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card
from thoraxnet.common.training.scoring import Scoring
from thoraxnet.data.check import describe
from thoraxnet.data.cohort import unlabelled
from thoraxnet.data.errors import InputError, require, stop_on
from thoraxnet.data.phantom import SYNTHETIC

ALL_BATCHES: dict[str, Any] = {
    f"limit_{stage}_batches": 1.0 for stage in ("val", "test", "predict")
}
WHY_NOT = {
    "val": "they did not validate the model",
    "test": "the model was trained or chosen on them",
}


def score(experiment: Experiment, checkpoints: Sequence[Path], own_cohort: bool) -> None:
    """An ensemble's score is the mean of its models' probabilities, and so is its threshold."""
    command, settings = experiment.command, experiment.settings
    ensemble = len(checkpoints) > 1
    require(not ensemble or command != "validate", "ckpt_path", settings["ckpt_path"], "one fold's")
    if is_first_process():
        folders.require_unused(settings["out"])
    cards = [read_card(load_checkpoint(path)) for path in checkpoints]
    model, data = experiment.build()
    cohort = data.read_cohort(cards[0].classes)
    pictures = data.load(cohort, cards[0].channels)
    results = Results(pictures, cards[0].synthetic or cohort.synthetic, command != "predict")
    if results.synthetic:
        say(SYNTHETIC)
    part = "val" if command == "validate" else "test"
    chosen, external = _choose(data, cards, command, own_cohort, settings.get("same_patients"))
    data.assign(dict.fromkeys(chosen, part))
    cases = [pictures.cases[place] for place in data.parts[part]]
    if command != "predict":
        stop_on(unlabelled(cases), cohort.path)
        Options.of(settings).check(results.columns)
    say(
        f"Scoring {describe(cases, cohort.classes)}"
        + (f" with {len(cards)} models." if ensemble else ".")
    )
    say_gaps(pictures)
    if others := len(pictures.cases) - len(cases):
        say(f"Left out: {others} cases, because {WHY_NOT[part]}.")

    scoring, probabilities = Scoring(), []
    trainer = experiment.new_trainer([scoring], enable_checkpointing=False, **ALL_BATCHES)
    for path, card in zip(checkpoints, cards, strict=True):
        model.build(card)
        model.load_state_dict(load_checkpoint(path)["state_dict"])
        getattr(trainer, command)(model, datamodule=data)
        probabilities.append(card.point.probabilities(scoring.scores.logits))
    if not is_first_process():
        return

    folder, scores = (
        folders.new_folder(settings["out"], f"{paper_name(settings)}-{command}"),
        scoring.scores,
    )
    folders.write_config(
        folder, repeatable(settings) | {"ckpt_path": settings["ckpt_path"]}, results.synthetic
    )
    results.write_cases(folder, dict.fromkeys(chosen, part), WHY_NOT[part])
    threshold = np.mean([card.point.threshold for card in cards])
    results.write(
        folder / PREDICTIONS,
        scores.cases,
        score=np.mean(probabilities, axis=0),
        threshold=threshold,
    )
    if command == "predict":
        say(f"Predictions: {folder / PREDICTIONS}")
        return
    extra = {}
    if not ensemble:
        extra = single_draw_auc(scores.labels, scores.draws)
        write_feature_aucs(folder, scores.labels, scores.features)
    kind, modes = "external" if external else command, list(cards[0].channels)
    About(
        paper_name(settings), kind, cohort.classes, modes, model.describe(), len(cards), extra
    ).write(folder)
    figures = report_on(folder)
    with dashboard(settings, folder, results.synthetic) as board:
        board.show(part, folder, figures, cohort.classes)
    say_results(
        {"external": "External validation", "validate": "Validation"}.get(kind, "Test"),
        folder,
        figures,
    )


def _choose(
    data: CohortData, cards: Sequence[Card], command: str, own_cohort: bool, same: bool | None
) -> tuple[list[str], bool]:
    """The patients to score, and whether the whole cohort is new to the model."""
    patients = list(dict.fromkeys(case.patient for case in data.pictures.cases))
    if command == "predict" and not own_cohort:
        return patients, False
    same = True if own_cohort and same is None else same
    earlier = [earlier_splits(data.pictures, card.seen, same) for card in cards]
    allowed = ("val",) if command == "validate" else ("test", None)
    chosen = [p for p in patients if all(splits.get(p) in allowed for splits in earlier)]
    if not chosen:
        held = (
            "none of the model's validation"
            if command == "validate"
            else "only the model's training"
        )
        raise InputError(
            f"{data.pictures.cohort.path} holds {held} patients, so there is nothing to "
            f"{command}; give another --data.cohort"
        )
    return chosen, not any(earlier)
