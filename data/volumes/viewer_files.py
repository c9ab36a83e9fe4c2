"""Write findings for viewers: 3D Slicer's points and segments, and a DICOM SEG."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from thoraxnet import __version__
from thoraxnet.data.console import RESEARCH
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.atomic import write_text
from thoraxnet.data.volumes.findings import Finding, label_volume
from thoraxnet.data.volumes.volume import write_volume
from thoraxnet.data.volumes.whole_scans import WholeScan

if TYPE_CHECKING:
    from highdicom.seg import SegmentDescription
    from pydicom import Dataset

MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
"""Slicer reads the format's version from this name, and fetches nothing."""
FOR_RESEARCH = "(research only)"
NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPInstanceUID")
MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "SliceThickness", "PositionReferenceIndicator"),
)
"""A SEG copies these from its scan. Anonymisers often remove them, where DICOM wants them empty."""
SERIES_NUMBER = 9001


def write_points(findings: Sequence[Finding], path: Path) -> None:
    """Write Slicer's point list, a `.mrk.json` file."""
    points = [
        {
            "id": str(finding.number),
            "label": f"{finding.name} {FOR_RESEARCH}",
            "description": finding.description,
            "position": finding.centre.tolist(),
            "positionStatus": "defined",
            "locked": True,
        }
        for finding in findings
    ]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": points,
        "display": {"glyphType": "Cross2D"},  # the default ball hides a small nodule
    }
    write_text(path, json.dumps({"@schema": MARKUPS_SCHEMA, "markups": [markup]}, indent=2) + "\n")


def write_segments(image: sitk.Image, findings: Sequence[Finding], path: Path) -> None:
    """Write Slicer's segmentation, a `.seg.nrrd` file."""
    labels = label_volume(image, findings)
    labels.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    labels.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
    for place, finding in enumerate(findings):
        fields = {
            "ID": f"Finding_{finding.number}",
            "Name": f"{finding.name} {FOR_RESEARCH}",
            "Color": " ".join(f"{level / 255:.3f}" for level in finding.colour),
            "Layer": "0",
            "LabelValue": str(finding.number),
            "Extent": " ".join(f"0 {size - 1}" for size in labels.GetSize()),
        }
        for name, value in fields.items():
            labels.SetMetaData(f"Segment{place}_{name}", value)
    write_volume(labels, path)


def write_dicom_seg(scan: WholeScan, findings: Sequence[Finding], path: Path) -> None:
    """Write a new series of the scan's study. Raises InputError if its headers allow none."""
    import highdicom

    sources, frames = _sources_and_frames(scan, findings)
    try:
        # highdicom warns of the scan's own values, such as the form of a name.
        with warnings.catch_warnings(action="ignore"):
            segmentation = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=frames,
                segmentation_type="BINARY",
                segment_descriptions=[*map(_segment_description, findings)],
                series_instance_uid=highdicom.UID(),
                series_number=SERIES_NUMBER,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="thoraxnet",
                manufacturer_model_name="thoraxnet detect",
                software_versions=__version__,
                device_serial_number="none",
                content_label="RESEARCH_ONLY",
                content_description=RESEARCH,
                series_description=f"thoraxnet findings {FOR_RESEARCH}",
            )
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"its DICOM headers break the standard: {error}") from error
    # Viewers stack the frames by these, and a scan's slices may be thicker than their step.
    measures = segmentation.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    step = float(np.linalg.norm(scan.stored_affine[:, 2]))
    measures.SpacingBetweenSlices = measures.SliceThickness = round(step, 8)
    segmentation.save_as(path, enforce_file_format=True)


def _sources_and_frames(
    scan: WholeScan, findings: Sequence[Finding]
) -> tuple[Sequence[Dataset], np.ndarray]:
    """Read the headers of the files that show a finding, and give each of their frames' labels."""
    import pydicom

    turned, (left, top, first) = scan.turned_back(label_volume(scan.image, findings))
    labels = sitk.GetArrayViewFromImage(turned)
    planes = {z: plane for z, plane in enumerate(labels, start=first) if plane.any()}
    drawn = {piece: planes[z] for z, piece in scan.slices.items() if z in planes}
    sources, starts, count = [], {}, 0
    for file in dict.fromkeys(piece.path for piece in drawn):
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if lacking := [keyword for keyword in NEEDED if not header.get(keyword)]:
            raise InputError(f"its DICOM headers lack {' and '.join(lacking)}")
        for keyword in MAY_BE_EMPTY:
            header.setdefault(keyword, None)
        sources.append(header)
        starts[file], count = count, count + int(header.get("NumberOfFrames") or 1)
    frames = np.zeros((count, *scan.slices[0].shape), labels.dtype)
    rows, columns = slice(top, top + labels.shape[1]), slice(left, left + labels.shape[2])
    for piece, plane in drawn.items():
        frames[starts[piece.path] + piece.frame, rows, columns] = plane
    return sources, frames


def _segment_description(finding: Finding) -> SegmentDescription:
    import highdicom
    from pydicom.sr.codedict import codes

    description = highdicom.seg.SegmentDescription(
        segment_number=finding.number,
        segment_label=f"{finding.name} {FOR_RESEARCH}",
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Nodule,
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "thoraxnet detect", codes.DCM.ArtificialIntelligence, __version__
        ),
        anatomic_regions=[codes.SCT.Lung],
        display_color=highdicom.color.CIELabColor.from_rgb(*finding.colour),
    )
    description.SegmentDescription = finding.description
    return description
