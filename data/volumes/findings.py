"""What `detect` reports of a nodule."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import SimpleITK as sitk

from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.console import RESEARCH
from thoraxnet.data.masks.volume_masks import Outline, box_around
from thoraxnet.data.volumes.measurements import Measurements
from thoraxnet.data.volumes.volume import with_geometry

COLOURS = ((255, 214, 10), (64, 200, 255), (255, 110, 180), (110, 235, 110), (255, 150, 50))
COLUMNS = (
    *("finding", *POSITION, "side", "slice", "nodule_score"),
    *(field.name for field in fields(Measurements)),
    "malignancy_score",
)


@dataclass(frozen=True)
class Finding:
    number: int
    """Its rank in its scan, from 1. It is also the number of its segment and of its point."""
    centre: np.ndarray
    """The centroid of its outline, in world millimetres."""
    outline: Outline
    """On the voxels of the upright scan. It overlaps no other finding's."""
    side: str
    slice_number: int
    nodule_score: float
    measurements: Measurements
    malignancy_score: float | None
    """None if the outline is too small for a model's radiomic features."""

    @property
    def name(self) -> str:
        return f"Finding {self.number}"

    @property
    def colour(self) -> tuple[int, int, int]:
        """Give the red, green and blue that it has in every viewer."""
        return COLOURS[(self.number - 1) % len(COLOURS)]

    @property
    def description(self) -> str:
        size, score = self.measurements.diameter_mm, self.nodule_score
        return f"{size:.1f} mm, nodule score {score:.2f}. {RESEARCH}"

    def cells(self) -> dict[str, object]:
        """Give its values of `COLUMNS`."""
        place = (self.number, *self.centre.tolist(), self.side, self.slice_number)
        values = (self.nodule_score, *self.measurements.cells().values(), self.malignancy_score)
        return dict(zip(COLUMNS, (*place, *values), strict=True))


def label_volume(image: sitk.Image, findings: Sequence[Finding]) -> sitk.Image:
    """Give each voxel its finding's number or 0, in the part of the scan that holds them all."""
    start, stop = box_around([finding.outline for finding in findings])
    labels = np.zeros((stop - start)[::-1], np.min_scalar_type(len(findings)))
    for finding in findings:
        moved = Outline(finding.outline.inside, finding.outline.start - start)
        labels[moved.box][moved.inside] = finding.number
    return with_geometry(labels, image, start)
