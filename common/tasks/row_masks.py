"""A segmenter's mask for each row of a cohort, in one form for images and for CT."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from thoraxnet.data.cohort.cases import Row, by_image
from thoraxnet.data.console import say
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.outlining import Outlined, Outliner, outline_rows
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.parallel import with_progress
from thoraxnet.data.storage.atomic import replacing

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
    save: Callable[[Path], None]
    compare: Callable[[], Comparison]
    """Only for a row that has a true mask."""
    measurements: Mapping[str, float]


def image_masks(rows: Sequence[Row], recipe: Recipe, segmenter: Outliner) -> Iterator[RowMask]:
    """Outline images, each at its own size."""
    for found in outline_rows(rows, recipe, segmenter):
        yield RowMask(found.row, ".png", partial(_save, found), partial(_compare_image, found), {})


def _save(found: Outlined, path: Path) -> None:
    with replacing(path) as temporary:
        Image.fromarray(found.mask.astype(np.uint8) * 255).save(temporary, "PNG")


def _compare_image(found: Outlined) -> Comparison:
    assert found.row.mask
    truth = read_mask(found.row.mask, found.picture.shape, found.row.image, found.row.segment)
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


def _compare_scan(scan: "Scan", found: "OutlinedLesion", truth: "Outline | None") -> Comparison:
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
