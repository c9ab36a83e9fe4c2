"""Read the commonest NIfTI files straight into memory.

ITK takes two milliseconds to open any file, and needs a temporary copy of a compressed one. Where a
header leaves nothing to interpret, this gives the same image, to the last bit of its geometry.
"""

import ctypes
import io
import math
import struct
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import igzip

from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.compressed import BLOCK
from thoraxnet.data.volumes.nifti import HEADER_BYTES, require_one_volume

HEADER = struct.Struct("=i36x4h22xh4x4f16x3f3xB128x2h18f16x4s")
"""Its length, the axes, the voxels' type, spacing, offset and scaling, the units, and the forms."""
VOXEL_TYPES = {
    2: sitk.sitkUInt8,
    4: sitk.sitkInt16,
    8: sitk.sitkInt32,
    16: sitk.sitkFloat32,
    64: sitk.sitkFloat64,
    256: sitk.sitkInt8,
    512: sitk.sitkUInt16,
}
TURNS = {
    (0, 0, 0): (1, 1, 1),
    (1, 0, 0): (1, -1, -1),
    (0, 1, 0): (-1, 1, -1),
    (0, 0, 1): (-1, -1, 1),
}
"""The quaternions that keep each axis along the world's, and which way each then runs."""
MOST_COMPRESSION = 1032
"""The factor that gzip cannot pass."""
UNITS_MASK, UNKNOWN, MILLIMETRES = 7, 0, 2


def read_plain_nifti(path: Path) -> sitk.Image | None:
    """Read an unscaled 3D file whose axes are the world's, or return None for any other."""
    with (igzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        if len(header := file.read(HEADER_BYTES)) < HEADER_BYTES:
            return None
        length, axes, *fields, magic = HEADER.unpack(header)
        size, code, (handedness, *spacing) = fields[:3], fields[3], fields[4:8]
        offset, slope, intercept, units = fields[8:12]
        is_plain = (length, axes, magic) == (HEADER_BYTES, 3, b"n+1\0") and code in VOXEL_TYPES
        is_plain &= min(size) > 0 and min(spacing) > 0 and HEADER_BYTES < offset < BLOCK
        is_plain &= math.isnan(slope) or (slope in (0, 1) and intercept == 0)
        is_plain &= units & UNITS_MASK in (UNKNOWN, MILLIMETRES)
        if not is_plain or not (placement := _placement(fields[12:], spacing, handedness)):
            return None
        require_one_volume(size, 1)
        if math.prod(size) > MOST_COMPRESSION * path.stat().st_size:  # before it takes the memory
            raise InputError("it is cut off")
        file.read(int(offset) - HEADER_BYTES)
        volume = sitk.Image(size, VOXEL_TYPES[code])
        # SimpleITK lends its memory only for reading, and a copy would double a scan's.
        view = sitk.GetArrayViewFromImage(volume)
        memory = (ctypes.c_char * view.nbytes).from_address(view.ctypes.data)
        if file.readinto(memory) < view.nbytes:
            raise InputError("it is cut off")
        while file.read(io.DEFAULT_BUFFER_SIZE):  # a compressed file's checksum comes last
            pass
    if view.dtype.kind == "f":
        for plane in np.frombuffer(memory, view.dtype).reshape(view.shape):
            plane[np.isinf(plane)] = np.nan
    (right, front, up), (x, y, z) = placement
    volume.SetSpacing(spacing)
    volume.SetOrigin((0 - x, 0 - y, z))  # NIfTI's world is RAS, and ITK's is LPS
    volume.SetDirection((-right, 0, 0, 0, -front, 0, 0, 0, up))
    return volume


def _placement(
    forms: list[float], spacing: list[float], handedness: float
) -> tuple[tuple[float, ...], ...] | None:
    """Return each axis's sign and the origin, if the header's one or two forms say just that."""
    qform_code, sform_code, rows = forms[0], forms[1], forms[8:]
    found: set[tuple[tuple[float, ...], ...]] = set()
    if qform_code:
        if not (signs := TURNS.get(tuple(map(abs, forms[2:5])))):  # type: ignore[arg-type]
            return None
        found.add(((*signs[:2], -signs[2] if handedness < 0 else signs[2]), tuple(forms[5:8])))
    if sform_code:
        if any(rows[place] for place in (1, 2, 4, 6, 8, 9)) or [*map(abs, rows[::5])] != spacing:
            return None
        found.add((tuple(math.copysign(1, step) for step in rows[::5]), tuple(rows[3::4])))
    return found.pop() if len(found) == 1 else None
