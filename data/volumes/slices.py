"""The slices in DICOM files, single-frame or enhanced: where they lie, and their values."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import pixel_array
from pydicom.tag import Tag

from thoraxnet.data.images.decoder import read_dicom
from thoraxnet.data.storage.files import is_dicom, reading

PLACEMENT = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns")
ACQUISITION = (
    *("AcquisitionNumber", "FrameAcquisitionNumber", "TemporalPositionIdentifier"),
    *("TemporalPositionIndex", "StackID", "EchoNumbers", "ConvolutionKernel", "KVP"),
    *("SliceThickness", "ImageType", "AcquisitionTime"),
)
"""The attributes that may tell two acquisitions or reconstructions in one series apart."""
KEYWORDS = (
    *PLACEMENT,
    *ACQUISITION,
    *("SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID", "PatientID", "Modality"),
    *("SeriesDescription", "InstanceNumber", "NumberOfFrames", "SamplesPerPixel"),
    *("RescaleSlope", "RescaleIntercept", "Manufacturer"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)
TAGS = [Tag(keyword) for keyword in KEYWORDS]
INT16 = np.iinfo(np.int16)


@dataclass(frozen=True)
class Slice:
    path: Path
    frame: int
    """Its index in a multi-frame file, and otherwise 0."""
    series: str
    instance: str
    frame_of_reference: str
    patient: str
    modality: str
    description: str
    localizer: bool
    acquisition: tuple[str, ...]
    """Its values of `ACQUISITION`."""
    number: int
    thickness: float
    kernel: str
    manufacturer: str
    position: tuple[float, ...]
    axes: tuple[float, ...]
    """The directions of a row and of a column."""
    spacing: tuple[float, float]
    """From column to column, and from row to row."""
    shape: tuple[int, int]
    rescale: tuple[float, float]
    """The slope and the intercept."""

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.axes[:3], self.axes[3:])

    @property
    def grid(self) -> tuple[float, ...]:
        """The numbers that all slices of a volume share."""
        return (*self.axes, *self.spacing, *self.shape)


def read_slices(path: Path) -> list[Slice]:
    """Read a file's header. It has no slices if it is, say, a radiograph, a SEG or a DICOMDIR."""
    if not is_dicom(path):
        return []
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=TAGS, force=True)
    if header.get("Modality") == "SEG" or (header.get("SamplesPerPixel") or 1) > 1:
        return []
    shared = {element.keyword: element.value for element in header}
    for groups in shared.get("SharedFunctionalGroupsSequence", ()):
        shared |= _flattened(groups)
    per_frame = shared.get("PerFrameFunctionalGroupsSequence", ())
    frames = [shared | _flattened(groups) for groups in per_frame] or [shared]
    placed = all(frame.get(keyword) for frame in frames for keyword in PLACEMENT)
    if not placed or len(frames) != int(shared.get("NumberOfFrames") or 1):
        return []
    return [_slice(path, index, frame) for index, frame in enumerate(frames)]


def _flattened(groups: pydicom.Dataset) -> dict[str, Any]:
    """Give the attributes in an enhanced file's functional groups, without the private groups."""
    items = (
        group.value[0] for group in groups if group.VR == "SQ" and group.keyword and group.value
    )
    return {element.keyword: element.value for item in items for element in item}


def _slice(path: Path, frame: int, values: dict[str, Any]) -> Slice:
    def text(keyword: str) -> str:
        return str(values.get(keyword, ""))

    kernel = values.get("ConvolutionKernel") or ""
    down, across = map(float, values["PixelSpacing"])
    return Slice(
        path=path,
        frame=frame,
        series=text("SeriesInstanceUID"),
        instance=text("SOPInstanceUID"),
        frame_of_reference=text("FrameOfReferenceUID"),
        patient=text("PatientID"),
        modality=text("Modality"),
        description=text("SeriesDescription"),
        localizer="LOCALIZER" in text("ImageType"),
        acquisition=tuple(map(text, ACQUISITION)),
        number=int(values.get("InstanceNumber") or 0),
        thickness=float(values.get("SliceThickness") or 0),
        kernel=kernel if isinstance(kernel, str) else " ".join(kernel),
        manufacturer=text("Manufacturer"),
        position=tuple(map(float, values["ImagePositionPatient"])),
        axes=tuple(map(float, values["ImageOrientationPatient"])),
        spacing=(across, down),
        shape=(values["Rows"], values["Columns"]),
        rescale=(
            float(values.get("RescaleSlope") or 1),
            float(values.get("RescaleIntercept") or 0),
        ),
    )


def slice_values(slices: Iterable[Slice]) -> Iterator[np.ndarray]:
    """Decode and rescale each slice, to 16-bit integers where that loses nothing."""
    for path, frames in itertools.groupby(slices, lambda piece: piece.path):
        with reading(path, "slice"):
            dataset = read_dicom(path)
            for piece in frames:
                yield _rescaled(pixel_array(dataset, index=piece.frame), *piece.rescale)


def _rescaled(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if slope == 1 and intercept.is_integer() and stored.dtype.kind in "iu":
        extremes = (int(stored.min()) + intercept, int(stored.max()) + intercept, intercept)
        if INT16.min <= min(extremes) and max(extremes) <= INT16.max:
            return stored.astype(np.int16, copy=False) + np.int16(intercept)
    values = stored * np.float32(slope) + np.float32(intercept)
    whole = values.clip(INT16.min, INT16.max).astype(np.int16)
    return whole if np.array_equal(whole, values) else values.astype(np.float32)
