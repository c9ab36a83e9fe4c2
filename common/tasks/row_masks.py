"""A segmenter's mask for each row of a cohort, in one form for images and for CT."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputSpec
from thoraxnet.data.cohort.cases import Row, by_image
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.outlining import Outlined, Outliner, outline_rows
from thoraxnet.data.parallel import with_progress

if TYPE_CHECKING:
    from thoraxnet.data.masks.volume_masks import Outline
    from thoraxnet.data.volumes.outlining import OutlinedLesion
    from thoraxnet.data.volumes.planes import Scan

AROUND = 5
"""In millimetres: a mask in CT is compared with the true one in their box, grown by this much."""


@dataclass(frozen=True)
class Comparison:
    """A mask beside the true one. Each array is (slices, rows, columns); an image is one slice."""

    pixels: np.ndarray
    mask: np.ndarray
    probability: np.ndarray
    truth: np.ndarray


@dataclass(frozen=True)
class RowMask:
    row: Row
    suffix: str
    save: Callable[[Path], None] | None
    """A segmenter that has learned boxes gives no mask to save."""
    compare: Callable[[], Comparison]
    """Only for a row that has a true mask."""
    measurements: Mapping[str, float | str]
    """More cells for its row: its box in an image, or its sizes in CT."""


def outlining_recipe(settings: ImageSettings, segmenter: InputSpec) -> Recipe:
    """Say how a trained segmenter reads each file."""
    recipe = settings.recipe(roi=False, bit_depth=segmenter.bit_depth)
    return replace(recipe, boxes=segmenter.annotation != "outlines")


def mask_name(row: Row, suffix: str, place: int = 1) -> str:
    """Name a mask by its image and row. The points of a list share a row, and are numbered."""
    stem = f"{row.image.stem.removesuffix('.nii')[:80]}_{row.number}"
    if row.pane:
        return f"masks/{stem}_pane{row.pane.index + 1}{suffix}"
    return f"masks/{stem}{suffix}" if place == 1 else f"masks/{stem}-{place}{suffix}"


def image_masks(rows: Sequence[Row], recipe: Recipe, segmenter: Outliner) -> Iterator[RowMask]:
    """Outline images, each at its own size."""
    for found in outline_rows(rows, recipe, segmenter):
        save, compare = None if found.boxes else found.save, partial(_compare_image, found, recipe)
        yield RowMask(found.row, ".png", save, compare, found.box_cells())


def _compare_image(found: Outlined, recipe: Recipe) -> Comparison:
    truth = recipe.lesion_of(found.row, found.picture.shape)
    assert truth is not None
    return Comparison(found.picture[None], found.mask[None], found.probability[None], truth[None])


def scan_masks(rows: Sequence[Row], recipe: Recipe, segmenter: Outliner) -> Iterator[RowMask]:
    """Outline lesions in CT, each from its position, or else from the middle of its mask's box."""
    from thoraxnet.data.volumes.measurements import measure  # ITK is slow to import
    from thoraxnet.data.volumes.outlining import ScanOutliner
    from thoraxnet.data.volumes.planes import Scan, scans_for
    from thoraxnet.data.volumes.positions import NEAR, SYSTEM, distance_to_box
    from thoraxnet.data.volumes.views import mask_volume
    from thoraxnet.data.volumes.volume import write_volume

    for of_image in with_progress(by_image(rows), "Outlining"):
        for group, volume in scans_for(of_image, recipe.geometry):
            if isinstance(volume, str):
                raise InputError(f"row {group[0].number}: {volume}")
            scan = Scan(volume, recipe.geometry)
            outliner = ScanOutliner(scan.image, recipe.geometry, segmenter)
            for row, place in zip(group, scan.places(group), strict=True):
                if isinstance(place, str):
                    raise InputError(f"row {row.number}: {place}")
                found = outliner.at(place[0])
                if row.position() and distance_to_box(scan.image, place[0], found.outline) > NEAR:
                    raise InputError(
                        f"row {row.number}: the position {row.position()} lies outside its scan; "
                        f"{SYSTEM}"
                    )
                if found.is_speck:
                    say(f"warning: row {row.number}: no lesion was found, so its mask is a speck")
                yield RowMask(
                    row,
                    ".nii.gz",
                    save=partial(write_volume, mask_volume(scan.image, found.outline)),
                    compare=partial(_compare_scan, scan, found, place[1]),
                    measurements=measure(scan.image, found.outline).cells(),
                )


def _compare_scan(scan: Scan, found: OutlinedLesion, truth: Outline | None) -> Comparison:
    assert truth is not None
    corners = [found.start, found.start + found.probability.shape[::-1]]
    if truth.inside.size:
        margin = np.ceil(AROUND / scan.spacing).astype(int)
        corners += [truth.start - margin, truth.stop + margin]
    start, stop = np.min(corners, axis=0).clip(0), np.minimum(np.max(corners, axis=0), scan.size)
    mask = found.outline.within(start, stop)
    around = np.column_stack([corners[0] - start, stop - corners[1]])[::-1]
    return Comparison(
        pixels=scan.geometry.levels(scan.voxels[tuple(map(slice, start, stop))[::-1]]),
        mask=mask,
        probability=np.pad(found.probability, around),
        truth=truth.within(start, stop) if truth.inside.size else np.zeros_like(mask),
    )
