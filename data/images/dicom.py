"""DICOM ultrasound to 8-bit frames."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut, iter_pixels

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.decoder import add_decoder, read_dicom
from thoraxnet.data.images.pixels import Pixels, check_size, to_uint8

SQUARE_ENOUGH = 0.01
"""Pixels whose sides differ by less than this share are taken for square."""
SPACING_KEYWORDS = ("PixelSpacing", "ImagerPixelSpacing")


def open_dicom(
    path: Path, as_displayed: bool = True
) -> tuple[int, Callable[[Sequence[int]], Iterator[Pixels]]]:
    """Count a file's frames, and give a decoder of chosen ones: grey, RGB, YBR or palette colour.

    Frames `as_displayed` have the file's window and square pixels.
    """
    header = _header(path)
    count = int(header.get("NumberOfFrames") or 1)
    size = _displayed_size(header) if as_displayed else (header.Columns, header.Rows)
    check_size(*size)
    window = _window(header) if as_displayed else None
    add_decoder()
    # A long clip is read frame by frame, which needs a preamble and a file that is not deflated.
    syntax = header.file_meta.get("TransferSyntaxUID")
    streams = header.preamble and syntax not in (None, pydicom.uid.DeflatedExplicitVRLittleEndian)
    source = path if streams else read_dicom(path)

    def decode(numbers: Sequence[int]) -> Iterator[Pixels]:
        for values in iter_pixels(source, indices=numbers):
            frame = _eight_bit(values, header, window)
            if frame.shape[1::-1] != size:
                frame = np.asarray(
                    cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR), np.uint8
                )
            yield frame

    return count, decode


def dicom_shapes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Give the height and width of a file's frames as they are stored, and as they are shown."""
    header = _header(path)
    return (header.Rows, header.Columns), _displayed_size(header)[::-1]


def pixel_sides(header: pydicom.Dataset, keywords: Sequence[str]) -> tuple[float, float] | None:
    """Give a stored pixel's height and width, from the first of these attributes that has both."""
    for keyword in keywords:
        if keyword in header and header[keyword].VM == 2 and all(header[keyword].value):
            tall, wide = (abs(float(side)) for side in header[keyword].value)
            return tall, wide
    return None


def _header(path: Path) -> pydicom.Dataset:
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise InputError("it holds no DICOM image")
    if header.get("Modality") == "CT" or header.get("PixelRepresentation") == 1:
        raise InputError("it holds CT or signed values; only ultrasound and screenshots are read")
    return header


def _displayed_size(header: pydicom.Dataset) -> tuple[int, int]:
    """Find the width and height at which pixels are square. No side shrinks."""
    tall, wide = pixel_sides(header, ("PixelAspectRatio", *SPACING_KEYWORDS)) or (1, 1)
    if abs(tall / wide - 1) < SQUARE_ENOUGH:
        return header.Columns, header.Rows
    unit = min(tall, wide)
    return round(header.Columns * wide / unit), round(header.Rows * tall / unit)


def _window(header: pydicom.Dataset) -> Pixels | None:
    """Tabulate the grey level that the first window or VOI table gives each stored value."""
    if not header.PhotometricInterpretation.startswith("MONOCHROME") or header.BitsStored > 16:
        return None
    values = apply_modality_lut(np.arange(2**header.BitsStored), header)
    if header.get("VOILUTSequence"):
        white = 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
        return to_uint8(apply_voi_lut(np.rint(values).astype(int), header), white)
    if header.get("WindowCenter") is None or not np.ravel(header.get("WindowWidth") or 0)[0] > 0:
        return None
    black, white = apply_voi_lut(np.array([-np.inf, np.inf]), header)
    with np.errstate(over="ignore"):  # a sigmoid, far from its centre
        return to_uint8((apply_voi_lut(values, header) - black) / (white - black), 1)


def _eight_bit(values: np.ndarray, header: pydicom.Dataset, window: Pixels | None) -> Pixels:
    """Turn stored values into grey levels or RGB. pydicom has already converted YBR."""
    if header.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values, header)[..., :3]
        # Some scanners put 8-bit entries in a table that they declare as 16-bit.
        return to_uint8(colours, 65535 if colours.max() > 255 else 255)
    if window is None:
        frame = to_uint8(values, 2**header.BitsStored - 1)
    else:
        frame = window.take(values, mode="clip")
    return ~frame if header.PhotometricInterpretation == "MONOCHROME1" else frame
