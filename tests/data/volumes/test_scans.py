"""A row's lesion chooses its volume, and what cannot be its CT or its place is refused."""

import numpy as np
import pytest
import SimpleITK as sitk

from tests.ct import AFFINE, saved, tissue, volume, write_nifti, write_series
from tests.support import table_file
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.volume_check import check_volume
from thoraxnet.data.images.cropping import Recipe, crop_file
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.volumes.hounsfield import not_hounsfield
from thoraxnet.data.volumes.scans import read_scans

LONG = tissue(0, (30, 20, 22))
HEIGHTS = -100 + 2.5 * np.arange(30)


def rows_in(folder, image, **columns):
    count = len(next(iter(columns.values())))
    cases = [f"{number:03}" for number in range(count)]
    table = table_file(
        folder / "c.csv", patient=["p"] * count, case=cases, image=[image] * count, **columns
    )
    return read_cohort(table).rows


def rows_at(folder, image, *points, **columns):
    x, y, z = np.transpose(points).tolist()
    return rows_in(folder, image, x=x, y=y, z=z, **columns)


def mask_at(path, slices, **geometry):
    inside = np.zeros(LONG.shape, np.uint8)
    inside[slices, 9:12, 9:12] = 1
    return saved(path, volume(inside, **geometry)).name


def scan_of(rows, **options):
    ((_, found),) = read_scans(rows, hounsfield=True, **options)
    return found if isinstance(found, str) else sitk.GetArrayFromImage(found)


def faults(rows):
    """Give the messages of a network's cropping, which must be those of `check`."""
    recipe = Recipe(Geometry(16), 1, masks=False, channels=1, ct=True)
    found = [problem.message for problem in crop_file(recipe, rows).problems]
    assert found == [problem.message for problem in check_volume(rows)[1]]
    return found


def test_each_row_gets_the_series_that_its_mask_name_or_position_means(tmp_path):
    write_series(tmp_path / "study", LONG[:8], HEIGHTS[:8], "1.1")
    write_series(tmp_path / "study", LONG[8:16], HEIGHTS[:8] + 1, "1.2", SeriesDescription="Late")
    write_series(tmp_path / "study", LONG[16:], HEIGHTS[16:], "1.3")
    mask = mask_at(tmp_path / "m.nrrd", slice(2, 4), origin=(-31, 12.5, -99))
    by_mask = rows_in(tmp_path, "study", mask=[mask])
    assert np.array_equal(scan_of(by_mask), LONG[8:16])
    points = [(-24, 20, -92)] * 3 + [(-24, 20, -40)]
    rows = rows_at(tmp_path, "study", *points, series_uid=["", "9.9", "1.1", ""])
    unnamed, unknown, named, placed = (found for _, found in read_scans(rows, hounsfield=True))
    assert "2 DICOM series: 1.1 (CT, 8 slices, 2.5 mm thick); 1.2 (CT, Late, 8" in unnamed
    assert "series_uid is '9.9'" in unknown
    assert np.array_equal(sitk.GetArrayFromImage(named), LONG[:8])
    assert np.array_equal(sitk.GetArrayFromImage(placed), LONG[16:])


def test_the_step_may_change_but_not_at_the_lesion(tmp_path):
    kept = [*range(0, 10, 2), *range(10, 30)]
    write_series(tmp_path / "ct", LONG[kept], HEIGHTS[kept])
    rows = rows_in(tmp_path, "ct", mask=[mask_at(tmp_path / "m.nrrd", slice(12, 15))])
    assert np.array_equal(scan_of(rows), LONG[10:])
    assert "uneven at the lesion" in scan_of(rows, depth=20)
    mask_at(tmp_path / "m.nrrd", slice(9, 12))
    assert "uneven at the lesion" in scan_of(rows)
    mask_at(tmp_path / "m.nrrd", slice(15, 17), spacing=(0.7, 0.8, 72.5 / 24))
    assert "as if they were even" in scan_of(rows)


def test_a_missing_slice_is_filled_only_far_from_the_lesion(tmp_path):
    kept = np.arange(30) != 4
    write_series(tmp_path / "ct", LONG[kept], HEIGHTS[kept])
    rows = rows_in(tmp_path, "ct", mask=[mask_at(tmp_path / "m.nrrd", slice(12, 15))])
    assert np.array_equal(scan_of(rows)[kept], LONG[kept])
    np.testing.assert_allclose(scan_of(rows)[4], (LONG[3] + LONG[5]) / 2, atol=1)
    for near in (slice(7, 9), slice(4, 5)):
        mask_at(tmp_path / "m.nrrd", near)
        assert "5 mm apart, and others are 2.5 mm" in scan_of(rows)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_nan_is_air_far_from_the_lesion_and_refused_near_it(tmp_path, name):
    values = LONG.astype(np.float32)
    values[:5] = np.nan
    saved(tmp_path / name, volume(values))
    rows = rows_in(tmp_path, name, mask=[mask_at(tmp_path / "m.nrrd", slice(12, 15))])
    assert np.array_equal(scan_of(rows), np.nan_to_num(values, nan=-1024))
    values[15, 10, 10] = np.inf
    saved(tmp_path / name, volume(values))
    (message,) = faults(rows)
    assert "NaN or infinity in 1 voxel" in message


