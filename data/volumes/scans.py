"""Read the scan that each row means: its series, the even part around its lesion, and no NaN."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError, counted
from thoraxnet.data.storage.files import reading
from thoraxnet.data.volumes.hounsfield import AIR, not_hounsfield
from thoraxnet.data.volumes.lesions import Lesion, cube_around
from thoraxnet.data.volumes.nifti import affine_of, at_qform
from thoraxnet.data.volumes.volume import (
    holds_dicom,
    read_volume,
    to_voxels,
    to_world,
    with_geometry,
)

CLEAR_OF_NAN = 5
"""In millimetres: how far from a lesion's box the voxels that are no number must stay."""
REMEDY = (
    "Convert them. Other values serve only a network with their range as --data.window, or "
    "features with a parameter file of your own"
)

Group = tuple[list[Row], sitk.Image | str]
"""Some rows, with their volume or else with what is wrong."""


def read_scans(rows: Sequence[Row], *, hounsfield: bool, depth: float = 0) -> Iterator[Group]:
    """Read the image that these rows share, and yield each volume in it with the rows that mean it.

    Args:
        rows: They all name one file or folder.
        hounsfield: Whether to refuse values that cannot be Hounsfield units.
        depth: The millimetres above and below a lesion's centre that the caller will read.
    """
    path = rows[0].image
    try:
        with reading(path, "image", folders=True):
            dicom = holds_dicom(path)
        groups = _dicom_volumes(rows, depth) if dicom else _file_volumes(rows)
    except InputError as error:
        groups = iter([(list(rows), str(error))])
    for group, volume in groups:
        if isinstance(volume, str):
            yield group, volume
        elif hounsfield and (why := not_hounsfield(volume)):
            yield group, f"image {path}: {why}. {REMEDY}"
        else:
            yield from _without_nan(group, volume, hounsfield=hounsfield)


def _file_volumes(rows: Sequence[Row]) -> Iterator[Group]:
    """Read one file. A mask that was drawn on a NIfTI file's qform keeps the file there."""
    volume = read_volume(rows[0].image)
    if (moved := at_qform(volume)) is None:
        return iter([(list(rows), volume)])

    def on_qform(lesion: Lesion) -> bool:
        if lesion.is_drawn_on(affine_of(volume)):  # the two may lie whole voxels apart
            return lesion.has_affine(affine_of(moved))
        return lesion.is_drawn_on(affine_of(moved))

    return _each_choice(rows, on_qform, lambda chosen: moved if chosen else volume)


def _dicom_volumes(rows: Sequence[Row], depth: float) -> Iterator[Group]:
    from thoraxnet.data.volumes.series import read_series
    from thoraxnet.data.volumes.studies import Part, choose_part, series_at

    path = rows[0].image
    with reading(path, "image", folders=True):
        found = series_at(path)

    def read(part: Part) -> sitk.Image:
        with reading(path, "image", folders=True):
            return read_series(
                part.series.slices[part.start : part.stop], fill_gaps=not part.series.is_even
            )

    return _each_choice(rows, lambda lesion: choose_part(found, lesion, depth), read)


def _without_nan(rows: list[Row], volume: sitk.Image, *, hounsfield: bool) -> Iterator[Group]:
    """Refuse the rows with NaN or infinity at their lesion, and make it air for the others."""
    voxels = sitk.GetArrayViewFromImage(volume)
    if voxels.dtype.kind != "f" or all(np.isfinite(plane).all() for plane in voxels):
        yield rows, volume
        return
    known = np.isfinite(voxels)
    margin = CLEAR_OF_NAN / np.array(volume.GetSpacing())
    middle = to_world(volume, np.subtract(volume.GetSize(), 1) / 2)

    def require_numbers(lesion: Lesion) -> None:
        indices = to_voxels(volume, lesion.points if len(lesion.points) else cube_around(middle))
        start = np.ceil(indices.min(axis=0) - margin - 1e-3).clip(0).astype(int)
        stop = np.floor(indices.max(axis=0) + margin + 1 + 1e-3).clip(0).astype(int)
        if count := int((~known[tuple(map(slice, start, stop))[::-1]]).sum()):
            raise InputError(
                f"it has NaN or infinity in {counted(count, 'voxel')} in the lesion or within "
                f"{CLEAR_OF_NAN} mm of its box; export the scan again with all its values"
            )

    def filled(_: None) -> sitk.Image:
        outside = AIR if hounsfield else voxels.min(where=known, initial=0)
        return with_geometry(np.where(known, voxels, outside), volume)

    yield from _each_choice(rows, require_numbers, filled)


def _each_choice[Choice: Hashable](
    rows: Sequence[Row], choose: Callable[[Lesion], Choice], read: Callable[[Choice], sitk.Image]
) -> Iterator[Group]:
    """Group rows by what is chosen for their lesions, and read each choice once."""
    groups = defaultdict(list)
    for row in rows:
        try:
            groups[choose(Lesion(row))].append(row)
        except InputError as error:
            yield [row], f"image {row.image}: {error}"
    for choice, group in groups.items():
        try:
            yield group, read(choice)
        except InputError as error:
            yield group, str(error)
