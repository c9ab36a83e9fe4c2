"""The `data` section of a config: which cohort to read, and what a model sees of it."""

import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from thoraxnet.common.formats.augmentation import Augment, Balance
from thoraxnet.common.formats.roles import (
    Input,
    Local,
    LocalPath,
    PerCohort,
    Role,
    Stored,
    field_roles,
)
from thoraxnet.common.formats.type_check import require_types
from thoraxnet.data.cohort.dual_screens import WHOLE, pane_names
from thoraxnet.data.errors import InputError, require
from thoraxnet.data.images.clips import FrameChoice
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import Crop, Geometry, Planes, Square
from thoraxnet.data.images.reading import FRAMES_PER_CLIP, Reading
from thoraxnet.data.phantoms.kinds import PhantomKind
from thoraxnet.data.storage.files import cache_root

Adjustable = Role.STORED | Role.PER_COHORT | Role.REMEDY
OF_THE_TRAINING_COHORT = ("positive", "modes", "allow_similar")
"""Settings that suit only the cohort that a model was trained on, so no other inherits them."""


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    """The settings that every kind of cohort has.

    Args:
        cohort: The cohort table. Without one, synthetic phantoms are used. `predict` also takes an
            image, or a folder of them.
        columns: Your table's names for a cohort's columns, such as `patient=ID,image=File`.
        image_dir: The folder that the table's paths start from. By default, the table's own.
        filter: The rows to keep, such as `label!=normal` or `site=A|B`. Join several by `;`.
        mask: For `predict` on one image: its mask.
        box: For `predict` on one image: the box around its lesion, as `left,top,right,bottom`.
        positive: The label of the positive class, if not `malignant` or `1`.
        task: Another target than `label`: a task on LIDC-IDRI's ratings, such as `Spi2`, or a
            column with its positive and its negative grades, such as `spiculation=4,5:1,2`.
        soft_labels: Train on the readers' `malignancy` ratings, if the labels come from those.
        extra_targets: Columns of numbers or ratings that the network learns beside the label.
        allow_shortcuts: Train although something outside the lesion reveals the label.
        allow_similar: Treat only identical images as copies, and not those that are very similar.
        test_draws: How often a case with several frames is scored, each time on another frame.
        val_fraction: The share of the cases used for validation, which picks the best epoch and
            the threshold.
        test_fraction: The share of the cases that is held out as the test set.
        split_seed: Fixes the split. By default, `--seed_everything`.
        fold_column: For `crossval`: the cohort's column that holds each patient's fold.
        batch_size: Cases in a step, in each process.
        cache_dir: Where crops and features are kept. By default, the user's cache folder.
    """

    class_path: ClassVar[str]
    """The LightningDataModule that takes these settings."""

    cohort: LocalPath[str | None] = None
    columns: dict[str, str] | str | None = None
    image_dir: LocalPath[str | None] = None
    filter: list[str] | str | None = None
    mask: Annotated[str | None, Role.PATH] = None
    box: list[float] | str | None = None
    positive: PerCohort[str | int | None] = None
    task: Stored[str | None] = None
    soft_labels: Stored[bool] = False
    extra_targets: Stored[list[str] | str | None] = None
    allow_shortcuts: Annotated[bool, Role.STORED | Role.PER_COHORT | Role.LOCAL] = False
    allow_similar: Annotated[bool, Role.STORED | Role.PER_COHORT | Role.LOCAL] = False
    test_draws: Annotated[int, Adjustable] = 5
    val_fraction: Stored[float] = 1 / 6
    test_fraction: Stored[float] = 1 / 6
    split_seed: Stored[int | None] = None
    fold_column: Stored[str | None] = None
    batch_size: Annotated[int, Adjustable] = 32
    cache_dir: LocalPath[str | None] = None

    def __post_init__(self) -> None:
        for setting in fields(self):  # as YAML or a notebook gives them
            value = getattr(self, setting.name)
            if isinstance(value, os.PathLike):
                object.__setattr__(self, setting.name, os.fspath(value))
            elif isinstance(value, dict) and isinstance(setting.default, Augment | Balance):
                object.__setattr__(self, setting.name, replace(setting.default, **value))
            elif isinstance(value, list) and setting.name in ("crop", "window"):
                object.__setattr__(self, setting.name, tuple(value))
            elif isinstance(value, tuple) and setting.name == "box":
                object.__setattr__(self, setting.name, list(value))
        require_types(self, "data.")
        require(self.batch_size >= 1, "data.batch_size", self.batch_size, "1 or more")
        require(1 <= self.test_draws <= 1000, "data.test_draws", self.test_draws, "1 to 1000")
        val, test = self.val_fraction, self.test_fraction
        require(0 < val < 1, "data.val_fraction", val, "between 0 and 1")
        require(0 < test < 1 - val, "data.test_fraction", test, f"between 0 and {1 - val:.3g}")
        require(self.cohort != "", "data.cohort", self.cohort, "the path of a table")
        four = self.box is None or len(self.box_cells) == 4
        require(four, "data.box", self.box, "four numbers of pixels: left,top,right,bottom")
        both = bool(self.task and self.positive)
        require(not both, "data.positive", self.positive, "left out with --data.task")

    @property
    def table(self) -> str | None:
        """The file that names the cases, or None for phantoms."""
        return self.cohort

    @property
    def cache(self) -> Path:
        return cache_root(self.cache_dir)

    @property
    def rating_task(self) -> str | None:
        """The `task`, unless it is left out or names the `label` column itself."""
        return None if self.task in ("", "label") else self.task

    @property
    def box_cells(self) -> tuple[str, ...]:
        if isinstance(self.box, str):
            return tuple(self.box.strip("[]()").replace(",", " ").split())
        return tuple(f"{edge:g}" for edge in self.box or ())

    @property
    def extra_target_names(self) -> list[str]:
        return [name.strip().lower() for name in _listed(self.extra_targets) if name.strip()]

    @property
    def mode_names(self) -> list[str]:
        return []

    def for_another_cohort(self) -> Self:
        """Drop what a trained model's settings say of its own cohort."""
        defaults: dict[str, Any] = {
            f.name: f.default for f in fields(self) if f.name in OF_THE_TRAINING_COHORT
        }
        return replace(self, **defaults)

    def require_same_inputs(self, trained: DataSettings) -> None:
        """Refuse settings under which a trained network would see something else."""
        if type(trained) is not type(self):
            raise InputError(
                f"the model was trained on {trained.class_path}; give that as its data"
            )
        for name, role in field_roles(self).items():
            if Role.INPUT in role and (now := getattr(self, name)) != getattr(trained, name):
                allowed = f"left out: the model was trained with {getattr(trained, name)!r}"
                require(False, f"data.{name}", now, allowed)


