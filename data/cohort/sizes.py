"""Each lesion's size and short axis, from its masks or boxes. A model has to beat them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from thoraxnet import __version__
from thoraxnet.data.cohort.cases import SEGMENT, Cohort, Row, by_image
from thoraxnet.data.errors import InputError, Problem, stop_on
from thoraxnet.data.images.pixels import bounding_box
from thoraxnet.data.images.scale import pixel_mm_cell, pixel_spacing
from thoraxnet.data.masks.axes import axial_axes, slice_axes
from thoraxnet.data.masks.lesions import filled_box_of, outline_of
from thoraxnet.data.masks.segments import SeveralSegments
from thoraxnet.data.parallel import over_files
from thoraxnet.data.storage.atomic import build_once
from thoraxnet.data.storage.files import is_volume, needs_itk, stamp, volume_suffix
from thoraxnet.data.storage.records import key_of

if TYPE_CHECKING:
    import SimpleITK as sitk

SIZE, SHORT_AXIS, SIZE_UNIT = "lesion_size", "short_axis", "size_unit"
SIZES_VERSION = 3
"""Raise this with any change to what the readers of masks give."""

Lengths = tuple[float, float]
"""A lesion's diameter and its short axis."""
UNKNOWN: Lengths = (math.nan, math.nan)
Measured = tuple[Lengths, Lengths]
"""In millimetres, and in pixels."""


@dataclass(frozen=True)
class Sizes:
    """The sizes of a cohort's lesions, by case, all in one unit."""

    diameters: dict[str, float]
    """Those of a circle with the lesion's area, or of a ball with its volume."""
    short_axes: dict[str, float]
    unit: Literal["mm", "pixels"]


def lesion_sizes(
    cohort: Cohort, cache: Path, label: int | None = None, *, strict: bool = True
) -> Sizes:
    """Measure each case, in millimetres unless most have no scale. Then all are in pixels.

    Several masks of a case give their root mean square, and a box gives the ellipse that fills it.
    A mask with several segments has a size only if its row names one, or a radiomics parameter
    file's `label` does. Unless `strict`, a mask that cannot be read has none either.
    """
    files = by_image({_lesion(row): row for row in cohort.rows if row.is_annotated}.values())
    if not (rows := [row for group in files for row in group]):
        return Sizes({}, {}, "mm")

    def measure(folder: Path) -> None:
        mapped = over_files(any(needs_itk(row.mask) for row in rows if row.mask))
        groups = mapped(partial(_measure_image, label), files, "Measuring lesions")
        measured = [one for group in groups for one in group]
        stop_on([one for one in measured if strict and isinstance(one, Problem)], cohort.path)
        known = [(UNKNOWN, UNKNOWN) if isinstance(one, Problem) else one for one in measured]
        np.save(folder / "sizes.npy", known)

    stamps = [
        (stamp(group[0].image), [(stamp(r.mask), _lesion(r)) for r in group]) for group in files
    ]
    key = key_of(__version__, SIZES_VERSION, label, strict, stamps)
    stored = np.load(build_once(cache / "sizes" / key, measure) / "sizes.npy")
    found = dict(zip(map(_lesion, rows), stored.tolist(), strict=True))
    in_mm: dict[str, list[float]] = {}
    in_pixels: dict[str, list[float]] = {}
    for case in cohort.cases:
        measured = [found[_lesion(row)] for row in case.rows if row.is_annotated]
        for by_case, of_rows in zip((in_mm, in_pixels), zip(*measured, strict=True), strict=False):
            if lengths := _root_mean_square(of_rows):
                by_case[case.name] = lengths
    has_scale = len(in_mm) >= len(in_pixels) / 2
    chosen = in_mm if has_scale else in_pixels
    diameters, short_axes = ({name: both[n] for name, both in chosen.items()} for n in range(2))
    return Sizes(diameters, short_axes, "mm" if has_scale else "pixels")


