import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from tests.screens import dicom_file, region
from tests.support import save, speckle, table_file
from thoraxnet.data.cohort.check import check_cohort
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.sizes import lesion_sizes
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.masks.axes import slice_axes


def ellipse(long, short, degrees=0.0, shape=(96, 128)):
    y, x = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2 + 0.5
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.hypot((x * cos + y * sin) / long, (y * cos - x * sin) / short) <= 0.5


def cohort_of(folder, **columns):
    names = [f"c{number}" for number in range(len(columns["image"]))]
    return read_cohort(table_file(folder / "cohort.csv", patient=names, case=names, **columns))


@given(st.integers(50, 90), st.integers(15, 35), st.floats(0, 180))
def test_the_axes_of_an_ellipse_at_any_angle(long, short, degrees):
    assert slice_axes(ellipse(long, short, degrees), (1, 1)) == pytest.approx((long, short), abs=2)


def test_millimetres_come_from_the_file_and_else_from_the_column(tmp_path):
    frame, wide = speckle(0), {"PixelSpacing": [0.4, 0.2]}
    regions = [region(0, 0, 30, 96, step_cm=0.5), region(30, 0, 98, 96, step_cm=0.02)]
    images = [
        dicom_file(tmp_path / "regions.dcm", frame, SequenceOfUltrasoundRegions=regions),
        dicom_file(tmp_path / "spacing.dcm", frame, **wide),
        save(tmp_path / "a.png", frame),
        dicom_file(
            tmp_path / "shrunk.dcm", frame, SequenceOfUltrasoundRegions=[region(0, 0, 250, 190)]
        ),
    ]
    mask = save(tmp_path / "mask.png", ellipse(60, 20))
    cohort = cohort_of(tmp_path, image=images, mask=[mask] * 4, pixel_mm=[1, "", "0,1", ""])
    sizes = lesion_sizes(cohort, tmp_path)
    assert sizes.unit == "mm"
    assert sizes.short_axes == pytest.approx({"c0": 4, "c1": 8, "c2": 2}, rel=1 / 20)  # a pixel
    areas = {"c0": 12 * 4, "c1": 12 * 8, "c2": 6 * 2}
    assert sizes.diameters == pytest.approx({c: a**0.5 for c, a in areas.items()}, rel=0.02)


def test_boxes_are_measured_in_pixels_where_most_have_no_scale(tmp_path):
    box = {name: [edge] * 3 for name, edge in zip(BOX, (10, 20, 55, 40), strict=True)}
    images = [save(tmp_path / "a.png", speckle(0))] * 3
    sizes = lesion_sizes(cohort_of(tmp_path, image=images, pixel_mm=[0.1, "", ""], **box), tmp_path)
    assert (sizes.unit, sizes.diameters["c0"], sizes.short_axes["c2"]) == ("pixels", 30, 20)


def test_the_short_axis_in_ct_is_axial_however_the_file_is_stored(tmp_path):
    rod = sitk.GetImageFromArray(np.stack([ellipse(30, 20, shape=(40, 40))] * 50).astype(np.uint8))
    rod.SetSpacing((0.5, 0.7, 1))
    for name, volume in (("axial", rod), ("sagittal", sitk.PermuteAxes(rod, (1, 2, 0)))):
        sitk.WriteImage(volume, tmp_path / f"{name}.nrrd")
    files = ["axial.nrrd", "sagittal.nrrd"]
    sizes = lesion_sizes(cohort_of(tmp_path, image=files, mask=files), tmp_path)
    assert sizes.short_axes == pytest.approx({"c0": 14, "c1": 14}, abs=0.7)


def test_check_names_a_pixel_size_in_another_unit(tmp_path):
    cohort = cohort_of(tmp_path, image=[save(tmp_path / "a.png", speckle(0))], pixel_mm=[78])
    (problem,) = (problem for problem in check_cohort(cohort) if problem.stops_run)
    assert (problem.row, problem.message[:16]) == (2, "pixel_mm is '78'")
