"""One file's rows to the squares that a network sees. The cache and exported models come here."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.images.boxes import rectangle
from thoraxnet.data.images.clips import FrameChoice
from thoraxnet.data.images.fingerprints import FINGERPRINT, fingerprint
from thoraxnet.data.images.geometry import Geometry, apply_geometry
from thoraxnet.data.images.gutters import shows_two_panes
from thoraxnet.data.images.pixels import Mask, Pixels, bounding_box, digest_of
from thoraxnet.data.images.reading import Reading, numbered_frames
from thoraxnet.data.images.scan_area import scan_outline
from thoraxnet.data.images.texture import frame_texture
from thoraxnet.data.masks.lesions import filled_box_of, outline_of
from thoraxnet.data.masks.shape import is_rectangle, shape_of


@dataclass(frozen=True)
class Recipe:
    """Everything but the files that decides what the squares hold."""

    geometry: Geometry
    frames_per_clip: int
    masks: bool
    channels: int = 3
    ct: bool = False
    frame_choice: FrameChoice = "best"
    reading: Reading = "displayed"
    bit_depth: int | None = None
    """That of the training cohort's deep images, from `cohort_bit_depth`."""
    every_slice: bool = False
    """For CT: whether a lesion gives the squares of all its slices, to train a segmenter."""
    boxes: bool = False
    """Whether a lesion is marked by its filled box, in place of its outline."""
    notices_panes: bool = False
    """Whether to look for two panes in each image that is taken as one."""

    def frames_of(self, image: Path) -> dict[int, Pixels]:
        """Read an image's frames, under their numbers, as this recipe's model sees them."""
        return numbered_frames(
            image, self.frames_per_clip, self.frame_choice, self.reading, self.bit_depth
        )

    def reads_masks(self) -> bool:
        return self.masks or self.geometry.roi or self.ct

    def lesion_of(self, row: Row, shape: tuple[int, ...]) -> Mask | None:
        """Give the mask that this recipe's model sees, on `row.view` of a frame of this shape."""
        if not self.reads_masks():
            return None
        if self.boxes and row.box:
            return filled_box_of(row, shape)
        if not row.mask:
            return None
        mask = outline_of(row, shape)
        return rectangle(bounding_box(mask), mask.shape) if self.boxes and mask.any() else mask

    def views_of(self, row: Row) -> dict[int, tuple[Pixels, Mask | None]]:
        """Read a row's frames, or its pane of each, with the lesion's mask, under their numbers."""
        frames = self.frames_of(row.image).items()
        return {n: (row.view(frame), self.lesion_of(row, frame.shape)) for n, frame in frames}


@dataclass(frozen=True)
class FrameRecord:
    """What the cache keeps of a square beside its pixels. The defaults are those of CT."""

    row: int
    digest: bytes
    padded: float = 0
    """The share of the square that lies outside its CT scan."""
    number: int = -1
    """Its frame's place in a clip, or -1 if it is from no clip."""
    source_size: tuple[int, int] = (0, 0)
    """The width and height of the image that it was cut from."""
    texture: np.ndarray | float = np.nan
    shape: np.ndarray | float = np.nan
    """The measures of the lesion's outline."""
    rectangle: bool = False
    """Whether that outline is an upright rectangle."""
    undivided: bool = False
    """Whether its frame shows two panes, and was taken as one image."""


@dataclass
class Cropped:
    """The squares of one file. Rows are named by their place in the list that was given."""

    squares: list[np.ndarray] = field(default_factory=list)
    """With `masks`, each has its mask as one more channel."""
    records: list[FrameRecord] = field(default_factory=list)
    """One for each square."""
    prints: list[tuple[int, np.ndarray]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def crop_file(recipe: Recipe, rows: list[Row]) -> Cropped:
    """Cut the squares of rows that all name one image."""
    cropped = Cropped()
    try:
        (_crop_scan if recipe.ct else _crop_pictures)(recipe, rows, cropped)
    except InputError as error:
        cropped.problems.append(Problem(min(row.number for row in rows), str(error)))
    return cropped


def _crop_pictures(recipe: Recipe, rows: list[Row], cropped: Cropped) -> None:
    image = rows[0].image
    for number, whole in recipe.frames_of(image).items():
        whole_outline = scan_outline(whole)
        frame_print = fingerprint(whole, whole_outline)
        undivided = recipe.notices_panes and not rows[0].pane and shows_two_panes(whole)
        for place, row in enumerate(rows):
            frame = row.view(whole)
            outline = scan_outline(frame) if row.pane else whole_outline
            try:
                lesion = recipe.lesion_of(row, whole.shape)
                square, mask = apply_geometry(
                    frame, lesion, recipe.geometry, recipe.channels, outline
                )
            except InputError as error:
                cropped.problems.append(Problem(row.number, str(error)))
                continue
            if recipe.masks:
                square = np.dstack(
                    [square, np.zeros_like(square[..., 0]) if mask is None else mask]
                )
            cropped.squares.append(square)
            record = FrameRecord(
                row=place,
                digest=frame_print["digest"].item(),
                number=number,
                source_size=_source_size(frame, recipe.geometry),
                texture=frame_texture(frame, lesion, outline),
                shape=shape_of(lesion),
                rectangle=is_rectangle(lesion),
                undivided=undivided,
            )
            cropped.records.append(record)
            cropped.prints.append((place, frame_print))


def _source_size(frame: Pixels, geometry: Geometry) -> tuple[int, int]:
    """Give the size of the frame, or of the user's box in it. A crop to a mask has none."""
    if geometry.roi:
        return 0, 0
    if isinstance(geometry.crop, str):
        return frame.shape[1], frame.shape[0]
    left, top, right, bottom = geometry.crop
    return right - left, bottom - top


def _crop_scan(recipe: Recipe, rows: list[Row], cropped: Cropped) -> None:
    from thoraxnet.data.volumes.planes import Scan, scans_for
    from thoraxnet.data.volumes.views import training_squares
    from thoraxnet.data.volumes.volume import volume_digest

    place_of = {id(row): place for place, row in enumerate(rows)}
    for group, volume in scans_for(rows, recipe.geometry):
        if isinstance(volume, str):
            cropped.problems.append(Problem(min(row.number for row in group), volume))
            continue
        scan = Scan(volume, recipe.geometry)
        scan_print = np.array((volume_digest(scan.image), 0), FINGERPRINT)
        firsts = {row.patient: place_of[id(row)] for row in reversed(group)}
        cropped.prints += [(place, scan_print) for place in firsts.values()]
        for row, found in zip(group, scan.places(group), strict=True):
            if isinstance(found, str):
                cropped.problems.append(Problem(row.number, found))
                continue
            if recipe.every_slice:
                squares = [*training_squares(scan.image, *found, recipe.geometry)]
            else:
                squares = [scan.cut(*found, with_mask=recipe.masks)]
            for square in squares:
                digest = digest_of(square[..., :-1] if recipe.masks else square)
                cropped.records.append(
                    FrameRecord(place_of[id(row)], digest, scan.padded(found[0]))
                )
            cropped.squares += squares
