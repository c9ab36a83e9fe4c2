"""DICOM ultrasound to 8-bit frames."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from thoraxnet.data.errors import InputError
from thoraxnet.data.pixels import Pixels, check_size, spread, to_uint8


def read_dicom(path: Path, limit: int) -> list[Pixels]:
    """Decode only the frames that are wanted: grey, RGB, any YBR, or palette colour."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise InputError("it holds no DICOM picture")
    if header.get("Modality") == "CT" or header.get("PixelRepresentation") == 1:
        raise InputError("it holds CT or signed values; only ultrasound and screenshots are read")
    check_size(header.Columns, header.Rows)
    count = int(header.get("NumberOfFrames") or 1)
    return [_displayed(pixel_array(path, index=index), header) for index in spread(count, limit)]


def _displayed(values: np.ndarray, header: pydicom.Dataset) -> Pixels:
    """pydicom has already turned YBR into RGB."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, header)[..., :3]
        # Some scanners put 8-bit entries in a table that they declare as 16-bit.
        return to_uint8(colours, 65535 if colours.max() > 255 else 255)
    frame = to_uint8(values, 2**header.BitsStored - 1)
    return ~frame if header.PhotometricInterpretation == "MONOCHROME1" else frame
