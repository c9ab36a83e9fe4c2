"""The base of the data modules: `setup` reads a cohort, checks it and splits it by patient."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from torch.utils.data import DataLoader

from thoraxnet.common.formats.data_settings import DataSettings, ImageSettings
from thoraxnet.common.formats.model_info import ModelInfo
from thoraxnet.common.loading.balance import BalancedEpochs
from thoraxnet.common.loading.batch import Batch, FrameStore, fits_on
from thoraxnet.common.loading.case_columns import standardised
from thoraxnet.common.loading.checked_cohort import CheckedCohort, check_for_training
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import BatchIndices, TrainingSampler, evaluation_batches
from thoraxnet.common.loading.seen import earlier_splits, scored_parts
from thoraxnet.common.loading.truth import LABELS, Truth, read_inputs
from thoraxnet.data.cohort.cases import SPLITS
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError, stop_on
from thoraxnet.data.parallel import usable_cores

MOST_WORKERS = 8


class CaseData(LightningDataModule):
    """Serves a cohort's cases as `Batch`es, to a paper's module or to your own.

    Beside a trained model of thoraxnet, it reads the cohort as that model expects, and keeps the
    patients whom the model was fitted on out of the test cases.
    """

    inputs: Inputs
    checked: CheckedCohort
    """For training."""
    pipeline: Pipeline | None = None

    def __init__(
        self, settings: DataSettings, given: Iterable[str], same_patients: bool | None
    ) -> None:
        """`given` names the settings that the user chose. A trained model supplies the others."""
        super().__init__()
        self.settings, self.same_patients = settings, same_patients
        self.given = {name: getattr(settings, name) for name in given}
        self.batch_size = settings.batch_size  # Lightning's Tuner sets it
        self.splits: Mapping[str, str] = {}
        self.signature = ""
        self._purpose: object = None
        self._resident: FrameStore | None = None

    def setup(self, stage: str = "fit") -> None:
        module = self.trainer.lightning_module if self.trainer else None
        truth, trained = _demands_of(module)
        if trained and trained.seen.signature == self.signature:
            return
        if stage == "fit" or (trained is None and not hasattr(module, "truth")):
            if self._purpose != (truth, trained):
                say(*self.read(truth, trained).notices())
                seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # as `seed_everything` left it
                split_seed = seed if self.settings.split_seed is None else self.settings.split_seed
                self.assign(self.checked.split(split_seed), seed)
        elif trained:  # a model that a checkpoint has yet to fill calls again
            self._read_to_score(truth, trained, predicting=stage == "predict")

    def read(self, truth: Truth = LABELS, start: ModelInfo | None = None) -> CheckedCohort:
        """Read and check the cohort for a training, which may `start` from a trained model."""
        self._adopt(truth, start)
        self.checked = check_for_training(self.settings, truth, start, self.same_patients)
        self.inputs, self._purpose = self.checked.inputs, (truth, start)
        return self.checked

    def assign(self, splits: Mapping[str, str], seed: int) -> None:
        """Say which patients train, validate and test, and what seeds the batches."""
        self._partition(splits)
        self.seed, self.signature = seed, self.inputs.signature(splits)
        self.hardness = torch.ones(len(self.inputs.cases))
        extra = standardised(self.checked.extra_targets, self.parts["train"])
        self._targets = (self.checked.soft_labels, extra if extra.size else None)

    def train_dataloader(self) -> DataLoader[Batch]:
        settings, trainer = self.settings, self.trainer
        balance = settings.balance if isinstance(settings, ImageSettings) else None
        sampler = TrainingSampler(
            self.inputs.index,
            BalancedEpochs(self.inputs, self.parts["train"], balance, self.hardness.numpy()),
            self.batch_size,
            self.seed,
            # Workers fetch ahead before Lightning first sets the epoch of a resumed run.
            epoch=trainer.fit_loop.epoch_progress.current.processed if trainer else 0,  # type: ignore[attr-defined]
            rank=trainer.global_rank if trainer else 0,
            processes=trainer.world_size if trainer else 1,
            even=isinstance(settings, ImageSettings) and settings.even_batches,
        )
        return self._loader(sampler, self.pipeline)

    def val_dataloader(self) -> DataLoader[Batch]:
        """Serve the validation cases. In training, one fixed draw of frames compares the epochs."""
        fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        # One slice of a lesion in CT may be an empty one, which rewards finding nothing.
        one_draw = fitting and not self.inputs.spec.every_slice
        return self.in_order("val", 1 if one_draw else self.settings.test_draws)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.in_order("test", self.settings.test_draws)

    def predict_dataloader(self) -> DataLoader[Batch]:
        """Serve every case of the cohort."""
        return self.in_order("all", self.settings.test_draws)

    def in_order(self, part: str, draws: int = 1) -> DataLoader[Batch]:
        """Serve the cases of one part, with no augmentation."""
        if not self.splits:
            raise InputError("the model has not been trained; fit it first, or give a `ckpt_path`")
        if not len(cases := self.parts[part]):
            raise InputError(f"{self.inputs.cohort.path} holds no {part} case for this model")
        ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        batches = evaluation_batches(self.inputs.index, cases, draws, self.batch_size, *ranks)
        return self._loader(batches)

    def teardown(self, stage: str) -> None:
        self._resident = None  # frees the frames on the device

    def _adopt(self, truth: Truth, trained: ModelInfo | None) -> None:
        """Take from a trained model each setting that the user left open."""
        if trained:
            theirs = trained.config.data.for_another_cohort()
            if type(theirs) is type(self.settings):
                self.settings = replace(theirs, **self.given)
            self.settings.require_same_inputs(theirs)
        self.settings = truth.settings(self.settings)

    def _read_to_score(self, truth: Truth, trained: ModelInfo, *, predicting: bool) -> None:
        self._adopt(truth, trained)
        cohort = truth.cohort(self.settings, trained, predicting=predicting)
        stop_on([] if predicting else truth.missing(cohort.cases), cohort.path)
        self.inputs = read_inputs(cohort, self.settings, trained.inputs)
        earlier = {}
        if not predicting:
            self.inputs, _ = with_copies_grouped(
                self.inputs, self.settings, by_label=truth.labelled
            )
            similar = self.settings.allow_similar
            earlier = earlier_splits(
                self.inputs, [trained], self.same_patients, allow_similar=similar
            )
        self._partition(scored_parts(self.inputs, earlier))
        self.signature, self._purpose, self._targets = "", None, (None, None)

    def _partition(self, splits: Mapping[str, str]) -> None:
        of_case = np.array([splits[case.patient] for case in self.inputs.cases])
        self.parts = {name: np.flatnonzero(of_case == name) for name in SPLITS}
        self.parts["all"] = np.arange(len(of_case))
        self.splits, self._resident = splits, None

    def _loader(
        self, batches: Iterable[BatchIndices], pipeline: Pipeline | None = None
    ) -> DataLoader[Batch]:
        device = _device_of(self.trainer)
        store, options = FrameStore(self.inputs, device, *self._targets), dict[str, Any]()
        if pipeline is None and (self._resident or self._is_resident(device)):
            store = self._resident = self._resident or store
        elif isinstance(self.settings, ImageSettings):
            store = replace(store, device=torch.device("cpu"), pipeline=pipeline)
            workers = self.settings.num_workers
            workers = min(usable_cores() - 1, MOST_WORKERS) if workers is None else workers
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            if workers and sys.platform == "linux":
                # Any other start imports the user's script again, and so would run it again.
                options["multiprocessing_context"] = "fork"
            options["pin_memory"] = device.type == "cuda"
        # With a generator of its own, starting an epoch leaves the global random state alone.
        return DataLoader(
            store, batch_size=None, sampler=batches, generator=torch.Generator(), **options
        )

    def _is_resident(self, device: torch.device) -> bool:
        wanted = self.settings.resident if isinstance(self.settings, ImageSettings) else True
        return fits_on(device, self.inputs) if wanted is None else wanted


def _demands_of(module: LightningModule | None) -> tuple[Truth, ModelInfo | None]:
    """Ask our modules what they learn from and were trained on. Any other learns labels."""
    truth = getattr(module, "truth", None)
    return (truth, getattr(module, "info", None)) if isinstance(truth, Truth) else (LABELS, None)


def _device_of(trainer: Trainer | None) -> torch.device:
    if trainer is None:
        return torch.device("cpu")
    # The samplers share out the cases themselves. Lightning would halve each share again.
    trainer._accelerator_connector.use_distributed_sampler = False
    return trainer.strategy.root_device