@pytest.mark.parametrize("shift", [3.3, 2.8])
def test_a_mask_drawn_on_the_qform_keeps_its_scan_there(tmp_path, shift):
    sform = AFFINE.copy()
    sform[0, 3] -= shift
    write_nifti(tmp_path / "a.nii", LONG, sform, AFFINE)
    masks = [
        mask_at(tmp_path / f"{x}.nrrd", slice(3, 5), origin=(x, 12.5, -100))
        for x in (-31, -31 + shift)
    ]
    found = read_scans(rows_in(tmp_path, "a.nii", mask=masks), hounsfield=True)
    assert [image.GetOrigin()[0] for _, image in found] == pytest.approx([-31, -31 + shift])


def chest():
    """Draw air around a round body, whose lung has a bulla at (0, 0) and a nodule at (25, 0)."""
    y, x = np.indices((64, 64)) * 3 - 96
    radius = np.hypot(x, y)
    rings = [np.hypot(x - 25, y) < 6, radius < 15, radius < 50, radius < 70]
    plane = np.select(rings, [30, -1000, -850, 30], -1000)
    return (plane + np.random.default_rng(0).normal(0, 15, (9, 64, 64))).astype(np.int16)


def padded(values, padding):
    return np.pad(values, ((0, 0), (3, 3), (3, 3)), constant_values=padding)


def test_hounsfield_units_are_told_from_other_values():
    body, nodule = chest(), chest()[:, 27:38, 36:45]
    soft_tissue = np.random.default_rng(0).normal(20, 40, (3, 20, 20))
    for values in (body, nodule, soft_tissue):
        grey = (values - values.min()) / np.ptp(values) * 255
        others = [values + 1024, grey, (values - values.mean()) / values.std()]
        others += [padded(other, padding) for other in others[:2] for padding in (-2000, -1024)]
        assert all(not_hounsfield(volume(other)) for other in others)
        assert not any(not_hounsfield(volume(v)) for v in (values, padded(values, -3024)))
    assert "added twice" in not_hounsfield(volume(body - 1024))
    assert not_hounsfield(volume(body.clip(-160, 240), (3, 3, 3)))


def test_mr_and_pet_are_refused_only_where_hounsfield_units_are_needed(tmp_path):
    write_series(tmp_path / "pet", LONG[:3], HEIGHTS[:3], Modality="PT")
    rows = rows_at(tmp_path, "pet", (-24, 20, -98))
    assert "it is a PET series" in scan_of(rows)
    ((_, found),) = read_scans(rows, hounsfield=False)
    assert np.array_equal(sitk.GetArrayFromImage(found), LONG[:3])


def test_a_position_in_the_open_air_is_refused_unless_it_strays_from_many(tmp_path):
    saved(tmp_path / "a.nrrd", volume(chest(), (3, 3, 3), (-96, -96, 0)))
    bulla, nodule, lung, air = (0, 0, 12), (25, 0, 12), (0, 35, 12), (-80, 70, 12)
    (message,) = faults(rows_at(tmp_path, "a.nrrd", bulla, nodule, lung, air))
    assert "(-80.0, 70.0, 12.0) lies in the air outside the body" in message
    assert not faults(rows_at(tmp_path, "a.nrrd", air, *[nodule] * 19))
    assert len(faults(rows_at(tmp_path, "a.nrrd", *[air] * 5, *[nodule] * 15))) == 5


def test_a_position_must_agree_with_its_mask(tmp_path):
    saved(tmp_path / "a.nrrd", volume(LONG, origin=(-12, -12, -100)))
    mask = mask_at(tmp_path / "m.nrrd", slice(12, 15), origin=(-12, -12, -100))
    points = [(-5, -4, -67), (-5, -4, -40), (5, 4, -67)]
    moved, mirrored = faults(rows_at(tmp_path, "a.nrrd", *points, mask=[mask] * 3))
    assert "24 mm from its mask" in moved
    assert "with x and y negated" in mirrored
