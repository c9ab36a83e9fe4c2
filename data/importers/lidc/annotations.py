"""LIDC-IDRI's XML files: what each reader marked in a CT series."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from thoraxnet.data.storage.files import reading

NAMESPACE = "{http://www.nih.gov}"
RATINGS = {
    "subtlety": "subtlety",
    "internal_structure": "internalStructure",
    "calcification": "calcification",
    "sphericity": "sphericity",
    "margin": "margin",
    "lobulation": "lobulation",
    "spiculation": "spiculation",
    "texture": "texture",
    "malignancy": "malignancy",
}
"""The cohort's columns, and their elements."""


@dataclass(frozen=True)
class Contour:
    z: float
    includes: bool
    points: np.ndarray
    """(points, 2): row and column."""


@dataclass(frozen=True)
class Mark:
    """One reader's nodule. One under 3 mm is a point, and has no contour."""

    contours: list[Contour]
    ratings: dict[str, int]


@dataclass(frozen=True)
class Reading:
    series: str
    marks: list[Mark]

    @property
    def annotations(self) -> list[Mark]:
        """The marks that count: those with an outline and every rating."""
        return [mark for mark in self.marks if mark.contours and len(mark.ratings) == len(RATINGS)]


def series_of(path: Path) -> str | None:
    """Read which series a file annotates, from its header. Give None if it is no CT reading."""
    with reading(path, "annotation file"), path.open("rb") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == f"{NAMESPACE}SeriesInstanceUid":
                return (element.text or "").strip()
    return None


def read_reading(path: Path) -> Reading:
    with reading(path, "annotation file"):
        root = ElementTree.parse(path).getroot()
        nodules = f"{NAMESPACE}readingSession/{NAMESPACE}unblindedReadNodule"
        return Reading(
            series=root.findtext(f".//{NAMESPACE}SeriesInstanceUid", "").strip(),
            marks=[_mark(found) for found in root.iterfind(nodules)],
        )


def _mark(element: ElementTree.Element) -> Mark:
    contours = []
    for roi in element.iterfind(f"{NAMESPACE}roi"):
        rows, columns = (
            [int(found.text or "") for found in roi.iter(f"{NAMESPACE}{axis}Coord")]
            for axis in "yx"
        )
        if len(rows) > 1:
            z = float(roi.findtext(f"{NAMESPACE}imageZposition", ""))
            includes = roi.findtext(f"{NAMESPACE}inclusion", "").strip().upper() == "TRUE"
            contours.append(Contour(z, includes, np.column_stack([rows, columns])))
    rated = f"{NAMESPACE}characteristics/{NAMESPACE}"
    texts = {name: element.findtext(rated + tag, "").strip() for name, tag in RATINGS.items()}
    return Mark(contours, {name: int(text) for name, text in texts.items() if text})
