"""What DICOM SEG and RTSTRUCT files share: their kind, and the scan that they were drawn on."""

from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.files import files_under, is_dicom, reading, volume_suffix
from thoraxnet.data.volumes.volume import FRAME_OF_REFERENCE_KEY, SERIES_KEY

if TYPE_CHECKING:
    from pydicom import Dataset


def read_dicom_mask(path: Path) -> Dataset | None:
    """Read a SEG or RTSTRUCT file, or give None for any other.

    It may be named by a folder that holds it alone, as archives deliver it.
    """
    if path.is_dir() and len(files := files_under(path)) == 1:
        path = files[0]
    if volume_suffix(path) or not path.is_file() or not is_dicom(path):
        return None
    from thoraxnet.data.images.decoder import read_dicom

    with reading(path, "mask"):
        dataset = read_dicom(path)
        return dataset if dataset.get("Modality") in ("SEG", "RTSTRUCT") else None


def referenced(dataset: Dataset) -> tuple[frozenset[str], frozenset[str]]:
    """Give the series, and the single images, that a mask names as its source."""
    series = [*dataset.get("ReferencedSeriesSequence", [])]
    for frame in dataset.get("ReferencedFrameOfReferenceSequence", []):
        for study in frame.get("RTReferencedStudySequence", []):
            series += study.get("RTReferencedSeriesSequence", [])
    images = [
        image
        for item in series
        for keyword in ("ReferencedInstanceSequence", "ContourImageSequence")
        for image in item.get(keyword, [])
    ]
    return _uids(series, "SeriesInstanceUID"), _uids(images, "ReferencedSOPInstanceUID")


def is_drawn_on(dataset: Dataset, image: sitk.Image) -> bool:
    """Tell whether identifiers show that a mask and an image share their coordinates.

    Raises `InputError` if they show the opposite. An image that is no DICOM has none.
    """
    series, frame = (
        image.GetMetaData(key).strip() if image.HasMetaDataKey(key) else ""
        for key in (SERIES_KEY, FRAME_OF_REFERENCE_KEY)
    )
    holders = [dataset, *dataset.get("ReferencedFrameOfReferenceSequence", [])]
    frames = _uids(holders, "FrameOfReferenceUID")
    if series in referenced(dataset)[0] or frame in frames:
        return True
    if frame and frames:
        raise InputError(
            f"it is from another scan: it was drawn in the frame of reference {min(frames)}, and "
            f"its image has {frame}"
        )
    return False


def _uids(items: list[Dataset], keyword: str) -> frozenset[str]:
    return frozenset(str(item.get(keyword)) for item in items if item.get(keyword))
