"""Find the faults of the rows that name one volume's file or DICOM folder."""

import SimpleITK as sitk

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError, Problem
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.masks.volume_masks import read_outline
from thoraxnet.data.volumes.hounsfield import not_hounsfield
from thoraxnet.data.volumes.positions import misplaced_in_air, require_inside_mask
from thoraxnet.data.volumes.scans import read_scans
from thoraxnet.data.volumes.volume import locate, upright, volume_digest


def check_volume(rows: list[Row]) -> tuple[list[tuple[Row, str]], list[Problem]]:
    """Give each patient's first row in a scan with that scan's digest, and the rows' problems."""
    digests, problems = [], []
    for group, volume in read_scans(rows, hounsfield=False):
        if isinstance(volume, str):
            problems += [Problem(row.number, volume) for row in group]
            continue
        image = upright(volume)
        digest, firsts = volume_digest(image), {row.patient: row for row in reversed(group)}
        digests += [(row, digest.decode()) for row in firsts.values()]
        odd, in_air = not_hounsfield(image), misplaced_in_air(image, group)
        for row in group:
            problems += _place_problems(row, image, in_air.get(row.number, ""))
            if odd:  # `features` with a parameter file of the user's may still serve
                message = f"image {row.image}: {odd}. A CT model would refuse this row"
                problems.append(Problem(row.number, message, stops_run=False))
    return digests, problems


def _place_problems(row: Row, image: sitk.Image, in_air: str) -> list[Problem]:
    try:
        if (world := row.position()) is not None:
            locate(image, world, Geometry.field_of_view / 2)
        outline = read_outline(row.mask, image, row.segment) if row.mask else None
        require_inside_mask(image, world, outline)
    except InputError as error:
        return [Problem(row.number, str(error))]
    if in_air:
        return [Problem(row.number, in_air)]
    if outline is not None and outline.inside.size <= 1:
        found = "has only one voxel" if outline.inside.size else "is empty"
        message = f"mask {row.mask} {found}, so radiomics would refuse this row"
        return [Problem(row.number, message, stops_run=False)]
    return []
