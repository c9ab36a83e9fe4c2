"""`validate`, `test` and `predict`: score a cohort with a checkpoint, or with a folds' ensemble."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from thoraxnet.common.formats import run_folder as folders
from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.report.options import Options
from thoraxnet.common.report.single import KINDS
from thoraxnet.common.runs.about import about
from thoraxnet.common.runs.console import is_first_process, say, say_gaps, say_results, say_scores
from thoraxnet.common.runs.dashboard import dashboard
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.membership import USED, as_trained, earlier_splits, refuse_phantom_model
from thoraxnet.common.runs.prepared import task_of
from thoraxnet.common.runs.reporting import report_on
from thoraxnet.common.runs.stored import LAYOUT, TABLES, paper_name, repeatable
from thoraxnet.common.runs.tasks import Job
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.tasks.tables import Results
from thoraxnet.common.training.checkpoints import load_checkpoint, read_card
from thoraxnet.common.training.model import Model
from thoraxnet.data.check import describe
from thoraxnet.data.cohort import SPLITS
from thoraxnet.data.errors import InputError, counted, require, stop_on
from thoraxnet.data.phantom import SYNTHETIC

ALL_BATCHES: dict[str, Any] = {
    f"limit_{stage}_batches": 1.0 for stage in ("val", "test", "predict")
}
WHY_NOT = {
    "val": "they did not validate the model",
    "test": "the model was trained or chosen on them",
}


@dataclass(frozen=True)
class Selection:
    part: str
    patients: list[str]
    earlier: dict[str, str]
    """For the patients that any of the models has met, the earliest split."""


def score(experiment: Experiment, checkpoints: Sequence[Path], own_cohort: bool) -> None:
    command, settings = experiment.command, experiment.settings
    alone = len(checkpoints) == 1
    require(alone or command != "validate", "ckpt_path", settings["ckpt_path"], "one fold's")
    require(not settings["trainer"]["fast_dev_run"], "trainer.fast_dev_run", True, "left to `fit`")
    if is_first_process():
        folders.require_unused(settings["out"])
    cards = [read_card(load_checkpoint(path)) for path in checkpoints]
    model, data = experiment.build()
    task = task_of(model)
    by_label = settings["data"]["init_args"]["task"] == "label"  # and not in a task's words
    cohort = data.read_cohort(
        None if by_label else cards[0].classes, command == "predict", model.task == "classify"
    )
    refuse_phantom_model(cards[0], cohort, settings["allow_synthetic"])
    cohort = as_trained(cohort, cards[0], model.task, command == "predict")
    inputs = data.load(cohort, cards[0])
    cohort = inputs.cohort
    sizes_in = None if command == "predict" else data.cache
    results = Results(inputs, cards[0].synthetic or cohort.synthetic, sizes_in)
    if results.synthetic:
        say(SYNTHETIC)
    chosen = _select(data, cards, command, own_cohort, settings.get("same_patients", False))
    splits = dict.fromkeys(chosen.patients, chosen.part)
    data.assign(splits)
    cases = [inputs.cases[place] for place in data.parts[chosen.part]]
    if command != "predict":
        stop_on(task.lacking(cases), cohort.path)
        Options.of(settings).check(results.columns)
    say(f"Scoring {describe(cases, cohort.classes)} with {counted(len(cards), 'model')}.")
    say_gaps(inputs)
    if others := len(inputs.cases) - len(cases):
        say(f"Left out: {counted(others, 'case')}, because {WHY_NOT[chosen.part]}.")

    watcher = task.watcher(Policy())
    trainer = experiment.new_trainer([watcher], enable_checkpointing=False, **ALL_BATCHES)
    folder = Path()
    if is_first_process():
        folder = folders.new_folder(settings["out"], f"{paper_name(settings)}-{command}")
    met = {p: split for p, split in chosen.earlier.items() if p in splits and command == "predict"}
    job = Job(data, replace(results, met=met), Options.of(settings), settings["explain"])
    models = (trained_model(experiment, path) for path in checkpoints)
    extra = task.score(job, command, trainer, watcher, models, folder)
    if not is_first_process():
        return

    config = repeatable(settings) | {"ckpt_path": os.path.abspath(settings["ckpt_path"])}
    if own_cohort:  # naming the cohort would make `predict` score all of it
        own = config["data"]["init_args"]
        own |= dict.fromkeys(own.keys() & {*TABLES, *LAYOUT})
    folders.write_config(folder, config, results.synthetic)
    results.write_cases(folder, splits, WHY_NOT[chosen.part])
    if command == "predict":
        say_scores(folder, cards[0].classes)
        return
    kind = command if chosen.earlier else "external"
    model.build(cards[0])
    about(model, settings, kind, cohort.classes, extra, len(cards)).write(folder)
    figures = report_on(folder)
    with dashboard(settings, folder, results.synthetic) as board:
        board.show(chosen.part, folder, figures, cohort.classes)
    say_results(KINDS[kind][0].capitalize(), folder, figures)


def trained_model(experiment: Experiment, path: Path) -> Model:
    checkpoint, (model, _) = load_checkpoint(path), experiment.build()
    model.build(read_card(checkpoint))
    model.load_state_dict(checkpoint["state_dict"])
    return model.eval()


def _select(
    data: CaseData, cards: Sequence[Card], command: str, own_cohort: bool, same: bool | None
) -> Selection:
    inputs, same = data.inputs, True if own_cohort else same
    each = [earlier_splits(inputs, card.seen, same, data.allow_similar) for card in cards]
    earlier = {
        patient: min((splits[patient] for splits in each if patient in splits), key=SPLITS.index)
        for patient in set().union(*each)
    }
    part, patients = "test", list(dict.fromkeys(case.patient for case in inputs.cases))
    if command == "validate":
        part, patients = "val", [name for name in patients if earlier.get(name) == "val"]
    elif command == "test" or own_cohort:
        patients = [name for name in patients if earlier.get(name) not in USED]
    if not patients:
        held = "none of the model's validation" if part == "val" else "only the model's training"
        raise InputError(
            f"{inputs.cohort.path} holds {held} patients, so there is nothing to {command}; "
            "give another --data.cohort"
        )
    return Selection(part, patients, earlier)
