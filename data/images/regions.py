"""What a DICOM ultrasound file says of its screen: where each scan lies, and its scale."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pydicom

from thoraxnet.data.images.dicom import SPACING_KEYWORDS, dicom_shapes, pixel_sides
from thoraxnet.data.images.pixels import Box, shared_area

# The codes of the US Region Calibration module, in DICOM PS3.3 C.8.5.5.
SPATIAL_2D, CENTIMETRES = 1, 3
UNSPECIFIED, COLOUR_FLOW = 0, 2  # tissue is 1
CORNERS = ("MinX0", "MinY0", "MaxX1", "MaxY1")
OVERSHOOT = 0.02
SMALLEST_PANE = 1 / 3
"""As a share of the largest pane's area. A smaller region is a thumbnail or a legend."""

Spacing = tuple[float, float]
"""A pixel's width and height, in millimetres."""


@dataclass(frozen=True)
class Region:
    """A 2D scan on the screen, in the pixels of the frame as it is displayed."""

    box: Box
    spacing: Spacing | None
    shows_flow: bool

    @property
    def area(self) -> int:
        return shared_area(self.box, self.box)


def scan_regions(path: Path) -> list[Region]:
    """Read a file's 2D regions, from the left. A colour box counts as part of the scan under it.

    Regions that do not fit the frame are from before it was shrunk or cut, so none is used.
    """
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    stored, shown = (np.array(shape[::-1]) for shape in dicom_shapes(path))
    found = []
    for item in header.get("SequenceOfUltrasoundRegions", ()):
        corners = [item.get(f"RegionLocation{name}") for name in CORNERS]
        holds = item.get("RegionDataType") or UNSPECIFIED
        is_scan = item.get("RegionSpatialFormat", SPATIAL_2D) == SPATIAL_2D and holds <= COLOUR_FLOW
        if is_scan and None not in corners:
            if (corners[2:] > stored * (1 + OVERSHOOT)).any():
                return []
            # DICOM names the last pixel inside a region, and some scanners one beyond the frame.
            edges = np.minimum(np.add(corners, (0, 0, 1, 1)), np.tile(stored, 2))
            box = tuple(np.rint(edges * np.tile(shown / stored, 2)).astype(int).tolist())
            found.append(Region(box, _spacing(item, stored / shown), holds == COLOUR_FLOW))

    scans: list[Region] = []
    for region in sorted(found, key=lambda region: -region.area):
        under = [
            n for n, scan in enumerate(scans) if shared_area(scan.box, region.box) > region.area / 2
        ]
        if under and region.shows_flow:
            scans[under[0]] = replace(scans[under[0]], shows_flow=True)
        elif not under and region.area > (SMALLEST_PANE * scans[0].area if scans else 0):
            scans.append(region)
    return sorted(scans, key=lambda region: region.box)


def dicom_spacing(path: Path, lesion: Box) -> Spacing | None:
    """Give the scale of the region that holds a lesion, or else that of the whole file."""
    if scaled := [region for region in scan_regions(path) if region.spacing]:
        return max(scaled, key=lambda region: shared_area(region.box, lesion)).spacing
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    stored, shown = dicom_shapes(path)
    if not (sides := pixel_sides(header, SPACING_KEYWORDS)):
        return None
    tall, wide = np.multiply(sides, stored) / shown
    return float(wide), float(tall)


def _spacing(item: pydicom.Dataset, shrunk: np.ndarray) -> Spacing | None:
    units = [item.get(f"PhysicalUnits{axis}Direction") for axis in "XY"]
    steps = [item.get(f"PhysicalDelta{axis}") for axis in "XY"]
    if units != [CENTIMETRES] * 2 or not all(steps):
        return None
    wide, tall = 10 * np.abs(steps) * shrunk
    return float(wide), float(tall)
