"""A volume's mask, in any format, placed on the grid of its image."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.dicom_masks import is_drawn_on, read_dicom_mask, referenced
from thoraxnet.data.masks.dicom_seg import seg_segments, seg_volume
from thoraxnet.data.masks.grids import box_corners, clipped, onto_image, with_axes_of
from thoraxnet.data.masks.points import is_point_list, read_points
from thoraxnet.data.masks.rtstruct import chosen_contours, filled, structures
from thoraxnet.data.masks.segments import Segment, choose
from thoraxnet.data.masks.slicer_segments import read_segmentation
from thoraxnet.data.masks.values import filled_box, label_map
from thoraxnet.data.storage.files import reading
from thoraxnet.data.volumes.volume import read_volume, to_world


@dataclass(frozen=True)
class Outline:
    """A lesion's voxels in an image."""

    inside: np.ndarray
    """Booleans (z, y, x), in the smallest box that holds them all. Empty if the mask is."""
    start: np.ndarray
    """The image's index (x, y, z) of the box's first voxel."""

    @property
    def stop(self) -> np.ndarray:
        return self.start + self.inside.shape[::-1]

    @property
    def middle(self) -> np.ndarray:
        """The middle of its box, as a continuous index."""
        return (self.start + self.stop - 1) / 2

    @property
    def box(self) -> tuple[slice, ...]:
        """Give its place in the image's array."""
        return tuple(map(slice, self.start, self.stop))[::-1]

    def within(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Give the mask in a box of the image that holds all of it."""
        return np.pad(self.inside, np.column_stack([self.start - start, stop - self.stop])[::-1])


EMPTY = Outline(np.zeros((0, 0, 0), bool), np.zeros(3, int))


@dataclass(frozen=True)
class MaskReference:
    """What a mask says of the scan that it belongs to."""

    points: np.ndarray
    """(n, 3) world millimetres, whose bounding box holds the lesion."""
    series: frozenset[str] = frozenset()
    instances: frozenset[str] = frozenset()


def outline_of(values: np.ndarray, start: ArrayLike = 0) -> Outline:
    """Find where a (z, y, x) array is not zero. Its first voxel is the image's index `start`."""
    box = filled_box(values)
    return Outline(values[box] != 0, np.add([side.start for side in box[::-1]], start))


def box_around(outlines: Sequence[Outline]) -> tuple[np.ndarray, np.ndarray]:
    """Give the start and stop of the smallest box that holds all these outlines."""
    starts, stops = [one.start for one in outlines], [one.stop for one in outlines]
    return np.min(starts, axis=0), np.max(stops, axis=0)


def read_outline(path: Path, image: sitk.Image, segment: str = "") -> Outline:
    """Read the segment that a row names, on its image's voxels.

    The mask may be cropped, padded, stored with other axes or resampled, but not moved.
    """
    dataset = read_dicom_mask(path)
    if dataset is None:
        mask, drawn = read_on_its_grid(path, segment, image)
        with _about(path):
            placed = onto_image(drawn.inside, drawn.start, mask, image, same_scan=False)
            inside, start = clipped(*placed, image)
            return Outline(inside, start) if inside is drawn.inside else outline_of(inside, start)
    with reading(path, "mask", folders=True):
        same_scan = is_drawn_on(dataset, image)
        if dataset.Modality == "RTSTRUCT":
            if not (contours := chosen_contours(dataset, segment)):
                return EMPTY
            placed = filled(contours, image, same_scan=same_scan)
        else:
            if (stacked := seg_volume(dataset, segment)) is None:
                return EMPTY
            mask = with_axes_of(stacked, image)
            drawn = outline_of(sitk.GetArrayViewFromImage(mask))
            placed = onto_image(drawn.inside, drawn.start, mask, image, same_scan=same_scan)
        return outline_of(*clipped(*placed, image))


def read_on_its_grid(
    path: Path, segment: str = "", image: sitk.Image | None = None
) -> tuple[sitk.Image, Outline]:
    """Read a NIfTI, NRRD or MetaImage mask, and find a segment among the mask's own voxels.

    With its `image`, its axes are turned to run as the image's do.
    """
    if is_point_list(path):
        points = [*read_points(path)]
        with _about(path):
            choose(points, segment)
        raise InputError(f"{path} marks points, which give a position but no outline")
    if segmentation := read_segmentation(path):
        with _about(path):
            mask = segmentation.binary(segment)
        mask = mask if image is None else with_axes_of(mask, image)
        return mask, outline_of(sitk.GetArrayViewFromImage(mask))
    mask = read_volume(path, "mask")
    mask = mask if image is None else with_axes_of(mask, image)
    with _about(path):
        scan = None if image is None else sitk.GetArrayViewFromImage(image)
        found = label_map(sitk.GetArrayViewFromImage(mask), image=scan)
        start = np.array([side.start for side in found.box[::-1]])
        return mask, outline_of(found.inside(segment), start)


def volume_segments(path: Path) -> list[Segment]:
    """List the segments of a volume, a DICOM SEG or RTSTRUCT, or the points of a point list."""
    if is_point_list(path):
        return [*read_points(path)]
    if (dataset := read_dicom_mask(path)) is not None:
        with reading(path, "mask", folders=True):
            return seg_segments(dataset) if dataset.Modality == "SEG" else [*structures(dataset)]
    if segmentation := read_segmentation(path):
        return [*segmentation.places]
    mask = read_volume(path, "mask")
    with _about(path):
        return label_map(sitk.GetArrayViewFromImage(mask)).segments


def mask_reference(path: Path, segment: str = "") -> MaskReference:
    """Find where a mask's lesion lies, and which DICOM series it names, without its image."""
    dataset = read_dicom_mask(path)
    if dataset is None:
        return MaskReference(_corners(*read_on_its_grid(path, segment)))
    with reading(path, "mask", folders=True):
        points = np.zeros((0, 3))
        if dataset.Modality == "RTSTRUCT":
            drawn = chosen_contours(dataset, segment)
            points = np.vstack([points, *(contour for each in drawn for contour in each)])
        elif (mask := seg_volume(dataset, segment)) is not None:
            points = _corners(mask, outline_of(sitk.GetArrayViewFromImage(mask)))
        return MaskReference(points, *referenced(dataset))


def _corners(mask: sitk.Image, outline: Outline) -> np.ndarray:
    if not outline.inside.size:
        return np.zeros((0, 3))
    return to_world(mask, box_corners(outline.start, outline.stop - 1))


@contextmanager
def _about(path: Path) -> Iterator[None]:
    """Name the mask in a message about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"mask {path} cannot be used: {error}") from error
