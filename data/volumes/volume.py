"""CT volumes and their masks, with their place in the scanner's millimetres."""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import digest_of, spread
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.storage.files import READERS, data_file, is_dicom, reading, volume_suffix
from thoraxnet.data.volumes import nifti
from thoraxnet.data.volumes.compressed import verified
from thoraxnet.data.volumes.plain_nifti import read_plain_nifti

X, Y, Z = range(3)
"""The axes, as ITK orders them. An array has them in reverse."""
MODALITY_KEY, SERIES_KEY, FRAME_OF_REFERENCE_KEY = "0008|0060", "0020|000e", "0020|0052"
ACQUISITION_KEYS = {
    "SliceThickness": "0018|0050",
    "ConvolutionKernel": "0018|1210",
    "Manufacturer": "0008|0070",
}
DICOM_KEYS = (MODALITY_KEY, SERIES_KEY, FRAME_OF_REFERENCE_KEY, *ACQUISITION_KEYS.values())
"""The attributes that a volume from DICOM keeps in its metadata, as ITK spells them."""
NIFTI = (".nii", ".nii.gz")
LARGE = 1 << 20
"""In bytes. A smaller file unpacks within a second, whatever it holds."""
SLACK = 0.05
"""In voxels: how far a mask's grid may lie from its image's. File formats round their origins."""

sitk.ProcessObject.SetGlobalWarningDisplay(False)
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # files are read side by side instead


def read_volume(path: Path, kind: str = "image") -> sitk.Image:
    """Read NIfTI, NRRD, MetaImage or DICOM as a 3D image, with its values as they are stored.

    `scans.read_scans` reads a row's image, whose lesion may choose among the series of a study.
    """
    with reading(path, kind, folders=True):
        if holds_dicom(path):
            from thoraxnet.data.volumes.series import read_series
            from thoraxnet.data.volumes.studies import choose_series, series_at

            return read_series(choose_series(series_at(path)).slices)
        if not volume_suffix(path):
            raise InputError("it is not a volume; give NIfTI, NRRD, MHD, MHA or a DICOM series")
        if (data := data_file(path)) and not data.is_file():
            raise InputError(f"its data file {data} does not exist")
        try:
            return _read(path)
        except RuntimeError as error:  # ITK's messages open with a path in its own source
            cause = re.split(r"ERROR: (?:\w+\(\w+\): )?", str(error))[-1].strip()
            cut_off = cause.endswith("Success")  # the system's word for a read that came up short
            raise InputError("it is cut off" if cut_off else " ".join(cause.split())) from error


def read_affine(path: Path, kind: str) -> np.ndarray:
    """Read the 3×4 matrix that places a volume's file, which may have layers if it is no NIfTI."""
    if volume_suffix(path) not in NIFTI:
        with reading(path, kind):
            header = _reader_for(path)
            header.SetFileName(str(path))
            header.ReadImageInformation()
        if header.GetDimension() == 3:
            return nifti.affine_of(header)
    return nifti.affine_of(read_volume(path, kind))


def read_spacing(path: Path) -> tuple[float, ...]:
    """Read the size of a voxel from the header of a NIfTI, NRRD or MetaImage file."""
    reader = _reader_for(path)
    if volume_suffix(path) not in NIFTI:
        _read_header(reader, path)
    elif not _itk_reads(reader, path):
        return nifti.spacing_of(path)
    return reader.GetSpacing()[:3]


def holds_dicom(path: Path) -> bool:
    return path.is_dir() or is_dicom(path)


