"""Each lesion's size, from its masks. It is the baseline that a model has to beat."""

import math
from pathlib import Path

import numpy as np

from thoraxnet.data.cohort import Cohort
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.masks import read_mask
from thoraxnet.data.parallel import in_parallel

SIZE = "lesion_size"


def lesion_sizes(cohort: Cohort) -> dict[str, float]:
    """The diameter, in pixels, of a circle with the mean area of a case's masks."""
    rows = {row.mask: row.number for row in cohort.rows if row.mask}

    def area(path: Path) -> int | Problem:
        try:
            return int(np.count_nonzero(read_mask(path)))
        except InputError as error:
            return Problem(rows[path], str(error))

    areas = dict(zip(rows, in_parallel(area, list(rows), "Measuring masks"), strict=True))
    stop_on([found for found in areas.values() if isinstance(found, Problem)], cohort.path)
    sizes = {}
    for case in cohort.cases:
        if own := [areas[row.mask] for row in case.rows if row.mask and areas[row.mask]]:
            sizes[case.name] = round(2 * math.sqrt(np.mean(np.array(own)) / math.pi), 3)
    return sizes
