"""A cohort that has been read, cached and checked, once for all of a job's trainings."""

from collections.abc import Mapping
from dataclasses import dataclass

from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.loading.splits import require_both_classes
from thoraxnet.common.report.options import Options
from thoraxnet.common.runs.console import say
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.results import Results
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.data.cohort import unlabelled
from thoraxnet.data.errors import InputError, listing, stop_on
from thoraxnet.data.fingerprints import shared_pictures
from thoraxnet.data.phantom import SYNTHETIC


@dataclass(frozen=True)
class Prepared:
    experiment: Experiment
    data: CohortData
    results: Results
    policy: Policy
    options: Options

    @property
    def split_seed(self) -> int:
        return self.experiment.seed if self.data.split_seed is None else self.data.split_seed

    def require_trainable(self, splits: Mapping[str, str], fold: str = "") -> None:
        pictures = self.data.pictures
        require_both_classes(pictures.cohort, pictures.cases, splits, fold)
        training = [splits[case.patient] == "train" for case in pictures.cases]
        present = zip(pictures.frames, pictures.index.counts[training].sum(axis=0), strict=True)
        if unseen := [mode for mode, seen in present if not seen]:
            raise InputError(
                f"{pictures.cohort.path}: no training case has {listing(unseen)}; "
                "choose other modes with --data.modes"
            )


def prepare(experiment: Experiment) -> Prepared:
    settings = experiment.settings
    policy, options = Policy(settings["threshold"], settings["calibrate"]), Options.of(settings)
    _, data = experiment.build()
    cohort = data.read_cohort()
    if data.table and cohort.synthetic:
        say(SYNTHETIC)
    stop_on(unlabelled(cohort.cases), cohort.path)
    pictures = data.load(cohort)
    stop_on(shared_pictures(*pictures.all_frames(), data.allow_similar), cohort.path)
    results = Results(pictures, cohort.synthetic)
    options.check(results.columns)
    return Prepared(experiment, data, results, policy, options)
