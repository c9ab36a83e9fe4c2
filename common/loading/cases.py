"""What every data module does: read the cohort, hold its split, and make batches by index."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from thoraxnet.common.formats.model_info import Card
from thoraxnet.common.loading.balance import Balance, Epochs
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.cohorts import CohortSource
from thoraxnet.common.loading.extra_targets import names_in, standardised
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import BatchIndices, TrainingSampler, evaluation_batches
from thoraxnet.common.loading.splits import PART
from thoraxnet.common.loading.store import FrameStore, fits
from thoraxnet.data.cohort import Cohort
from thoraxnet.data.errors import require
from thoraxnet.data.files import cache_root
from thoraxnet.data.labels import Classes
from thoraxnet.data.layout import layout_of
from thoraxnet.data.phantom import PhantomKind, default_phantoms
from thoraxnet.data.tasks import find_task, soft_labels


class Source(Protocol):
    def read(self, cohort: Cohort, trained: Card | None, cache: Path) -> Inputs:
        """For a new model, or as a trained one expects them."""


class CaseData(LightningDataModule):
    """A cohort's cases. A subclass has a `source`, which says what a model reads of them.

    Args:
        cohort: The cohort table. Without one, synthetic phantoms are used. `predict` also takes an
            image, or a folder of them.
        columns: Your table's names for a cohort's columns, such as `patient=ID,image=File`.
        image_dir: The folder that the table's paths start from. By default, the table's own.
        filter: The rows to keep, such as `label!=normal` or `site=A|B`. Join several by `;`.
        mask: For `predict` on one image: its mask.
        positive: The label of the positive class, if not `malignant` or `1`.
        task: Another target than `label`: a task on LIDC-IDRI's ratings, such as `Spi2`, or a
            column with its positive and its negative grades, such as `spiculation=4,5:1,2`.
        soft_labels: Train on the readers' `malignancy` ratings, if the labels come from those.
        extra_targets: Columns of numbers or ratings that the network learns beside the label.
        test_draws: How many times a case is scored, each with another draw of its frames.
        val_fraction: The share of the cases that chooses the checkpoint and the threshold.
        test_fraction: The share of the cases that is scored at the end.
        split_seed: Fixes the split. By default, `--seed_everything`.
        fold_column: For `crossval`: the cohort's column that holds each patient's fold.
        batch_size: Cases in a step, in each process.
        cache_dir: Where crops and features are kept. By default, the user's cache folder.
    """

    inputs: Inputs
    parts: dict[str, np.ndarray]
    soft: np.ndarray | None
    extra_values: np.ndarray | None = None
    """Of `extra_targets`, as the cohort has them."""
    extra: np.ndarray | None = None
    seed: int
    phantoms: PhantomKind
    source: Source
    wanted_modes: list[str] | None = None
    allow_similar = False
    pipeline: Pipeline | None = None
    resident: bool | None = True
    workers = 0
    even_batches = False
    balance = Balance()

    def __init__(
        self,
        cohort: str | None = None,
        columns: dict[str, str] | str | None = None,
        image_dir: str | None = None,
        filter: list[str] | str | None = None,
        mask: str | None = None,
        positive: str | int | None = None,
        task: str | None = None,
        soft_labels: bool = False,
        extra_targets: list[str] | str | None = None,
        test_draws: int = 5,
        val_fraction: float = PART,
        test_fraction: float = PART,
        split_seed: int | None = None,
        fold_column: str | None = None,
        batch_size: int = 32,
        cache_dir: str | None = None,
    ) -> None:
        super().__init__()
        require(batch_size >= 1, "data.batch_size", batch_size, "1 or more")
        require(1 <= test_draws <= 1000, "data.test_draws", test_draws, "1 to 1000")
        require(0 < val_fraction < 1, "data.val_fraction", val_fraction, "between 0 and 1")
        room = 1 - val_fraction
        within = f"between 0 and {room:.3g}"
        require(0 < test_fraction < room, "data.test_fraction", test_fraction, within)
        require(cohort != "", "data.cohort", cohort, "the path of a table")
        require(not (task and positive), "data.positive", positive, "left out with --data.task")
        self.table = cohort
        self.cohorts = CohortSource(
            layout_of(columns, image_dir, filter, mask),
            None if positive is None else str(positive),
            find_task(task) if task and task != "label" else None,
        )
        self.soft_labels, self.hardness = soft_labels, torch.ones(0)
        self.extra_targets = names_in(extra_targets)
        self.test_draws = test_draws
        self.val_fraction = val_fraction
        self.test_fraction = test_fraction
        self.split_seed = split_seed
        self.fold_column = fold_column
        self.batch_size = batch_size
        self.cache = cache_root(cache_dir)
        self._resident_store: FrameStore | None = None

    def read_cohort(
        self, trained_on: Classes | None = None, to_predict: bool = False, labelled: bool = True
    ) -> Cohort:
        table = Path(self.table or default_phantoms(self.cache, self.phantoms))
        return self.cohorts.read(table, trained_on, to_predict, labelled)

    def load(self, cohort: Cohort, trained: Card | None = None) -> Inputs:
        self.inputs, self._resident_store = self.source.read(cohort, trained, self.cache), None
        rated = soft_labels(self.inputs.cases) if self.soft_labels and not trained else None
        self.soft = None if rated is None else np.array(rated, np.float32)
        return self.inputs

    def assign(self, splits: Mapping[str, str], seed: int = 0) -> None:
        """Say which patients train, validate and test. Others are left out."""
        of_case = np.array([splits.get(case.patient, "") for case in self.inputs.cases])
        self.parts = {name: np.flatnonzero(of_case == name) for name in ("train", "val", "test")}
        self.seed, self.hardness = seed, torch.ones(len(of_case))
        if self.extra_values is not None:
            self.extra = standardised(self.extra_values, self.parts["train"])

    def extra_found(self) -> list[str]:
        """The extra targets that the cohort has numbers for."""
        columns = () if self.extra_values is None else self.extra_values.T
        named = zip(self.extra_targets, columns, strict=False)
        return [name for name, values in named if np.isfinite(values).any()]

    def train_dataloader(self) -> DataLoader[Batch]:
        trainer = self._trainer()
        sampler = TrainingSampler(
            self.inputs.index,
            Epochs(self.inputs, self.parts["train"], self.balance, self.hardness.numpy()),
            self.batch_size,
            self.seed,
            # Workers fetch ahead before Lightning first sets the epoch of a resumed run.
            epoch=trainer.fit_loop.epoch_progress.current.processed,  # type: ignore[attr-defined]
            rank=trainer.global_rank,
            processes=trainer.world_size,
            even=self.even_batches,
        )
        return self._loader(sampler, self.pipeline)

    def val_dataloader(self) -> DataLoader[Batch]:
        """One fixed draw compares the epochs. All of them set the threshold."""
        fitting = self._trainer().state.fn == "fit"
        return self._evaluation("val", 1 if fitting else self.test_draws)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation("test", self.test_draws)

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.test_dataloader()

    def whole(self, part: str) -> DataLoader[Batch]:
        """Each case of a part once, with no augmentation."""
        return self._evaluation(part, 1)

    def one_case(self) -> Batch:
        """On the CPU, and with no trainer."""
        (pick,) = evaluation_batches(self.inputs.index, np.zeros(1, int), 1, 1)
        return self.store_on(torch.device("cpu"))[pick]

    def release(self) -> None:
        """Free the frames that are held on the device."""
        self._resident_store = None

    def store_on(self, device: torch.device) -> FrameStore:
        inputs, present = self.inputs, self.inputs.index.counts > 0
        return FrameStore(inputs.frames, present, inputs.targets, device, self.soft, self.extra)

    def _trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    def _evaluation(self, part: str, draws: int) -> DataLoader[Batch]:
        ranks = self._trainer().global_rank, self._trainer().world_size
        index, cases = self.inputs.index, self.parts[part]
        return self._loader(evaluation_batches(index, cases, draws, self.batch_size, *ranks))

    def _loader(
        self, picks: Iterable[BatchIndices], pipeline: Pipeline | None = None
    ) -> DataLoader[Batch]:
        inputs, device = self.inputs, self._trainer().strategy.root_device
        store = self.store_on(device)
        if self.resident is None:
            self.resident = fits(inputs.frames, device)
        streaming: dict[str, Any] = {}
        if self.resident and pipeline is None:
            store = self._resident_store = self._resident_store or store
        else:
            store = replace(store, device=torch.device("cpu"), pipeline=pipeline)
            streaming = {"num_workers": self.workers, "persistent_workers": self.workers > 0}
            streaming["pin_memory"] = device.type == "cuda"
        # With a generator of its own, starting an epoch leaves the global random state alone.
        return DataLoader(
            store, batch_size=None, sampler=picks, generator=torch.Generator(), **streaming
        )
