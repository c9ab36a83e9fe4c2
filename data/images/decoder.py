"""A pydicom plugin that decodes compressed DICOM frames with the GDCM inside SimpleITK.

It adds lossless and 12-bit JPEG, JPEG-LS and HTJ2K. pydicom's own choice for the first two,
pylibjpeg-libjpeg, is under the GPL.
"""

import io
from functools import cache
from pathlib import Path

import pydicom
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.compressed import temporary_copy

SYNTAXES = (
    *(uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1),
    *(uid.JPEGLSLossless, uid.JPEGLSNearLossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
)
END_OF_IMAGE = b"\xff\xd9"
UNCOMPRESSED = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
"""By whether a file's types are implicit, and whether it is little-endian."""


def read_dicom(path: Path) -> pydicom.Dataset:
    """Read a DICOM file so that pydicom can decode its pixels, also if it has no preamble."""
    add_decoder()
    dataset = pydicom.dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = map(bool, dataset.original_encoding)
        dataset.file_meta.TransferSyntaxUID = UNCOMPRESSED[implicit, little_endian]
    return dataset


@cache
def add_decoder() -> None:
    """Let pydicom fall back on this plugin, after any other that is installed."""
    for syntax in SYNTAXES:
        get_decoder(syntax).add_plugin("SimpleITK", (__name__, decode_frame.__name__))


def is_available(syntax: str) -> bool:
    """Tell pydicom which transfer syntaxes this plugin decodes."""
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame to its stored values.

    ITK gets a file with nothing but the frame, so it applies no rescaling, palette or inversion.
    """
    import SimpleITK as sitk

    if END_OF_IMAGE not in frame:  # GDCM would make up the rest
        raise InputError("its compressed pixels are cut off")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("GDCMImageIO")
    with temporary_copy(_as_file(frame, runner), ".dcm") as path:
        reader.SetFileName(str(path))
        try:
            image = reader.Execute()
        except RuntimeError as error:
            raise InputError("its compressed pixels are damaged") from error
    runner.set_option("planar_configuration", 0)
    return sitk.GetArrayViewFromImage(image).astype(runner.pixel_dtype).tobytes()


def _as_file(frame: bytes, runner: DecodeRunner) -> io.BytesIO:
    bare = pydicom.Dataset()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = runner.transfer_syntax
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, uid.generate_uid()
    bare.Rows, bare.Columns = runner.rows, runner.columns
    bare.SamplesPerPixel, bare.PlanarConfiguration = runner.samples_per_pixel, 0
    bare.PhotometricInterpretation = "RGB" if runner.samples_per_pixel > 1 else "MONOCHROME2"
    bare.BitsAllocated, bare.BitsStored = runner.bits_allocated, runner.bits_stored
    bare.HighBit, bare.PixelRepresentation = runner.bits_stored - 1, runner.pixel_representation
    bare.add_new("PixelData", "OB", encapsulate([frame]))
    file = io.BytesIO()
    bare.save_as(file, enforce_file_format=True)
    file.seek(0)
    return file
