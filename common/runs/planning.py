"""The folds of a cross-validation, each checked before the first one trains."""

import hashlib
from dataclasses import dataclass
from typing import Any

from thoraxnet.common.loading.folds import Design, Fold, plan_folds
from thoraxnet.common.runs.experiment import Experiment
from thoraxnet.common.runs.prepared import Prepared, prepare
from thoraxnet.common.runs.scheduling.capacity import MemoryNeeds, needs_of
from thoraxnet.common.runs.techniques import techniques
from thoraxnet.data.errors import require


@dataclass(frozen=True)
class Plan:
    prepared: Prepared
    folds: list[Fold]
    fixed_test: bool
    needs: MemoryNeeds | None
    """None in a fold's own job."""

    @property
    def signature(self) -> str:
        """Changes with any case, label, picture or fold."""
        digest = hashlib.sha256(repr([sorted(fold.splits.items()) for fold in self.folds]).encode())
        digest.update(self.prepared.data.inputs.signature(self.folds[0].splits).encode())
        return digest.hexdigest()[:32]


def plan(experiment: Experiment, again: bool = False) -> Plan:
    settings = experiment.settings
    only = settings["fold"]
    _refuse_options_of_fit(settings)
    require(only is None or bool(settings["out"]), "fold", only, "given with the folds' --out")
    prepared = prepare(experiment, again)
    data, cohort = prepared.data, prepared.data.inputs.cohort
    fixed_test = settings["fixed_test"]
    if fixed_test is None:
        fixed_test = any(case.split == "test" for case in cohort.cases)
    design = Design(
        settings["folds"],
        settings["repeats"],
        fixed_test,
        data.fold_column,
        data.val_fraction,
        data.test_fraction,
        prepared.split_seed,
    )
    folds = plan_folds(cohort, design)
    require(only is None or 0 <= only < len(folds), "fold", only, f"0 to {len(folds) - 1}")
    for fold in folds:
        prepared.require_trainable(fold.splits, f"fold {fold.name}")
    if again:
        return Plan(prepared, folds, fixed_test, None)
    model = prepared.untrained()
    techniques(model, data, settings)
    return Plan(prepared, folds, fixed_test, needs_of(model, data))


def _refuse_options_of_fit(settings: dict[str, Any]) -> None:
    trainer, checkpoint = settings["trainer"], settings["ckpt_path"]
    devices = trainer["devices"]
    one = len(devices) == 1 if isinstance(devices, list) else str(devices) == "1"
    require(
        one and trainer["num_nodes"] == 1, "trainer.devices", devices, "1; folds share the GPUs"
    )
    jobs = settings["jobs"]
    require(jobs is None or jobs >= 1, "jobs", jobs, "1 or more")
    require(not (jobs and settings["scheduler"]), "jobs", jobs, "left out with --scheduler")
    require(not trainer["fast_dev_run"], "trainer.fast_dev_run", True, "left to `fit`")
    require(not checkpoint, "ckpt_path", checkpoint, "left out: the same --out resumes")