@dataclass(frozen=True, kw_only=True)
class ImageSettings(DataSettings):
    """The settings of a cohort of images or CT scans.

    Args:
        modes: The modes to use, such as `gray,doppler`. By default, all in the cohort.
        panes: The modes of a dual-screen frame, from the left, such as `gray,elastography`. By
            default, a DICOM file's regions tell them. `none` takes each frame as one image.
        image_size: The side of the square that the network sees, in pixels.
        crop: `scan` removes the scanner's text and borders. Or `none`, or a fixed box in pixels:
            `[left, top, right, bottom]`.
        roi: Crop to each lesion's mask or box instead. `auto` does so if all images have one.
        roi_margin: Grow that box on each side, by this share of its size.
        square: How the crop becomes a square: `centre` cuts off its ends, `whole` widens it, and
            `stretched` changes its proportions.
        field_of_view: For CT: the side of the square, in millimetres.
        grow_view: For CT: widen the square for a lesion whose mask would not fit into it. A
            segmenter always does this.
        planes: For CT: one axial slice, or three adjacent ones, or three orthogonal planes.
        window: For CT: the Hounsfield units that become black and white.
        masks: Put each frame's mask, or its filled box, into the batch, for a model that takes one.
        frames_per_clip: How many frames to take from a video or another multi-frame file.
        frame_choice: `best` takes sharp, steady and distinct ones, and `even` evenly spaced ones.
        reading: `displayed` applies DICOM's window and aspect ratio, and gives 16-bit images one
            scale. `stored` does neither, as models before version 0.3 were trained.
        even_batches: Give all the batches of an epoch about the same size. A very small last batch
            can disturb batch normalisation just before validation.
        balance: How to even out the classes in training.
        augment: Augmentation on the device.
        albumentations: A pipeline to use instead: a file written by `albumentations.save`, or
            `module:attribute`.
        resident: Keep all frames on the device. By default, if they fit.
        num_workers: Processes that make batches when they stream. By default, the cores less one.
        phantoms: The kind of synthetic cohort that is used when no cohort is given.
    """

    class_path = "thoraxnet.common.loading.datamodule.CohortData"

    modes: PerCohort[list[str] | str | None] = None
    panes: PerCohort[list[str] | str | None] = None
    image_size: Input[int] = 224
    crop: PerCohort[Crop] = "scan"
    roi: Input[bool | Literal["auto"]] = False
    roi_margin: Input[float] = 0.0
    square: Input[Square] = "centre"
    field_of_view: Input[float] = Geometry.field_of_view
    grow_view: Input[bool] = False
    planes: Input[Planes] = Geometry.planes
    window: Input[tuple[float, float]] = Geometry.window
    masks: Input[bool] = False
    frames_per_clip: PerCohort[int] = FRAMES_PER_CLIP
    frame_choice: PerCohort[FrameChoice] = "best"
    reading: Input[Reading] = "displayed"
    even_batches: Stored[bool] = False
    # From Python 3.12, jsonargparse does not see a dataclass inside `Stored[...]`.
    balance: Balance = field(default=Balance(), metadata={"role": Role.STORED})
    augment: Augment = field(default=Augment(), metadata={"role": Role.STORED})
    albumentations: Annotated[str | None, Role.PATH] = None
    resident: Local[bool | None] = None
    num_workers: Local[int | None] = None
    phantoms: Stored[PhantomKind] = "ultrasound"

    def __post_init__(self) -> None:
        super().__post_init__()
        count, workers = self.frames_per_clip, self.num_workers
        require(count >= 1, "data.frames_per_clip", count, "1 or more")
        require((workers or 0) >= 0, "data.num_workers", workers, "0 or more")
        self.recipe(roi=False)  # it checks the geometry

    @property
    def mode_names(self) -> list[str]:
        return _listed(self.modes)

    @property
    def pane_names(self) -> list[str]:
        """As `split_panes` takes them. A fixed `crop` has picked a part of the frame already."""
        return pane_names(self.panes) or ([] if isinstance(self.crop, str) else [WHOLE])

    def recipe(self, *, roi: bool, bit_depth: int | None = None) -> Recipe:
        """Say how each file becomes a square, given what a training cohort decides."""
        view = (self.square, self.field_of_view, self.planes, self.window, self.grow_view)
        geometry = Geometry(self.image_size, self.crop, roi, self.roi_margin, *view)
        return Recipe(
            geometry,
            self.frames_per_clip,
            self.masks,
            frame_choice=self.frame_choice,
            reading=self.reading,
            bit_depth=bit_depth,
            notices_panes=self.pane_names != [WHOLE],
        )


def _listed(setting: list[str] | str | None) -> list[str]:
    return setting.split(",") if isinstance(setting, str) else [*(setting or ())]
