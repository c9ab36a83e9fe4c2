"""Each lesion's size, from its masks. It is the baseline that a model has to beat."""

import math
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort import Cohort, Row
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.files import is_volume, stamp
from thoraxnet.data.masks import read_mask
from thoraxnet.data.parallel import in_parallel

SIZE = "lesion_size"
SIZE_FROM_MASKS = (
    "Unless the cohort gave it, size is the diameter of a circle or ball as large as the mask: in "
    "pixels for a picture, and in millimetres for CT."
)
_MEASURED: dict[str, float] = {}
"""By the files' stamps, for a study's other variants."""


def lesion_sizes(cohort: Cohort) -> dict[str, float]:
    """The diameter of a circle with a mask's area in pixels, or of a ball with its volume in mm.

    Several masks of a case give their root mean square.
    """
    rows = {row.mask: row for row in cohort.rows if row.mask}
    found = dict(zip(rows, in_parallel(_measure, [*rows.values()], "Measuring masks"), strict=True))
    stop_on([size for size in found.values() if isinstance(size, Problem)], cohort.path)
    sizes = {}
    for case in cohort.cases:
        if own := [found[row.mask] for row in case.rows if row.mask and found[row.mask]]:
            sizes[case.name] = round(math.sqrt(np.mean(np.square(np.array(own)))), 3)
    return sizes


def _measure(row: Row) -> float | Problem:
    assert row.mask
    try:
        if (key := repr((stamp(row.mask), row.image))) not in _MEASURED:
            _MEASURED[key] = _of_volume(row.mask) if is_volume(row.image) else _of_picture(row.mask)
    except InputError as error:
        return Problem(row.number, str(error))
    return _MEASURED[key]


def _of_picture(mask: Path) -> float:
    return 2 * math.sqrt(np.count_nonzero(read_mask(mask)) / math.pi)


def _of_volume(path: Path) -> float:
    """A file of one slice has an area, and no volume."""
    import SimpleITK as sitk

    from thoraxnet.data.volumes import read_volume

    mask = read_volume(path, "mask")
    count, spacing = np.count_nonzero(sitk.GetArrayViewFromImage(mask)), mask.GetSpacing()
    if mask.GetDepth() == 1:
        return 2 * math.sqrt(count * spacing[0] * spacing[1] / math.pi)
    return (6 * count * math.prod(spacing) / math.pi) ** (1 / 3)
