"""A cohort that has been read, cached and checked, once for all of a job's trainings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.extra_targets import read_targets
from thoraxnet.common.loading.kinds import CT
from thoraxnet.common.report.options import Options
from thoraxnet.common.runs.classifying import Classifying
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.segmenting import Segmenting
from thoraxnet.common.runs.tasks import Task
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.tasks.tables import Results
from thoraxnet.common.training.model import Model
from thoraxnet.data.errors import InputError, counted, listing, stop_on
from thoraxnet.data.fingerprints import shared_pictures
from thoraxnet.data.phantom import SYNTHETIC


@dataclass(frozen=True)
class Prepared:
    experiment: Experiment
    data: CaseData
    results: Results
    policy: Policy
    options: Options
    task: Task

    @property
    def split_seed(self) -> int:
        return self.experiment.seed if self.data.split_seed is None else self.data.split_seed

    def untrained(self) -> Model:
        (model, _), inputs = self.experiment.build(), self.data.inputs
        settings = {"data": self.experiment.settings["data"]}
        model.build(Card(inputs.channels, settings=settings, inputs=inputs.about))
        return model

    def require_trainable(self, splits: Mapping[str, str], fold: str = "") -> None:
        inputs = self.data.inputs
        self.task.require_trainable(inputs, splits, fold)
        training = [splits[case.patient] == "train" for case in inputs.cases]
        present = zip(inputs.frames, inputs.index.counts[training].sum(axis=0), strict=True)
        if unseen := [mode for mode, seen in present if not seen]:
            raise InputError(
                f"{inputs.cohort.path}: no training case has {listing(unseen)}; "
                "choose other modes with --data.modes"
            )


def roi_is_auto(settings: dict[str, Any]) -> bool:
    return bool(settings["data"]["init_args"].get("roi") == "auto")


def task_of(model: Model) -> Task:
    return Segmenting() if model.task == "segment" else Classifying()


def prepare(experiment: Experiment, again: bool = False) -> Prepared:
    """`again` is for a fold's job, whose command has checked the same pictures and said its say."""
    settings = experiment.settings
    policy, options = Policy(settings["threshold"], settings["calibrate"]), Options.of(settings)
    model, data = experiment.build()
    task, cohort = task_of(model), data.read_cohort(labelled=model.task == "classify")
    if data.table and cohort.synthetic and not again:
        say(SYNTHETIC)
    stop_on(task.lacking(cohort.cases), cohort.path)
    inputs = data.load(cohort)
    if roi_is_auto(settings) and not (inputs.about["roi"] or inputs.about["kind"] == CT or again):
        bare = [row for frames in inputs.frames.values() for row in frames.rows if not row.mask]
        say(
            f"With no mask for {counted(len(bare), 'picture')} (first in row {bare[0].number}), "
            "none is cropped to its lesion. Whole scans may need a larger --data.image_size."
        )
    if data.soft_labels and data.soft is None and not again:
        say("The labels do not come from `malignancy` ratings, so training uses the labels.")
    if not again:
        stop_on(shared_pictures(*inputs.all_prints(), data.allow_similar), cohort.path)
    results = Results(inputs, cohort.synthetic, data.cache)
    options.check(results.columns)
    if data.extra_targets:
        data.extra_values = read_targets(results.columns, data.extra_targets, len(inputs.cases))
        lacking = [name for name in data.extra_targets if name not in data.extra_found()]
        if lacking and not again:
            say(f"Not learned, since no column of that name holds numbers: {listing(lacking)}.")
    return Prepared(experiment, data, results, policy, options, task)
