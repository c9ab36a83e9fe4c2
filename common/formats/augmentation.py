"""How training changes its images and draws its cases: `data.augment` and `data.balance`."""

from dataclasses import dataclass

from thoraxnet.data.errors import require


@dataclass(frozen=True)
class Augment:
    """Random changes to training images. Each amount is the greatest, in either direction.

    Args:
        horizontal_flip: Mirror half of the images left to right.
        vertical_flip: Mirror half of the images top to bottom.
        rotation: In degrees.
        shift: As a share of the image's side.
        zoom: As a share of the image's side.
        gain: A change in brightness, as a share of each pixel's value.
        contrast: As a share of each pixel's distance from its image's mean.
        mirror_edges: Fill what moves into view with a mirror image, and not with black.
        smear: Blur half of the images from top to bottom, as thick CT slices blur a coronal plane.
            It is the blur's standard deviation, as a share of the image's side.
        noise: The standard deviation of noise in each pixel, as a share of white.
    """

    horizontal_flip: bool = False
    vertical_flip: bool = False
    rotation: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    gain: float = 0.0
    contrast: float = 0.0
    mirror_edges: bool = False
    smear: float = 0.0
    noise: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.rotation <= 180, "data.augment.rotation", self.rotation, "0 to 180")
        for name in ("shift", "zoom", "gain", "contrast", "smear", "noise"):
            amount = getattr(self, name)
            require(0 <= amount < 1, f"data.augment.{name}", amount, "at least 0 and below 1")


@dataclass(frozen=True)
class Balance:
    """How an epoch evens out the classes. Every case is augmented alike.

    Args:
        undersample: The share of the larger class that an epoch keeps, drawn anew each time.
        oversample: The share of the remaining difference in class size that is made up by
            repeating cases of the smaller class.
        smote: The share of that difference that is made up by blending two similar images.
        hard: The share of the larger class that is drawn from the cases with the largest errors.
    """

    undersample: float = 1.0
    oversample: float = 0.0
    smote: float = 0.0
    hard: float = 0.0

    def __post_init__(self) -> None:
        share = self.undersample
        require(0 < share <= 1, "data.balance.undersample", share, "above 0, and at most 1")
        for name in ("oversample", "smote", "hard"):
            share = getattr(self, name)
            require(0 <= share <= 1, f"data.balance.{name}", share, "0 to 1")
