"""The LightningDataModule that serves a cohort of pictures or CT scans to any paper."""

from typing import Any, Literal

from thoraxnet.common.loading.augment import Augment, augmented
from thoraxnet.common.loading.balance import Balance
from thoraxnet.common.loading.batch import Batch
from thoraxnet.common.loading.cases import CaseData
from thoraxnet.common.loading.pictures import PictureSource
from thoraxnet.common.loading.pipeline import Pipeline
from thoraxnet.data.clips import FrameChoice
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.errors import require
from thoraxnet.data.geometry import Crop, Geometry, Planes, Square
from thoraxnet.data.parallel import usable_cores
from thoraxnet.data.phantom import PhantomKind
from thoraxnet.data.pictures import FRAMES_PER_CLIP

MOST_WORKERS = 8


class CohortData(CaseData):
    """A cohort's pictures, or squares from its CT scans, cached once and drawn by index.

    Args:
        modes: The modes to use, such as `gray,doppler`. By default, all in the cohort.
        image_size: The side of the square that the network sees, in pixels.
        crop: `scan` removes the scanner's text and borders. Or `none`, or a fixed box in pixels:
            `[left, top, right, bottom]`.
        roi: Crop to the box around each picture's mask instead. `auto` does if all have one.
        roi_margin: Grow that box on each side, by this share of its size.
        square: How the crop becomes square: its `centre`, or the `whole` with what lies around
            it, or `stretched`.
        field_of_view: For CT: the side of the square, in millimetres.
        planes: For CT: one axial slice, or three adjacent ones, or three orthogonal planes.
        window: For CT: the Hounsfield units that become black and white.
        allow_padding: For CT: train even if the extent of the crops tells the classes apart.
        masks: Put each frame's mask into the batch, for a model that takes one.
        allow_similar: Take only identical pictures for copies, not those that are much alike.
        frames_per_clip: How many frames to take from a video or another multi-frame file.
        frame_choice: `best` takes sharp, steady and distinct ones, and `even` evenly spaced ones.
        even_batches: Share an epoch equally among its batches. A last batch of a few cases can
            upset a network with batch norm just before it is validated.
        balance: How to even out the classes in training.
        augment: Augmentation on the device.
        albumentations: A pipeline to use instead: a file written by `albumentations.save`, or
            `module:attribute`.
        resident: Keep all frames on the device. By default, if they fit.
        num_workers: Processes that make batches when they stream. By default, the cores less one.
        phantoms: What to draw when no cohort is given.
    """

    source: PictureSource

    def __init__(
        self,
        modes: list[str] | str | None = None,
        image_size: int = 224,
        crop: Crop = "scan",
        roi: bool | Literal["auto"] = False,
        roi_margin: float = 0.0,
        square: Square = "centre",
        field_of_view: float = Geometry.field_of_view,
        planes: Planes = Geometry.planes,
        window: tuple[float, float] = Geometry.window,
        allow_padding: bool = False,
        masks: bool = False,
        allow_similar: bool = False,
        frames_per_clip: int = FRAMES_PER_CLIP,
        frame_choice: FrameChoice = "best",
        even_batches: bool = False,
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
        view = (square, field_of_view, planes, window)
        geometry = Geometry(image_size, crop, roi is True, roi_margin, *view)
        recipe = Recipe(geometry, frames_per_clip, masks, frame_choice=frame_choice)
        self.source = PictureSource(recipe, self.wanted_modes, roi == "auto", allow_padding)
        self.cohorts = self.cohorts.in_mode(self.wanted_modes)
        self.balance, self.even_batches = balance, even_batches
        self.allow_similar = allow_similar
        self.augment = augment
        self.pipeline = Pipeline(albumentations) if albumentations else None
        self.resident = resident
        self.workers = num_workers or 0
        if num_workers is None:
            self.workers = min(usable_cores() - 1, MOST_WORKERS)
        self.phantoms = phantoms

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        on_device = self._trainer().training and self.pipeline is None
        return augmented(batch, self.augment) if on_device else batch
