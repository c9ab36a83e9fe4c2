"""A DICOM RTSTRUCT file's structures, filled in on an image's slices."""

from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.segments import Segment, choose
from thoraxnet.data.volumes.volume import to_voxels

if TYPE_CHECKING:
    from pydicom import Dataset

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
ROUNDING = 0.02
"""In voxels: how far the decimals of a contour's point may have moved it."""
SLICE_SLACK = 0.25
"""In slices: how far a contour may lie from the slice that it was drawn on."""
THICKEST = 9
"""In slices. Planes that lie farther apart outline separate lesions."""


def structures(dataset: Dataset) -> dict[Segment, list[Dataset]]:
    """Give each structure's closed contours. One without any, such as a marker, is left out."""
    names = {
        int(item.ROINumber): str(item.get("ROIName", ""))
        for item in dataset.get("StructureSetROISequence", [])
    }
    found = {}
    for item in dataset.get("ROIContourSequence", []):
        contours = [c for c in item.get("ContourSequence", []) if c.ContourGeometricType in CLOSED]
        if contours:
            number = int(item.ReferencedROINumber)
            found[Segment(number, names.get(number, ""))] = contours
    return found


def chosen_contours(dataset: Dataset, segment: str) -> list[list[np.ndarray]]:
    """Give the contours, as (n, 3) millimetres, of each structure that `mask_segment` picks."""
    found = structures(dataset)
    return [
        [np.array(contour.ContourData, float).reshape(-1, 3) for contour in found[chosen]]
        for chosen in choose([*found], segment)
    ]


def filled(
    drawn: list[list[np.ndarray]], image: sitk.Image, *, same_scan: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give the voxels inside these structures, in a box of the image's grid, and its start.

    A voxel is inside if its centre is inside a contour or on one. A contour within another of
    the same structure is a hole.
    """
    placed = [[to_voxels(image, contour) for contour in structure] for structure in drawn]
    points = np.vstack([contour for structure in placed for contour in structure])
    size = np.array(image.GetSize())
    if (points.min(axis=0) > size - 0.5).any() or (points.max(axis=0) < -0.5).any():
        raise InputError("it is from another scan: its contours lie outside its image")
    stacks = [_by_slice(structure, same_scan) for structure in placed]
    slices = [place for stack in stacks for place in stack]
    start = np.array([*np.floor(points[:, :2].min(axis=0)), min(slices)], int)
    stop = np.array([*np.ceil(points[:, :2].max(axis=0)), max(slices)], int) + 1
    if (stop - start > 3 * np.maximum(size, 100)).any():
        raise InputError("its contours reach far outside its image")
    inside = np.zeros((stop - start)[::-1], bool)
    for stack in stacks:
        for place, contours in stack.items():
            polygons = [contour[:, :2] - start[:2] for contour in contours]
            inside[place - start[2]] |= _plane(polygons, inside.shape[1:])
    return inside, start


def _by_slice(contours: list[np.ndarray], same_scan: bool) -> dict[int, list[np.ndarray]]:
    """Give each slice the contours of the nearest plane, which may be another series' slice."""
    if max(np.ptp(contour[:, 2]) for contour in contours) > 2 * SLICE_SLACK:
        raise InputError("its contours cut across its image's slices; name the series it is from")
    heights = np.array([contour[:, 2].mean() for contour in contours])
    on_slices = np.abs(heights - heights.round()).max() <= SLICE_SLACK
    if not (on_slices or same_scan):
        raise InputError("it is from another scan: its contours lie between its image's slices")
    heights = heights.round(2)
    planes = np.unique(heights)
    gaps = np.diff(planes)
    is_regular = len(gaps) > 1 and np.median(gaps) < min(1.2 * gaps.min(), THICKEST)
    reach = max(float(np.median(gaps)) if is_regular else 1, 1) / 2
    stack = {}
    for place in range(int(np.ceil(planes[0] - reach)), int(np.ceil(planes[-1] + reach))):
        nearest = planes[np.abs(planes - place - 1e-6).argmin()]
        if abs(nearest - place) <= reach + 0.05:
            stack[place] = [contours[index] for index in np.flatnonzero(heights == nearest)]
    return stack


def _plane(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Fill polygons by the even-odd rule.

    Pillow and OpenCV also fill every pixel that an edge touches, which grows a small nodule.
    """
    crossings, on_edge = np.zeros((shape[0], shape[1] + 1), int), np.zeros(shape, bool)
    for polygon in polygons:
        at_centre = (np.abs(polygon - polygon.round()) <= ROUNDING).all(axis=1)
        first = np.where(at_centre[:, None], polygon.round(), polygon)
        second = np.roll(first, -1, axis=0)
        rows = np.arange(shape[0])[:, None]
        row, edge = np.nonzero((first[:, 1] <= rows) != (second[:, 1] <= rows))
        run, rise = (second - first)[edge].T
        column = first[edge, 0] + (row - first[edge, 1]) * run / rise
        np.add.at(crossings, (row, np.ceil(column).astype(int)), 1)
        for index in np.flatnonzero(at_centre & np.roll(at_centre, -1)):
            steps = np.gcd(*(second[index] - first[index]).astype(int))
            x, y = np.linspace(first[index], second[index], steps + 1).round().astype(int).T
            on_edge[y, x] = True
    return (crossings.cumsum(axis=1)[:, :-1] % 2 == 1) | on_edge
