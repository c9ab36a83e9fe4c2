"""DICOM ultrasound to 8-bit frames."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, iter_pixels

from thoraxnet.data.errors import InputError
from thoraxnet.data.pixels import Pixels, check_size, to_uint8


def open_dicom(path: Path) -> tuple[int, Callable[[Sequence[int]], Iterator[Pixels]]]:
    """How many frames it has, and a decoder of some: grey, RGB, any YBR, or palette colour."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise InputError("it holds no DICOM picture")
    if header.get("Modality") == "CT" or header.get("PixelRepresentation") == 1:
        raise InputError("it holds CT or signed values; only ultrasound and screenshots are read")
    check_size(header.Columns, header.Rows)
    count = int(header.get("NumberOfFrames") or 1)
    return count, lambda some: (_displayed(own, header) for own in iter_pixels(path, indices=some))


def _displayed(values: np.ndarray, header: pydicom.Dataset) -> Pixels:
    """pydicom has already turned YBR into RGB."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, header)[..., :3]
        # Some scanners put 8-bit entries in a table that they declare as 16-bit.
        return to_uint8(colours, 65535 if colours.max() > 255 else 255)
    frame = to_uint8(values, 2**header.BitsStored - 1)
    return ~frame if header.PhotometricInterpretation == "MONOCHROME1" else frame