def ball_diameter(volume: float) -> float:
    """Give the diameter of a ball of this volume."""
    return (6 * volume / math.pi) ** (1 / 3)


def _circle_diameter(area: float) -> float:
    return 2 * math.sqrt(area / math.pi)


def _lesion(row: Row) -> tuple[object, ...]:
    """Give all that a row's measurements depend on."""
    return row.image, row.mask, row.segment, row.box, row.pane, pixel_mm_cell(row)


def _root_mean_square(measured: Sequence[Lengths]) -> list[float]:
    known = [lengths for lengths in measured if lengths[0] > 0]
    return np.sqrt(np.square(known).mean(axis=0)).round(3).tolist() if known else []


def _measure_image(label: int | None, rows: list[Row]) -> list[Measured | Problem]:
    """Measure the lesions of one image. Only a DICOM SEG or RTSTRUCT needs the scan itself."""
    scans: dict[int, sitk.Image | str] = {}
    in_dicom = [
        row for row in rows if row.mask and needs_itk(row.mask) and not volume_suffix(row.mask)
    ]
    if in_dicom and is_volume(rows[0].image):
        from thoraxnet.data.volumes.scans import read_scans

        groups = read_scans(in_dicom, hounsfield=False)
        scans = {row.number: scan for group, scan in groups for row in group}
    sizes: list[Measured | Problem] = []
    for row in rows:
        scan = scans.get(row.number)
        try:
            if isinstance(scan, str):
                raise InputError(scan)
            sizes.append(_measure_row(row, scan, label))
        except InputError as error:
            sizes.append(Problem(row.number, str(error)))
    return sizes


def _measure_row(row: Row, scan: sitk.Image | None, label: int | None) -> Measured:
    try:
        return (_in_volume(row, scan), UNKNOWN) if is_volume(row.image) else _in_image(row)
    except InputError as error:
        if not isinstance(error.__cause__, SeveralSegments):
            raise
        if not label or row.segment:
            return UNKNOWN, UNKNOWN
        return _measure_row(replace(row, cells=row.cells | {SEGMENT: str(label)}), scan, None)


def _in_image(row: Row) -> Measured:
    mask = outline_of(row) if row.mask else filled_box_of(row)
    if not mask.any():
        return UNKNOWN, UNKNOWN
    left, top, right, bottom = bounding_box(mask)
    inside = mask[top:bottom, left:right]

    def lengths(spacing: tuple[float, float]) -> Lengths:
        if row.mask:
            area = np.count_nonzero(inside) * math.prod(spacing)
            return _circle_diameter(area), slice_axes(inside, spacing)[1]
        width, height = (right - left) * spacing[0], (bottom - top) * spacing[1]
        return math.sqrt(width * height), min(width, height)

    spacing = pixel_spacing(row, mask) if row.image.is_file() else None
    return lengths(spacing) if spacing else UNKNOWN, lengths((1, 1))


def _in_volume(row: Row, scan: sitk.Image | None) -> Lengths:
    """Measure a mask in millimetres. A volume of one slice has an area, like an image."""
    from thoraxnet.data.masks.volume_masks import read_on_its_grid, read_outline

    if not row.mask:
        return UNKNOWN
    if scan is None:
        grid, outline = read_on_its_grid(row.mask, row.segment)
    else:
        grid, outline = scan, read_outline(row.mask, scan, row.segment)
    if not (count := np.count_nonzero(outline.inside)):
        return UNKNOWN
    spacing = grid.GetSpacing()
    if grid.GetDepth() == 1:
        diameter = _circle_diameter(count * spacing[0] * spacing[1])
        return diameter, axial_axes(outline.inside, spacing[:2])[1]
    # The grid's axis that runs most nearly from foot to head. An array has its axes in reverse.
    along = int(np.abs(grid.GetDirection()[6:]).argmax())
    slices = np.moveaxis(outline.inside, 2 - along, 0)
    diameter = ball_diameter(float(count * math.prod(spacing)))
    return diameter, axial_axes(slices, np.delete(spacing, along))[1]
