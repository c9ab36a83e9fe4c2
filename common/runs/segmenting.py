"""The task of outlining the lesion in each picture."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Trainer

from thoraxnet.common.loading.datamodule import CohortData
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.kinds import PICTURES
from thoraxnet.common.runs.console import is_first_process
from thoraxnet.common.runs.tasks import Figures, Job, Task
from thoraxnet.common.stats.operating_point import Policy
from thoraxnet.common.tasks.masks import write_masks
from thoraxnet.common.training.segmenter import Overlap, Segmenter
from thoraxnet.data.cohort import SPLITS, Case
from thoraxnet.data.errors import InputError, Problem, require


class Segmenting(Task):
    def lacking(self, cases: Iterable[Case]) -> list[Problem]:
        message = "it has no mask; only `predict` needs none"
        return [Problem(row.number, message) for case in cases for row in case.rows if not row.mask]

    def require_trainable(self, inputs: Inputs, splits: Mapping[str, str], fold: str) -> None:
        about = inputs.about
        require(
            about["kind"] == PICTURES, "the kind of data", about["kind"], "pictures, to segment"
        )
        require(not about["roi"], "data.roi", True, "false: a segmenter must find the mask itself")
        require(all(own.masks for own in inputs.frames.values()), "data.masks", False, "true")
        if empty := set(SPLITS) - {splits[case.patient] for case in inputs.cases}:
            raise InputError(f"{inputs.cohort.path} has too few patients for a {min(empty)} split")

    def watcher(self, policy: Policy) -> Overlap:
        return Overlap()

    def finish(
        self,
        job: Job,
        trainer: Trainer,
        model: Segmenter,
        watcher: Overlap,
        folder: Path,
        fold: Mapping[str, object],
    ) -> Figures:
        _write(job, "test", trainer, [model], folder, fold)
        return {}

    def score(
        self,
        job: Job,
        command: str,
        trainer: Trainer,
        watcher: Overlap,
        models: Iterable[Segmenter],
        folder: Path,
    ) -> Figures:
        _write(job, command, trainer, list(models), folder, {})
        return {}


def _write(
    job: Job,
    command: str,
    trainer: Trainer,
    models: Sequence[Segmenter],
    folder: Path,
    fold: Mapping[str, object],
) -> None:
    if not is_first_process():
        return
    device = trainer.strategy.root_device
    models = [model.to(device).eval() for model in models]

    @torch.no_grad()
    def outliner(squares: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy(squares).to(device).permute(0, 3, 1, 2)
        return torch.stack([model(pixels) for model in models]).mean(dim=0).cpu().numpy()

    assert isinstance(job.data, CohortData)
    places, measured = (
        job.data.parts["val" if command == "validate" else "test"],
        command != "predict",
    )
    write_masks(
        folder, job.results, places, job.data.source.recipe, outliner, measured, job.explain, fold
    )
