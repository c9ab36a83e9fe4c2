"""`check`, for the rows of one volume."""

import numpy as np

from thoraxnet.data.cohort import Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.geometry import Geometry
from thoraxnet.data.volume_masks import read_outline
from thoraxnet.data.volumes import locate, not_hounsfield, read_volume, volume_print


def check_volume(rows: list[Row]) -> list[tuple[list[np.ndarray], list[Problem]]]:
    """Each row's problems, and the scan's fingerprint with each patient's first row."""
    image = read_volume(rows[0].image)
    unprinted, scan_print = {row.patient for row in rows}, volume_print(image)
    opened, odd = [], not_hounsfield(image)
    for row in rows:
        problems = [Problem(row.number, f"image {row.image}: {odd}", False)] if odd else []
        try:
            if (world := row.position()) is not None:
                locate(image, world, Geometry.field_of_view / 2)
            if row.mask and (size := read_outline(row.mask, image).inside.size) <= 1:
                found = "has only one voxel" if size else "is empty"
                message = f"mask {row.mask} {found}, so radiomics would stop here"
                problems.append(Problem(row.number, message, False))
        except InputError as error:
            problems.append(Problem(row.number, str(error)))
        opened.append(([scan_print] if row.patient in unprinted else [], problems))
        unprinted.discard(row.patient)
    return opened
