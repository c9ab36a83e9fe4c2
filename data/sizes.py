"""Each lesion's size, from its masks. It is the baseline that a model has to beat."""

import hashlib
import math
from pathlib import Path

import numpy as np

from thoraxnet import __version__
from thoraxnet.data.atomic import build_once
from thoraxnet.data.cohort import Cohort, Row
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.files import is_volume, needs_itk, stamp
from thoraxnet.data.masks import read_mask
from thoraxnet.data.parallel import over_files

SIZE = "lesion_size"
SIZE_FROM_MASKS = (
    "Unless the cohort gave it, size is the diameter of a circle or ball as large as the mask: in "
    "pixels for a picture, and in millimetres for CT."
)


def lesion_sizes(cohort: Cohort, cache: Path) -> dict[str, float]:
    """The diameter of a circle with a mask's area in pixels, or of a ball with its volume in mm.

    Several masks of a case give their root mean square.
    """
    rows = {row.mask: row for row in cohort.rows if row.mask}
    if not rows:
        return {}

    def measure(folder: Path) -> None:
        mapped = over_files(any(map(needs_itk, rows)))
        measured = [*mapped(_measure, [*rows.values()], "Measuring masks")]
        stop_on([size for size in measured if isinstance(size, Problem)], cohort.path)
        np.save(folder / "sizes.npy", measured)

    key = repr((__version__, [(stamp(mask), str(row.image)) for mask, row in rows.items()]))
    folder = build_once(cache / "sizes" / hashlib.sha256(key.encode()).hexdigest()[:32], measure)
    found = dict(zip(rows, np.load(folder / "sizes.npy").tolist(), strict=True))
    sizes = {}
    for case in cohort.cases:
        if own := [found[row.mask] for row in case.rows if row.mask and found[row.mask]]:
            sizes[case.name] = round(math.sqrt(np.mean(np.square(np.array(own)))), 3)
    return sizes


def _measure(row: Row) -> float | Problem:
    assert row.mask
    try:
        return _of_volume(row.mask) if is_volume(row.image) else _of_picture(row.mask)
    except InputError as error:
        return Problem(row.number, str(error))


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
