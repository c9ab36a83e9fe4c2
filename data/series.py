"""A DICOM series to a volume in Hounsfield units, whatever the order and names of its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.files import is_dicom, reading
from thoraxnet.data.pixels import MAX_VOXELS

TAGS = (
    *("SeriesInstanceUID", "PatientID", "InstanceNumber", "SliceThickness", "Rows", "Columns"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "NumberOfFrames"),
)
UNEVEN = 0.25
"""How far a slice may lie from an even grid, as a share of the step."""


@dataclass(frozen=True)
class Slice:
    path: Path
    series: str
    patient: str
    number: int
    thickness: float
    position: tuple[float, ...]
    axes: tuple[float, ...]
    """The directions of a row and of a column."""
    spacing: tuple[float, float]
    """From column to column, and from row to row."""
    shape: tuple[int, int]

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.axes[:3], self.axes[3:])


def read_slice(path: Path) -> Slice | None:
    """None for a file that is no slice in space, such as a radiograph or a DICOMDIR."""
    if not is_dicom(path):
        return None
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(TAGS), force=True)
    placed = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows")
    if not all(header.get(tag) for tag in placed) or int(header.get("NumberOfFrames") or 1) > 1:
        return None
    down, across = map(float, header.PixelSpacing)
    return Slice(
        path=path,
        series=str(header.get("SeriesInstanceUID", "")),
        patient=str(header.get("PatientID", "")),
        number=int(header.get("InstanceNumber") or 0),
        thickness=float(header.get("SliceThickness") or 0),
        position=tuple(map(float, header.ImagePositionPatient)),
        axes=tuple(map(float, header.ImageOrientationPatient)),
        spacing=(across, down),
        shape=(header.Rows, header.Columns),
    )


def slices_at(path: Path) -> list[Slice]:
    """Those of the one series in a folder, or of one file."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    slices = [found for file in files if (found := read_slice(file))]
    if not slices:
        raise InputError("it holds no single-frame DICOM slice with a position and a spacing")
    if (count := len({piece.series for piece in slices})) > 1:
        raise InputError(f"it holds {count} DICOM series; give each a folder of its own")
    return slices


def in_order(slices: Sequence[Slice]) -> tuple[list[Slice], np.ndarray]:
    """Along their normal, with their heights. Of two at one height, the lower number stays."""
    first = slices[0]
    grids = np.array([(*piece.axes, *piece.spacing, *piece.shape) for piece in slices])
    if np.ptp(grids, axis=0).max() > 1e-3:
        raise InputError("its slices differ in size, spacing or orientation, as a scout does")
    heights = np.array([piece.position for piece in slices]) @ first.normal
    order = np.lexsort(([piece.number for piece in slices], heights.round(3)))
    kept = order[np.unique(heights[order].round(3), return_index=True)[1]]
    return [slices[place] for place in kept], heights[kept]


def read_series(slices: Sequence[Slice]) -> sitk.Image:
    ordered, heights = in_order(slices)
    first = ordered[0]
    if len(ordered) * first.shape[0] * first.shape[1] > MAX_VOXELS:
        raise InputError(f"it is past the limit of {MAX_VOXELS:,} voxels")
    step = _even_step(ordered, heights) if len(ordered) > 1 else first.thickness or 1.0
    volume = sitk.GetImageFromArray(np.stack([_hounsfield(piece.path) for piece in ordered]))
    volume.SetOrigin(first.position)
    volume.SetSpacing((*first.spacing, step))
    volume.SetDirection(np.column_stack([first.axes[:3], first.axes[3:], first.normal]).ravel())
    return volume


def _even_step(ordered: Sequence[Slice], heights: np.ndarray) -> float:
    gaps, step = np.diff(heights), float(np.ptp(heights)) / (len(heights) - 1)
    if np.abs(heights - heights[0] - step * np.arange(len(heights))).max() > UNEVEN * step:
        usual = np.quantile(gaps, 0.5, method="lower")
        at = int(np.abs(gaps - usual).argmax())
        raise InputError(
            f"slices are missing or uneven: {ordered[at].path.name} and "
            f"{ordered[at + 1].path.name} are {gaps[at]:g} mm apart, and most are {usual:g} mm"
        )
    travel = np.subtract(ordered[-1].position, ordered[0].position)
    if np.linalg.norm(np.cross(travel, ordered[0].normal)) > max(ordered[0].spacing):
        raise InputError("its gantry was tilted; resample it to NIfTI, as dcm2niix does")
    return step


def _hounsfield(path: Path) -> np.ndarray:
    """In 16 bits where that loses nothing."""
    with reading(path, "slice"):
        piece = pydicom.dcmread(path, force=True)
        slope, intercept = piece.get("RescaleSlope") or 1, piece.get("RescaleIntercept") or 0
        values = piece.pixel_array * np.float32(slope) + np.float32(intercept)
    whole = values.clip(-(2**15), 2**15 - 1).astype(np.int16)
    return whole if np.array_equal(whole, values) else values.astype(np.float32)
