"""CT volumes and their masks, with their place in the scanner's millimetres."""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.atomic import replacing
from thoraxnet.data.compressed import verified
from thoraxnet.data.errors import InputError
from thoraxnet.data.files import READERS, data_file, is_dicom, reading, volume_suffix
from thoraxnet.data.fingerprints import exact_print
from thoraxnet.data.pixels import MAX_VOXELS, spread

LARGE = 1 << 20
"""In bytes. A smaller file unpacks within a second, whatever it holds."""
FLATTEST = 20
"""In Hounsfield units. Noise alone spans more."""
SLACK = 0.05
"""In voxels: how far a mask's grid may lie from its image's. File formats round their origins."""

sitk.ProcessObject.SetGlobalWarningDisplay(False)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # files are read side by side instead


def read_volume(path: Path, kind: str = "image") -> sitk.Image:
    """NIfTI, NRRD, MetaImage, a DICOM series' folder or one DICOM slice, always in 3D."""
    with reading(path, kind, folders=True):
        if path.is_dir() or is_dicom(path):
            from thoraxnet.data.series import read_series, slices_at

            return read_series(slices_at(path))
        if not volume_suffix(path):
            raise InputError("it is no volume; give NIfTI, NRRD, MHD, MHA or a DICOM series")
        if (data := data_file(path)) and not data.is_file():
            raise InputError(f"its data file {data} does not exist")
        try:
            return _read(path)
        except RuntimeError as error:  # ITK's messages open with a path in its own source
            cause = re.split(r"ERROR: (?:\w+\(\w+\): )?", str(error))[-1].strip()
            cut_off = cause.endswith("Success")  # the system's word for a read that came up short
            raise InputError("it is cut off" if cut_off else " ".join(cause.split())) from error


def _read(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(READERS[volume_suffix(path)])
    if path.stat().st_size > LARGE:  # refuse before unpacking
        _size(reader, path)
    with verified(path) as plain:
        size = _size(reader, plain)
        if volume_suffix(plain) == ".nii":  # ITK would fill a file that was cut off with zeros
            offset, bits = (int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
            if plain.stat().st_size < offset + math.prod(size) * bits // 8:
                raise InputError("it is cut off")
        volume = reader.Execute()
    if len(size) > 3:
        return volume[(slice(None),) * 3 + (0,) * (len(size) - 3)]
    return volume if len(size) == 3 else sitk.JoinSeries([volume])


def _size(reader: sitk.ImageFileReader, path: Path) -> tuple[int, ...]:
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size = reader.GetSize()
    if math.prod(size) > MAX_VOXELS:
        raise InputError(f"{size} is past the limit of {MAX_VOXELS:,} voxels")
    if reader.GetNumberOfComponents() > 1 or math.prod(size[3:]) > 1:
        raise InputError("it holds several volumes or channels; save one as a file of its own")
    return size


def write_volume(volume: sitk.Image, path: Path) -> None:
    with replacing(path, volume_suffix(path)) as partial:
        try:
            sitk.WriteImage(volume, str(partial), useCompression=True)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written; check that the disk has room") from error


def to_voxels(volume: sitk.Image, world: np.ndarray) -> np.ndarray:
    """Points in millimetres, (..., 3), to continuous indices (x, y, z)."""
    return (world - volume.GetOrigin()) @ np.linalg.inv(_steps(volume)).T


def locate(volume: sitk.Image, world: tuple[float, ...], reach: float) -> np.ndarray:
    """A position's continuous index. It may lie up to `reach` millimetres outside."""
    place = np.round(volume.TransformPhysicalPointToContinuousIndex(world), 4)
    beyond = (np.maximum(-place, place + 1 - volume.GetSize()) * volume.GetSpacing()).max()
    if beyond > reach:
        raise InputError(
            f"the position {world} lies {beyond:.0f} mm outside its scan; x, y and z are world "
            "millimetres, as ITK and DICOM give them"
        )
    return place


def to_world(volume: sitk.Image, voxels: np.ndarray) -> np.ndarray:
    return voxels @ _steps(volume).T + volume.GetOrigin()


def _steps(volume: sitk.Image) -> np.ndarray:
    return np.reshape(volume.GetDirection(), (3, 3)) * volume.GetSpacing()


def with_geometry(voxels: np.ndarray, like: sitk.Image) -> sitk.Image:
    """An array of (z, y, x) that starts where `like` does."""
    volume = sitk.GetImageFromArray(voxels)
    volume.SetOrigin(like.GetOrigin())
    volume.SetSpacing(like.GetSpacing())
    volume.SetDirection(like.GetDirection())
    return volume


def region(volume: sitk.Image, start: np.ndarray, stop: np.ndarray) -> sitk.Image:
    """The part between two indices (x, y, z), as far as the volume reaches."""
    start, stop = np.maximum(start, 0), np.minimum(stop, volume.GetSize())
    return sitk.RegionOfInterest(volume, (stop - start).tolist(), start.tolist())


def upright(volume: sitk.Image) -> sitk.Image:
    """Stored as DICOM's axes run: to the patient's left, back and head."""
    turned = not (np.reshape(volume.GetDirection(), (3, 3)).diagonal() > 0.71).all()
    return sitk.DICOMOrient(volume, "LPS") if turned else volume


def volume_print(volume: sitk.Image) -> np.ndarray:
    """The same in any format, voxel type and order of the axes. A few slices tell scans apart."""
    turned = upright(volume)
    voxels = sitk.GetArrayViewFromImage(turned)
    return exact_print(voxels[spread(len(voxels), 9)].astype(np.float32))


def not_hounsfield(volume: sitk.Image) -> str:
    """Why its values cannot be Hounsfield units, or nothing."""
    voxels = sitk.GetArrayViewFromImage(volume)
    sample = voxels[spread(len(voxels), 9)]
    low, high = float(sample.min()), float(sample.max())
    why = f"its values run from {low:g} to {high:g}, so they are not Hounsfield units"
    return "" if low < 0 and high - low >= FLATTEST else why
