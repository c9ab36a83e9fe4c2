"""The page of `detect`: each finding in three planes, with its outline, slice and scores."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import SimpleITK as sitk

from thoraxnet.common.report.page import write_html
from thoraxnet.data.console import RESEARCH
from thoraxnet.data.errors import counted
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.volumes.findings import Finding
from thoraxnet.data.volumes.planes import Scan
from thoraxnet.data.volumes.views import mask_volume
from thoraxnet.data.volumes.volume import to_voxels

LUNG_WINDOW = (-1150.0, 300.0)
PIXELS, NARROWEST = 320, 60
"""The side of a view, and the least that it shows in millimetres."""
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 85)


@dataclass(frozen=True)
class ScanSection:
    """What a page says of one scan."""

    title: str
    rows: Sequence[Mapping[str, Any]] = ()
    """Its rows of findings.csv."""
    views: Sequence[Mapping[str, Any]] = ()
    """Each row's images, from `views_of`. With none, the page only lists the scan."""
    problem: str = ""
    """Why it could not be searched."""
    note: str = ""
    link: str = ""
    """The page that shows its findings, if that is another."""


def views_of(image: sitk.Image, finding: Finding) -> dict[str, Any]:
    """Draw a finding's whole slice, and its axial, coronal and sagittal planes with its outline."""
    extent = np.multiply(finding.outline.inside.shape[::-1], image.GetSpacing()).max()
    width = min(max(NARROWEST, 20 * int(np.ceil(extent / 10))), 400)
    mask = mask_volume(image, finding.outline)
    planes = _planes(image, finding.centre, width, LUNG_WINDOW)
    views = [_whole_slice(image, finding, extent)]
    for plane, inside in zip(planes, _planes(mask, finding.centre, width, (0, 1)), strict=True):
        drawn = (inside > 127).astype(np.uint8)
        contours, _ = cv2.findContours(drawn, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        view = cv2.cvtColor(plane, cv2.COLOR_GRAY2BGR)
        views.append(cv2.drawContours(view, contours, -1, finding.colour[::-1], 2, cv2.LINE_AA))
    jpegs = (cv2.imencode(".jpg", view, JPEG)[1].tobytes() for view in views)
    return {"width_mm": width, "jpegs": [base64.b64encode(jpeg).decode() for jpeg in jpegs]}


def _planes(
    volume: sitk.Image, world: np.ndarray, width: float, window: tuple[float, float]
) -> list[np.ndarray]:
    """Cut the three planes through a position, with the head at the top."""
    geometry = Geometry(PIXELS, field_of_view=width, planes="orthogonal", window=window)
    square = Scan(volume, geometry).square(to_voxels(volume, world).round(4))
    axial, coronal, sagittal = np.moveaxis(square, -1, 0)
    return [np.ascontiguousarray(plane) for plane in (axial, coronal[::-1], sagittal[::-1])]


def _whole_slice(image: sitk.Image, finding: Finding, extent: float) -> np.ndarray:
    size, spacing = np.array(image.GetSize()), np.array(image.GetSpacing())
    width, place = min((size * spacing)[:2].max(), 1000), to_voxels(image, finding.centre).round(4)
    middle = np.append((size[:2] - 1) / 2, place[2])
    square = Scan(image, Geometry(2 * PIXELS, field_of_view=width, window=LUNG_WINDOW)).square(
        middle
    )
    smooth = cv2.resize(square, (PIXELS, PIXELS), interpolation=cv2.INTER_AREA)
    x, y, _ = np.rint((place - middle) * spacing * PIXELS / width + (PIXELS - 1) / 2).astype(int)
    radius = round((0.7 * extent + 8) * PIXELS / width)
    view = cv2.cvtColor(smooth, cv2.COLOR_GRAY2BGR)
    return cv2.circle(view, (x, y), radius, finding.colour[::-1], 2, cv2.LINE_AA)


def headline(scans: Sequence[ScanSection]) -> str:
    """Count the findings and the scans that were searched."""
    searched = [scan for scan in scans if not scan.problem]
    found = sum(len(scan.rows) for scan in searched)
    findings = counted(found, "finding") if found else "No findings"
    return f"{findings} in {counted(len(searched), 'scan')}"


def write_findings_page(path: Path, scans: Sequence[ScanSection], methods: Sequence[str]) -> None:
    """Write one HTML file that needs nothing else. `methods` are its last paragraphs."""
    words = {"headline": headline(scans), "research": RESEARCH}
    write_html(path, "findings.html", scans=scans, methods=methods, **words)
