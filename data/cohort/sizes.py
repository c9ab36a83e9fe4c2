"""Each lesion's size, from its masks. It is the baseline that a model has to beat."""

import hashlib
import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from thoraxnet import __version__
from thoraxnet.data.cohort.cases import Cohort, Row, by_image
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.masks.image_masks import read_mask
from thoraxnet.data.masks.segments import SeveralSegments
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.atomic import build_once
from thoraxnet.data.storage.files import is_volume, needs_itk, stamp, volume_suffix

if TYPE_CHECKING:
    import SimpleITK as sitk

SIZE = "lesion_size"
SIZE_FROM_MASKS = (
    "Unless the cohort gave it, size is the diameter of a circle or ball as large as the mask: in "
    "pixels for an image, and in millimetres for CT."
)
SIZES_VERSION = 2
"""Raise this with any change to what the readers of masks give."""


def lesion_sizes(cohort: Cohort, cache: Path, label: int | None = None) -> dict[str, float]:
    """Measure the diameter of a circle with each case's area in pixels, or a ball's in mm.

    Several masks of a case give their root mean square. A mask with several segments has a size
    only if its row names one, or a radiomics parameter file's `label` does.
    """
    lesions = {(row.image, row.mask, row.segment): row for row in cohort.rows if row.mask}
    if not lesions:
        return {}
    files = by_image(lesions.values())
    rows = [row for group in files for row in group]

    def measure(folder: Path) -> None:
        mapped = over_files(any(needs_itk(row.mask) for row in rows if row.mask))
        groups = mapped(partial(_measure_image, label), files, "Measuring masks")
        measured = [size for group in groups for size in group]
        stop_on([size for size in measured if isinstance(size, Problem)], cohort.path)
        np.save(folder / "sizes.npy", measured)

    stamps = [
        (stamp(group[0].image), [(stamp(r.mask), r.segment) for r in group]) for group in files
    ]
    key = hashlib.sha256(repr((__version__, SIZES_VERSION, label, stamps)).encode())
    folder = build_once(cache / "sizes" / key.hexdigest()[:32], measure)
    stored = zip(rows, np.load(folder / "sizes.npy").tolist(), strict=True)
    found = {(row.image, row.mask, row.segment): size for row, size in stored}
    sizes = {}
    for case in cohort.cases:
        diameters = [found.get((row.image, row.mask, row.segment)) for row in case.rows]
        if squares := [diameter**2 for diameter in diameters if diameter]:
            sizes[case.name] = round(math.sqrt(np.mean(squares)), 3)
    return sizes


def _measure_image(label: int | None, rows: list[Row]) -> list[float | Problem]:
    """Measure the masks of one image. Only a DICOM SEG or RTSTRUCT needs the scan itself."""
    scans: dict[int, sitk.Image | str] = {}
    in_dicom = [
        row for row in rows if row.mask and needs_itk(row.mask) and not volume_suffix(row.mask)
    ]
    if in_dicom and is_volume(rows[0].image):
        from thoraxnet.data.volumes.scans import read_scans

        groups = read_scans(in_dicom, hounsfield=False)
        scans = {row.number: scan for group, scan in groups for row in group}
    sizes: list[float | Problem] = []
    for row in rows:
        scan = scans.get(row.number)
        try:
            if isinstance(scan, str):
                raise InputError(scan)
            sizes.append(_diameter(row, scan, label))
        except InputError as error:
            sizes.append(Problem(row.number, str(error)))
    return sizes


def _diameter(row: Row, scan: "sitk.Image | None", label: int | None) -> float:
    try:
        return _of_segment(row, row.segment, scan)
    except InputError as error:
        if not isinstance(error.__cause__, SeveralSegments):
            raise
        return _of_segment(row, str(label), scan) if label else 0


def _of_segment(row: Row, segment: str, scan: "sitk.Image | None") -> float:
    """Measure one segment. A volume of one slice has an area, like an image."""
    assert row.mask
    if not is_volume(row.image):
        area = np.count_nonzero(read_mask(row.mask, None, row.image, segment))
        return 2 * math.sqrt(area / math.pi)
    from thoraxnet.data.masks.volume_masks import read_on_its_grid, read_outline

    if scan is None:
        grid, outline = read_on_its_grid(row.mask, segment)
    else:
        grid, outline = scan, read_outline(row.mask, scan, segment)
    count, spacing = np.count_nonzero(outline.inside), grid.GetSpacing()
    if grid.GetDepth() == 1:
        return 2 * math.sqrt(count * spacing[0] * spacing[1] / math.pi)
    return ball_diameter(float(count * math.prod(spacing)))


def ball_diameter(volume: float) -> float:
    """Give the diameter of a ball of this volume."""
    return (6 * volume / math.pi) ** (1 / 3)
