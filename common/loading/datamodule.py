"""The LightningDataModule that serves a cohort of pictures to any paper."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from thoraxnet.common.loading.augment import Augment, augmented
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.modes import choose_modes
from thoraxnet.common.loading.pictures import CohortPictures, load_pictures
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.loading.sampling import Pick, TrainingSampler, evaluation_picks
from thoraxnet.common.loading.splits import PART
from thoraxnet.common.loading.store import Store, fits
from thoraxnet.data.cache import Recipe, cache_root
from thoraxnet.data.cohort import Cohort, read_cohort
from thoraxnet.data.errors import require
from thoraxnet.data.geometry import Crop, Geometry
from thoraxnet.data.labels import Classes
from thoraxnet.data.parallel import usable_cores
from thoraxnet.data.phantom import default_phantoms
from thoraxnet.data.pictures import FRAMES_PER_CLIP


class CohortData(LightningDataModule):
    """A cohort's pictures, cached once and drawn into batches by index.

    Args:
        cohort: The cohort table. Without one, synthetic phantoms are used.
        positive: The label of the positive class, if not `malignant` or `1`.
        modes: The modes to use, such as `gray,doppler`. By default, all in the cohort.
        image_size: The side of the square that the network sees, in pixels.
        crop: `scan` removes the scanner's text and borders. Or `none`, or a fixed box in pixels:
            `[left, top, right, bottom]`.
        roi: Crop to the box around each picture's mask instead.
        roi_margin: Grow that box on each side, by this share of its size.
        masks: Put each frame's mask into the batch, for a model that takes one.
        allow_similar: Take only identical pictures for copies, not those that are much alike.
        frames_per_clip: How many evenly spaced frames to take from a multi-frame file.
        test_draws: How many times a case is scored, each with another draw of its frames.
        val_fraction: The share of the cases that chooses the checkpoint and the threshold.
        test_fraction: The share of the cases that is scored at the end.
        split_seed: Fixes the split. By default, `--seed_everything`.
        fold_column: For `crossval`: the cohort's column that holds each patient's fold.
        batch_size: Cases in a step, in each process.
        augment: Augmentation on the device.
        albumentations: A pipeline to use instead: a file written by `albumentations.save`, or
            `module:attribute`.
        resident: Keep all frames on the device. By default, if they fit.
        num_workers: Processes that make batches when they stream. By default, the cores less one.
        cache_dir: Where cropped frames are kept. By default, the user's cache folder.
    """

    pictures: CohortPictures
    parts: dict[str, np.ndarray]
    seed: int

    def __init__(
        self,
        cohort: str | None = None,
        positive: str | int | None = None,
        modes: list[str] | str | None = None,
        image_size: int = 224,
        crop: Crop = "scan",
        roi: bool = False,
        roi_margin: float = 0.0,
        masks: bool = False,
        allow_similar: bool = False,
        frames_per_clip: int = FRAMES_PER_CLIP,
        test_draws: int = 5,
        val_fraction: float = PART,
        test_fraction: float = PART,
        split_seed: int | None = None,
        fold_column: str | None = None,
        batch_size: int = 32,
        augment: Augment = Augment(),  # noqa: B008
        albumentations: str | None = None,
        resident: bool | None = None,
        num_workers: int | None = None,
        cache_dir: str | None = None,
    ) -> None:
        super().__init__()
        require(batch_size >= 1, "data.batch_size", batch_size, "1 or more")
        require(1 <= test_draws <= 1000, "data.test_draws", test_draws, "1 to 1000")
        require(frames_per_clip >= 1, "data.frames_per_clip", frames_per_clip, "1 or more")
        require((num_workers or 0) >= 0, "data.num_workers", num_workers, "0 or more")
        require(0 < val_fraction < 1, "data.val_fraction", val_fraction, "between 0 and 1")
        room = 1 - val_fraction
        require(
            0 < test_fraction < room,
            "data.test_fraction",
            test_fraction,
            f"between 0 and {room:.3g}",
        )
        require(cohort != "", "data.cohort", cohort, "the path of a table")
        self.table = cohort
        self.positive = None if positive is None else str(positive)
        self.wanted_modes = modes.split(",") if isinstance(modes, str) else modes
        self.recipe = Recipe(Geometry(image_size, crop, roi, roi_margin), frames_per_clip, masks)
        self.allow_similar = allow_similar
        self.test_draws = test_draws
        self.val_fraction = val_fraction
        self.test_fraction = test_fraction
        self.split_seed = split_seed
        self.fold_column = fold_column
        self.batch_size = batch_size
        self.augment = augment
        self.pipeline = Pipeline(albumentations) if albumentations else None
        self.resident = resident
        self.workers = min(usable_cores() - 1, 8) if num_workers is None else num_workers
        self.cache = cache_root(cache_dir)
        self._resident_store: Store | None = None

    def read_cohort(self, trained_on: Classes | None = None) -> Cohort:
        return read_cohort(self.table or default_phantoms(self.cache), self.positive, trained_on)

    def load(self, cohort: Cohort, channels: Mapping[str, int] | None = None) -> CohortPictures:
        """Cache the pictures: in the chosen modes, or in those of a trained model's `channels`."""
        modes = choose_modes(cohort, self.wanted_modes, channels)
        self.pictures = load_pictures(cohort, modes, self.recipe, self.cache)
        self._resident_store = None
        return self.pictures

    def assign(self, splits: Mapping[str, str], seed: int = 0) -> None:
        """Say which patients train, validate and test. Others are left out."""
        of_case = np.array([splits.get(case.patient, "") for case in self.pictures.cases])
        self.parts = {name: np.flatnonzero(of_case == name) for name in ("train", "val", "test")}
        self.seed = seed

    def train_dataloader(self) -> DataLoader[Batch]:
        trainer = self._trainer()
        sampler = TrainingSampler(
            self.pictures.index,
            self.parts["train"],
            self.batch_size,
            self.seed,
            # Workers fetch ahead before Lightning first sets the epoch of a resumed run.
            epoch=trainer.fit_loop.epoch_progress.current.processed,  # type: ignore[attr-defined]
            rank=trainer.global_rank,
            processes=trainer.world_size,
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

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        on_device = self._trainer().training and self.pipeline is None
        return augmented(batch, self.augment) if on_device else batch

    def _trainer(self) -> Trainer:
        assert self.trainer is not None
        return self.trainer

    def _evaluation(self, part: str, draws: int) -> DataLoader[Batch]:
        ranks = self._trainer().global_rank, self._trainer().world_size
        index, cases = self.pictures.index, self.parts[part]
        return self._loader(evaluation_picks(index, cases, draws, self.batch_size, *ranks))

    def _loader(self, picks: Iterable[Pick], pipeline: Pipeline | None = None) -> DataLoader[Batch]:
        pictures, device = self.pictures, self._trainer().strategy.root_device
        store = Store(pictures.frames, pictures.index.counts > 0, pictures.targets, device)
        if self.resident is None:
            self.resident = fits(pictures.frames, device)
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
