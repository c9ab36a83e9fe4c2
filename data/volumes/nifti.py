"""What ITK refuses or misreads in NIfTI: NIfTI-2, skewed directions, the sform, and NaN."""

import gzip
import itertools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import MAX_VOXELS

FLOAT_TYPES = {"16": "f4", "64": "f8"}
"""The voxel types that can hold NaN, by their codes in NIfTI."""
HEADER_BYTES = 348
RAS_TO_LPS = np.array([[-1], [-1], [1]])
MILLIMETRES = {"meter": 1000, "micron": 0.001}
SAME_PLACE = 0.1
"""In voxels: how far two placements of a volume may differ and still count as one."""
ROUNDING = 0.002
"""The cosine between two axes that rounding their directions to three decimals can leave."""
TILTED = (
    "its slices are sheared, as by a tilted gantry; resample it to an upright grid, as dcm2niix "
    "does from DICOM"
)
QFORM = "thoraxnet_qform"
"""The metadata key for the placement that ITK gives a file whose sform says otherwise."""


def require_one_volume(size: Sequence[int], channels: int) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{tuple(size)} is past the limit of {MAX_VOXELS:,} voxels")
    if channels > 1 or math.prod(size[3:]) > 1:
        raise InputError("it holds several volumes or channels; save one as a file of its own")


def is_version_2(path: Path) -> bool:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        return file.read(7)[4:] == b"n+2"


def require_readable(path: Path) -> None:
    """Refuse, from its header alone, a file that is too large or holds more than one volume."""
    stored = _load(path)
    require_one_volume(stored.shape, len(stored.get_data_dtype()))


def spacing_of(path: Path) -> tuple[float, ...]:
    stored = _load(path)
    return tuple(np.linalg.norm(_in_lps_millimetres(stored.affine, stored)[:, :3], axis=0).tolist())


def read_with_nibabel(path: Path) -> sitk.Image:
    """Read an unpacked NIfTI-1 or NIfTI-2 file, placed by its sform or else by its qform."""
    require_readable(path)
    stored = _load(path)
    length = math.prod(stored.shape) * stored.get_data_dtype().itemsize
    if path.stat().st_size < stored.dataobj.offset + length:
        raise InputError("it is cut off")
    scaled = (stored.dataobj.slope, stored.dataobj.inter) != (1, 0)
    values = np.asarray(stored.dataobj, np.float32 if scaled else None)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    volume = sitk.GetImageFromArray(values.reshape((*values.shape, 1, 1)[:3]).T)
    if stored.header["sform_code"] or stored.header["qform_code"]:
        place(volume, _in_lps_millimetres(stored.affine, stored))
    else:
        place(volume, np.eye(3, 4) * (*stored.header["pixdim"][1:4], 1))
    return volume


def with_nan_restored(volume: sitk.Image, path: Path, offset: int, float_type: str) -> sitk.Image:
    """Put NaN back into the voxels where the file has no number, which ITK reads as 0."""
    voxels = sitk.GetArrayViewFromImage(volume)
    order = "<" if np.fromfile(path, "<i4", 1)[0] == HEADER_BYTES else ">"
    known = np.isfinite(np.memmap(path, order + float_type, "r", offset, voxels.shape))
    if known.all():
        return volume
    restored = sitk.GetImageFromArray(np.where(known, voxels, np.nan))
    restored.CopyInformation(volume)
    return restored


def prefer_sform(volume: sitk.Image, rough_sform: np.ndarray, path: Path) -> None:
    """Move a volume to where its sform puts it, if ITK placed it elsewhere.

    `rough_sform` has the few digits that ITK reports, so most files need no second reading.
    """
    by_itk = affine_of(volume)
    if not np.linalg.det(rough_sform[:, :3]) or _agree(volume, rough_sform * RAS_TO_LPS, by_itk):
        return
    stored = _load(path)
    sform = _in_lps_millimetres(stored.get_sform(), stored)
    if not _agree(volume, sform, by_itk):
        place(volume, sform)
        volume.SetMetaData(QFORM, json.dumps(by_itk.tolist()))


def at_qform(volume: sitk.Image) -> sitk.Image | None:
    """Place a volume as ITK, and so 3D Slicer, does. Return None if it lies there already."""
    if not volume.HasMetaDataKey(QFORM):
        return None
    moved = sitk.Image(volume)
    place(moved, np.array(json.loads(volume.GetMetaData(QFORM))))
    return moved


def affine_of(volume: sitk.Image) -> np.ndarray:
    """Give the 3×4 matrix that takes a voxel's index to world millimetres."""
    steps = np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing()
    return np.column_stack([steps, volume.GetOrigin()])


def place(volume: sitk.Image, affine: np.ndarray) -> None:
    """Set a volume's geometry from a 3×4 matrix, with its axes at exact right angles."""
    direction, triangle = np.linalg.qr(affine[:, :3])
    direction, spacing = direction * np.sign(triangle.diagonal()), np.abs(triangle.diagonal())
    if not (spacing > 0).all():
        raise InputError("its header gives its voxels no size")
    shear = np.abs(np.triu(triangle, 1))
    drift = (shear @ np.subtract(volume.GetSize(), 1)).max()
    if (shear / spacing).max() > ROUNDING and drift > spacing[:2].max():
        raise InputError(TILTED)
    volume.SetOrigin(affine[:, 3].tolist())
    volume.SetSpacing(spacing.tolist())
    volume.SetDirection(direction.ravel().tolist())


def _agree(volume: sitk.Image, first: np.ndarray, second: np.ndarray) -> bool:
    corners = np.array([*itertools.product(*((0, size - 1) for size in volume.GetSize()), [1])])
    return np.abs(corners @ (first - second).T).max() <= SAME_PLACE * min(volume.GetSpacing())


def _in_lps_millimetres(affine: np.ndarray, stored: Any) -> np.ndarray:
    return affine[:3] * RAS_TO_LPS * MILLIMETRES.get(stored.header.get_xyzt_units()[0], 1)


def _load(path: Path) -> Any:
    import nibabel

    try:
        return nibabel.load(path, mmap=False)
    except nibabel.filebasedimages.ImageFileError as error:
        raise InputError("it has no NIfTI header") from error
