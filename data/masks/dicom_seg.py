"""A DICOM SEG file's segments as volumes: binary, fractional, or a label map."""

from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.segments import Segment, choose

if TYPE_CHECKING:
    from pydicom import Dataset


def seg_segments(dataset: Dataset) -> list[Segment]:
    """List the segments that have frames. A label map's 0 is its background."""
    segments = [
        Segment(int(item.SegmentNumber), str(item.get("SegmentLabel", "")))
        for item in dataset.SegmentSequence
    ]
    if dataset.SegmentationType == "LABELMAP":
        return [segment for segment in segments if segment.value]
    drawn = set(_segment_numbers(dataset))
    return [segment for segment in segments if segment.value in drawn]


def seg_volume(dataset: Dataset, segment: str) -> sitk.Image | None:
    """Stack the frames of what a `mask_segment` cell picks, or give None if they are empty.

    Frames are decoded one by one, and only the filled ones need be evenly spaced. highdicom's
    `get_volume` asks that of all, which a scan whose slice step changes does not meet.
    """
    import highdicom

    chosen = [int(one.value) for one in choose(seg_segments(dataset), segment)]
    is_label_map = dataset.SegmentationType == "LABELMAP"
    half = float(dataset.get("MaximumFractionalValue") or 1) / 2
    frames, planes = highdicom.Image.from_dataset(dataset, copy=False), {}
    for index, number in enumerate(_segment_numbers(dataset)):
        if is_label_map or number in chosen:
            values = frames.get_stored_frame(index, as_index=True)
            inside = np.isin(values, chosen) if is_label_map else values >= half
            if inside.any():
                planes[index] = inside
    return _stacked(dataset, planes) if planes else None


def _stacked(dataset: Dataset, planes: dict[int, np.ndarray]) -> sitk.Image:
    first = next(iter(planes))
    places = [_group(dataset, index, "PlanePositionSequence") for index in planes]
    orientation = _group(dataset, first, "PlaneOrientationSequence")
    measures = _group(dataset, first, "PixelMeasuresSequence")
    if not (all(places) and orientation and measures):
        raise InputError(
            "its frames have no place in the patient, so it is not a mask of a CT scan"
        )
    along_row, along_column = np.reshape(
        np.array(orientation.ImageOrientationPatient, float), (2, 3)
    )
    normal = np.cross(along_row, along_column)
    corners = np.array([place.ImagePositionPatient for place in places], float)
    heights = corners @ normal - (corners @ normal).min()

    gaps = np.diff(np.sort(heights))
    stated = float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0)
    step = min(gaps[gaps > 0.01].min(initial=np.inf), abs(stated) or np.inf)
    if not np.isfinite(step):
        step = 1
    elif heights.max() > 0.01:  # the mean of the gaps, which are rounded
        step = heights.max() / np.rint(gaps / step).sum()
    slices = np.rint(heights / step).astype(int)
    if np.abs(heights / step - slices).max() > 0.1:
        raise InputError("the slices that it outlines are not evenly spaced")

    voxels = np.zeros((slices.max() + 1, *planes[first].shape), np.uint8)
    for place, inside in zip(slices, planes.values(), strict=True):
        voxels[place] |= inside
    volume = sitk.GetImageFromArray(voxels)
    volume.SetOrigin(corners[heights.argmin()].tolist())
    volume.SetSpacing([*map(float, measures.PixelSpacing[::-1]), float(step)])
    volume.SetDirection(np.column_stack([along_row, along_column, normal]).ravel().tolist())
    return volume


def _segment_numbers(dataset: Dataset) -> list[int]:
    """Give each frame's segment. A label map's frames have none, and get 0."""
    count = int(dataset.get("NumberOfFrames") or 1)
    items = (_group(dataset, index, "SegmentIdentificationSequence") for index in range(count))
    return [int(item.ReferencedSegmentNumber) if item else 0 for item in items]


def _group(dataset: Dataset, index: int, keyword: str) -> Any:
    """Find a frame's functional group, among its own or those that all frames share."""
    holders = [
        *dataset.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1],
        *dataset.get("SharedFunctionalGroupsSequence", []),
    ]
    return next((holder.get(keyword)[0] for holder in holders if holder.get(keyword)), None)
