"""The LightningDataModule that serves a cohort of pictures or CT scans to any paper."""

from dataclasses import replace
from typing import Any

from thoraxnet.common.loading.augment import Augment, augmented
from thoraxnet.common.loading.balance import Balance
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.inputs import Inputs, gather_inputs
from thoraxnet.common.loading.kinds import CT, kind_of, refuse_telling_padding
from thoraxnet.common.loading.modes import choose_modes
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.common.training.card import Card
from thoraxnet.data.cache import UnreadableRows, cached_frames
from thoraxnet.data.cohort import Cohort
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.errors import Problem, require, stop_on
from thoraxnet.data.geometry import Crop, Geometry, Planes
from thoraxnet.data.parallel import usable_cores
from thoraxnet.data.phantom import PhantomKind
from thoraxnet.data.pictures import FRAMES_PER_CLIP


class CohortData(CaseData):
    """A cohort's pictures, or squares from its CT scans, cached once and drawn by index.

    Args:
        modes: The modes to use, such as `gray,doppler`. By default, all in the cohort.
        image_size: The side of the square that the network sees, in pixels.
        crop: `scan` removes the scanner's text and borders. Or `none`, or a fixed box in pixels:
            `[left, top, right, bottom]`.
        roi: Crop to the box around each picture's mask instead.
        roi_margin: Grow that box on each side, by this share of its size.
        field_of_view: For CT: the side of the square, in millimetres.
        planes: For CT: one axial slice, or three adjacent ones, or three orthogonal planes.
        window: For CT: the Hounsfield units that become black and white.
        allow_padding: For CT: train even if the extent of the crops tells the classes apart.
        masks: Put each frame's mask into the batch, for a model that takes one.
        allow_similar: Take only identical pictures for copies, not those that are much alike.
        frames_per_clip: How many evenly spaced frames to take from a multi-frame file.
        balance: How to even out the classes in training.
        augment: Augmentation on the device.
        albumentations: A pipeline to use instead: a file written by `albumentations.save`, or
            `module:attribute`.
        resident: Keep all frames on the device. By default, if they fit.
        num_workers: Processes that make batches when they stream. By default, the cores less one.
        phantoms: What to draw when no cohort is given.
    """

    def __init__(
        self,
        modes: list[str] | str | None = None,
        image_size: int = 224,
        crop: Crop = "scan",
        roi: bool = False,
        roi_margin: float = 0.0,
        field_of_view: float = Geometry.field_of_view,
        planes: Planes = Geometry.planes,
        window: tuple[float, float] = Geometry.window,
        allow_padding: bool = False,
        masks: bool = False,
        allow_similar: bool = False,
        frames_per_clip: int = FRAMES_PER_CLIP,
        balance: Balance = Balance(),  # noqa: B008
        augment: Augment = Augment(),  # noqa: B008
        albumentations: str | None = None,
        resident: bool | None = None,
        num_workers: int | None = None,
        phantoms: PhantomKind = "ultrasound",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(frames_per_clip >= 1, "data.frames_per_clip", frames_per_clip, "1 or more")
        require((num_workers or 0) >= 0, "data.num_workers", num_workers, "0 or more")
        self.wanted_modes = modes.split(",") if isinstance(modes, str) else modes
        geometry = Geometry(image_size, crop, roi, roi_margin, field_of_view, planes, window)
        self.recipe = Recipe(geometry, frames_per_clip, masks)
        self.allow_padding = allow_padding
        self.balance = balance
        self.allow_similar = allow_similar
        self.augment = augment
        self.pipeline = Pipeline(albumentations) if albumentations else None
        self.resident = resident
        self.workers = min(usable_cores() - 1, 8) if num_workers is None else num_workers
        self.phantoms = phantoms

    def read_inputs(self, cohort: Cohort, trained: Card | None) -> Inputs:
        """Each mode has a cache of its own, so runs on different sets of modes share them."""
        geometry, frames = self.recipe.geometry, {}
        kind = kind_of(cohort, trained.inputs["kind"] if trained else None)
        require(kind != CT or not geometry.roi, "data.roi", True, "false for CT; set field_of_view")
        problems: list[Problem] = []
        for mode in choose_modes(cohort, self.wanted_modes, trained.channels if trained else None):
            rows = [row for row in cohort.rows if row.mode == mode.in_cohort]
            channels = mode.channels if kind != CT else 1 if geometry.planes == "axial" else 3
            recipe = replace(self.recipe, channels=channels, ct=kind == CT)
            try:
                frames[mode.name] = cached_frames(rows, recipe, self.cache)
            except UnreadableRows as error:
                problems += error.problems
        stop_on(problems, cohort.path)
        if kind == CT and not trained and not self.allow_padding:
            refuse_telling_padding(cohort, frames.values(), geometry.field_of_view)
        return gather_inputs(cohort, frames, {"kind": kind, "size": geometry.image_size})

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        on_device = self._trainer().training and self.pipeline is None
        return augmented(batch, self.augment) if on_device else batch
