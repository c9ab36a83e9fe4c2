"""Measure what a file says apart from its lesion: size, format, scanner and burnt-in marks."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from thoraxnet.data.images.marks import mark_traits
from thoraxnet.data.images.pixels import Pixels
from thoraxnet.data.storage.files import READERS, is_dicom, stamp, volume_suffix

VERSION = 4
"""Part of the cache's key. Raise it whenever a trait is measured in another way."""

Traits = dict[str, float | str]

SCANNER_TAGS = {
    "manufacturer": "Manufacturer",
    "scanner": "ManufacturerModelName",
    "software": "SoftwareVersions",
    "probe": "TransducerData",
    "probe_type": "TransducerType",
    "kernel": "ConvolutionKernel",
    "voltage": "KVP",
    "contrast_agent": "ContrastBolusAgent",
}
JPEG_BLOCK = 8


def file_traits(path: Path, frame: Pixels | None) -> Traits:
    """Return the traits of an image file with its first frame, or of a volume with None.

    A volume's extent is no trait. A crop's follows the lesion's size, and a network sees only the
    padding. A header that cannot be read gives no traits: the file's reader names such faults.
    """
    traits = {} if frame is None else _frame_traits(frame)
    traits["format"] = path.suffix.lower()
    with suppress(Exception):  # decoders raise nearly every built-in type on a damaged file
        if path.is_dir():
            traits |= _dicom_traits(_first_slice(path))
        elif volume_suffix(path):
            traits |= _volume_traits(path, stamp(path))
        elif is_dicom(path):
            traits |= _dicom_traits(path)
        else:
            traits |= _image_file_traits(path)
    return traits


def mask_traits(mask: np.ndarray) -> Traits:
    """Return whether a mask is blank. The lesion's size and shape are never among its traits."""
    return {"blank_mask": float(not mask.any())}


def _frame_traits(frame: Pixels) -> Traits:
    height, width = frame.shape[:2]
    level = frame if frame.ndim == 2 else cv2.extractChannel(frame, 1)
    flat_rows, flat_columns = (np.mean(np.ptp(level, axis=axis) == 0) for axis in (1, 0))
    return {
        "height": float(height),
        "width": float(width),
        "aspect": round(width / height, 3),
        "border": round(float(flat_rows + flat_columns), 3),
        "jpeg_grid": float(_has_jpeg_grid(level)),
        **mark_traits(frame),
    }


def _has_jpeg_grid(level: np.ndarray) -> bool:
    """Look for the seams that JPEG compression leaves, which stay when a file is saved as PNG."""
    blocks = (level.shape[1] - 3) // JPEG_BLOCK
    if blocks < JPEG_BLOCK:
        return False
    steps = cv2.reduce(
        cv2.absdiff(level[:, 1:], level[:, :-1]), 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S
    )[0]
    peaks = (steps[1:-1] > steps[:-2]) & (steps[1:-1] > steps[2:])
    seams = peaks[: blocks * JPEG_BLOCK].reshape(blocks, JPEG_BLOCK).sum(axis=0).max()
    # By chance, one column in three differs more from the next than both its neighbours do.
    return bool((seams - blocks / 3) / np.sqrt(blocks * 2 / 9) > 4)


def _image_file_traits(path: Path) -> Traits:
    with Image.open(path) as image:
        traits: Traits = {"format": str(image.format)}
        if tables := getattr(image, "quantization", None):
            traits["jpeg_step"] = float(np.mean(tables[0]))
        return traits


def _dicom_traits(path: Path) -> Traits:
    import pydicom

    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    traits: Traits = {name: str(header.get(tag) or "") for name, tag in SCANNER_TAGS.items()}
    traits["format"] = f"DICOM {header.file_meta.get('TransferSyntaxUID', '')}"
    if spacing := header.get("PixelSpacing"):
        traits["pixel_mm"] = round(float(spacing[0]), 4)
    for region in header.get("SequenceOfUltrasoundRegions", [])[:1]:
        traits["pixel_mm"] = round(10 * float(region.get("PhysicalDeltaX") or 0), 4)
    if thickness := header.get("SliceThickness"):
        traits["slice_mm"] = round(float(thickness), 3)
    return traits


def _first_slice(folder: Path) -> Path:
    """Find a slice of the scan, among a study's localizers, segmentations and reports."""
    from thoraxnet.data.volumes.slices import read_slices

    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return next(file for file in files if any(not one.localizer for one in read_slices(file)))


@lru_cache(maxsize=10_000)
def _volume_traits(path: Path, _stamp: object) -> Traits:
    """Read a header once while its file is unchanged. Each variant of a study asks again."""
    from thoraxnet.data.volumes.volume import read_spacing

    spacing = read_spacing(path)
    return {
        "format": READERS[volume_suffix(path)].removesuffix("ImageIO"),
        "pixel_mm": round(spacing[0], 4),
        "slice_mm": round(spacing[-1], 3),
    }
