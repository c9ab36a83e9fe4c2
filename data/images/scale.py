"""The size of a 2D image's pixels, from its DICOM header or from the cohort's `pixel_mm`."""

from thoraxnet.data.cohort.cases import Row
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.pixels import Mask, bounding_box
from thoraxnet.data.storage.files import is_dicom, reading
from thoraxnet.data.tables.table import GAPS, as_number

PIXEL_MM = "pixel_mm"
FINEST, COARSEST = 0.001, 5
"""In millimetres. A size outside these is in another unit."""


def pixel_spacing(row: Row, lesion: Mask | None = None) -> tuple[float, float] | None:
    """Give the width and height in millimetres of a displayed pixel, where the row's lesion is."""
    with reading(row.image, "image"):
        if is_dicom(row.image):
            from thoraxnet.data.images.regions import dicom_spacing  # pydicom is slow to import

            around = bounding_box(lesion) if lesion is not None and lesion.any() else (0, 0, 0, 0)
            if spacing := dicom_spacing(row.image, row.pane.box if row.pane else around):
                return spacing
    side = given_pixel_mm(row)
    return (side, side) if side else None


def pixel_mm_cell(row: Row) -> str:
    return row.cells.get(PIXEL_MM) or row.cells.get("pixel mm", "")


def given_pixel_mm(row: Row) -> float | None:
    if (cell := pixel_mm_cell(row)).lower() in GAPS:
        return None
    if not FINEST <= (side := as_number(cell)) <= COARSEST:
        raise InputError(
            f"{PIXEL_MM} is {cell!r}, but must be the side of one pixel in millimetres, from "
            f"{FINEST} to {COARSEST}, or empty"
        )
    return side