def _reader_for(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(READERS[volume_suffix(path)])
    return reader


def _read(path: Path) -> sitk.Image:
    if volume_suffix(path) in NIFTI:
        plain = read_plain_nifti(path)
        return _read_nifti(_reader_for(path), path) if plain is None else plain
    reader = _reader_for(path)
    _read_header(reader, path)
    with verified(path):
        return _in_3d(reader.Execute())


def _read_nifti(reader: sitk.ImageFileReader, path: Path) -> sitk.Image:
    """Read with ITK, which is faster, and turn to nibabel for what ITK refuses or misreads."""
    if path.stat().st_size > LARGE and not _itk_reads(reader, path):  # refuse before unpacking
        nifti.require_readable(path)
    with verified(path) as plain:
        if not _itk_reads(reader, plain):
            return nifti.read_with_nibabel(plain)
        offset, bits = (int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
        if plain.stat().st_size < offset + math.prod(reader.GetSize()) * bits // 8:
            raise InputError("it is cut off")  # ITK would fill it with zeros
        volume = _in_3d(reader.Execute())
        if float_type := nifti.FLOAT_TYPES.get(reader.GetMetaData("datatype")):
            volume = nifti.with_nan_restored(volume, plain, offset, float_type)
        if reader.GetDimension() > 2 and reader.GetMetaData("sform_code") != "0":
            rows = [reader.GetMetaData(f"srow_{axis}").split() for axis in "xyz"]
            nifti.prefer_sform(volume, np.array(rows, float), plain)
        return volume


def _itk_reads(reader: sitk.ImageFileReader, path: Path) -> bool:
    """Read a NIfTI header with ITK, and tell whether it could."""
    if nifti.is_version_2(path):  # ITK would also print an error
        return False
    try:
        _read_header(reader, path)
    except RuntimeError:
        return False
    return True


def _read_header(reader: sitk.ImageFileReader, path: Path) -> None:
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    nifti.require_one_volume(reader.GetSize(), reader.GetNumberOfComponents())


def _in_3d(volume: sitk.Image) -> sitk.Image:
    """Drop a channel axis and further axes of size 1, or add the third axis to a slice."""
    if "vector" in volume.GetPixelIDTypeAsString():
        volume = sitk.VectorIndexSelectionCast(volume, 0)
    if (axes := volume.GetDimension()) > 3:
        return volume[(slice(None),) * 3 + (0,) * (axes - 3)]
    return volume if axes == 3 else sitk.JoinSeries([volume])


def write_volume(volume: sitk.Image, path: Path) -> None:
    with replacing(path, volume_suffix(path)) as partial:
        try:
            sitk.WriteImage(volume, str(partial), useCompression=True)
        except RuntimeError as error:
            raise OSError(f"{path} could not be written; check that the disk has room") from error


def to_voxels(volume: sitk.Image, world: np.ndarray) -> np.ndarray:
    """Turn points in millimetres, (..., 3), into continuous indices (x, y, z)."""
    return (world - volume.GetOrigin()) @ np.linalg.inv(_steps(volume)).T


def locate(volume: sitk.Image, world: tuple[float, ...], reach: float) -> np.ndarray:
    """Find a position's continuous index. It may lie up to `reach` millimetres outside."""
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
    return nifti.affine_of(volume)[:, :3]


def with_geometry(
    voxels: np.ndarray, like: sitk.Image, start: np.ndarray | None = None
) -> sitk.Image:
    """Make a volume of a (z, y, x) array on the grid of `like`, from its index `start` or 0."""
    volume = sitk.GetImageFromArray(voxels)
    volume.SetOrigin(like.GetOrigin() if start is None else to_world(like, start).tolist())
    volume.SetSpacing(like.GetSpacing())
    volume.SetDirection(like.GetDirection())
    return volume


def region(volume: sitk.Image, start: np.ndarray, stop: np.ndarray) -> sitk.Image:
    """Cut out the part between two indices (x, y, z), as far as the volume reaches."""
    start, stop = np.maximum(start, 0), np.minimum(stop, volume.GetSize())
    return sitk.RegionOfInterest(volume, (stop - start).tolist(), start.tolist())


def upright(volume: sitk.Image) -> sitk.Image:
    """Turn a volume's axes as DICOM's run: to the patient's left, back and head."""
    if (np.reshape(volume.GetDirection(), (3, 3)).diagonal() > 0.71).all():
        return volume
    turned = sitk.DICOMOrient(volume, "LPS")
    for key in filter(volume.HasMetaDataKey, DICOM_KEYS):  # ITK's filters drop them
        turned.SetMetaData(key, volume.GetMetaData(key))
    return turned


def volume_digest(volume: sitk.Image) -> bytes:
    """Give a digest of nine slices of a scan, alike in any format, voxel type and order of axes.

    Noise makes each slice of a real scan unique. Checkpoints hold these digests.
    """
    turned = upright(volume)
    voxels = sitk.GetArrayViewFromImage(turned)
    return digest_of(voxels[spread(len(voxels), 9)].astype(np.float32))
