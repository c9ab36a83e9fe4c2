"""Read each row's image and outline for the engines, and refuse what they cannot measure."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import Outline, read_outline, volume_segments
from thoraxnet.data.storage.files import is_volume
from thoraxnet.data.volumes.scans import Group, read_scans

TOMOGRAPHY = ("CT", "MR", "PT", "NM")
"""The modalities whose DICOM files are read as volumes."""


def is_flat(path: Path) -> bool:
    """Tell whether a file is a 2D image."""
    return path.is_file() and not is_volume(path, TOMOGRAPHY)


def read_images(rows: Sequence[Row], *, hounsfield: bool) -> Iterable[Group]:
    """Read the file that these rows share. Give each image in it, or its fault, with its rows."""
    try:
        if not is_flat(rows[0].image):
            return read_scans(rows, hounsfield=hounsfield)
    except InputError as error:
        return [(list(rows), str(error))]
    if hounsfield:
        fault = f"image {rows[0].image} is a 2D image, and these settings are for CT volumes"
        return [(list(rows), fault)]
    return (([row], _slice_of(row)) for row in rows)


def read_lesion(row: Row, image: sitk.Image, label: int | None) -> Outline:
    """Read a row's outline. A parameter file's `label` serves the rows that name no segment."""
    if (mask := row.mask) is None:
        raise InputError("it has no mask, and features are measured inside one")
    flat = is_flat(row.image)

    def read(segment: str) -> Outline:
        if not flat:
            return read_outline(mask, image, segment)
        from thoraxnet.data.radiomics.flat_images import read_slice_outline

        return read_slice_outline(mask, image, row.image, segment)

    try:
        outline = read(row.segment or str(label or ""))
    except InputError:
        # Most parameter files say `label: 1`, whatever value their masks' one segment has.
        if row.segment or label != 1 or (not flat and len(volume_segments(mask)) != 1):
            raise
        outline = read("")
    if outline.inside.size <= 1:
        raise InputError(
            f"mask {mask} {'has only one voxel' if outline.inside.size else 'is empty'}"
        )
    if not flat and (position := row.position()):
        from thoraxnet.data.volumes.positions import require_inside_mask  # OpenCV is slow to import

        require_inside_mask(image, position, outline)
    return outline


def require_eight_bits(image: sitk.Image) -> None:
    """Refuse an image whose values are on another scale than 0 to 255."""
    voxels = sitk.GetArrayViewFromImage(image)
    low, high = float(voxels.min()), float(voxels.max())
    if low < 0 or high > 255:
        raise InputError(
            f"its image runs from {low:g} to {high:g}, and these settings are for 2D images from 0 "
            "to 255; save it with 8 bits, or measure and train with a parameter file of your own"
        )


def span_of(image: sitk.Image, outline: Outline, settings: dict[str, Any]) -> float:
    """Measure the range of a lesion's values, and refuse an image that spans less than a bin."""
    voxels = sitk.GetArrayViewFromImage(image)
    inside = voxels[outline.box][outline.inside]
    scale = settings["normalizeScale"] / (voxels.std() or 1) if settings["normalize"] else 1
    span, width = (float(inside.max()) - float(inside.min())) * scale, settings["binWidth"]
    if span < width and not settings["binCount"]:
        low, high = float(voxels.min()), float(voxels.max())
        if (high - low) * scale < width:
            raise InputError(
                f"its image runs from {low:g} to {high:g}, which is one grey level at a binWidth "
                f"of {width}; use Hounsfield units, or a smaller binWidth"
            )
    return float(span)


def _slice_of(row: Row) -> sitk.Image | str:
    from thoraxnet.data.radiomics.flat_images import read_as_slice

    try:
        return read_as_slice(row)
    except InputError as error:
        return str(error)
