import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from tests.ct import ball, saved, tissue, volume
from tests.support import table_file
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.cropping import Recipe, crop_file
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.volumes.planes import Scan
from thoraxnet.data.volumes.volume import locate

PLAIN = (-1000, -745)
"""A window in which a level is a Hounsfield unit."""


def square_at(image, world, **geometry):
    scan = Scan(image, Geometry(**geometry))
    return scan.square(locate(scan.image, world, 20))


def test_a_ramp_is_sampled_in_millimetres():
    z, y, x = np.indices((9, 40, 50))
    ramp = volume((-1000 + 1 * x * 0.5 + 2 * y * 0.8 + 5 * z * 2.0), (0.5, 0.8, 2), (0, 0, 0))
    options = {"image_size": 16, "field_of_view": 12, "window": PLAIN}
    down, across = (np.indices((16, 16)) - 7.5) * 0.75
    planes = square_at(ramp, (12, 16, 8), planes="orthogonal", **options)
    expected = 84 + np.dstack([across + 2 * down, across + 5 * down, 2 * across + 5 * down])
    np.testing.assert_allclose(planes, expected, atol=0.7)
    adjacent = square_at(ramp, (12, 16, 8.9), planes="adjacent", **options)
    np.testing.assert_allclose(adjacent, expected[..., :1] + (-10, 0, 10), atol=0.7)


@given(
    st.sampled_from(["RAS", "RPI", "PLS", "SAR"]),
    st.sampled_from(["axial", "adjacent", "orthogonal"]),
    st.tuples(st.floats(-33, -14), st.floats(11, 29), st.sampled_from([-101, -96.25, -90, -84])),
)
def test_a_scan_with_other_axes_gives_the_same_squares(code, planes, world):
    image, options = volume(tissue(0)), {"image_size": 16, "field_of_view": 10, "planes": planes}
    turned = sitk.DICOMOrient(image, code)
    assert np.array_equal(square_at(turned, world, **options), square_at(image, world, **options))


def test_a_candidate_at_the_border_is_padded_with_air():
    image = volume(tissue(0))
    square = square_at(image, (-31.35, 20, -95), image_size=16, field_of_view=8)
    assert not square[:, :7].any()
    assert square[:, 9:].all()
    with pytest.raises(InputError, match="mm outside its scan"):
        square_at(image, (100, 20, -95))


def test_beyond_the_last_slice_is_air_and_counts_as_padding():
    scan = Scan(volume(tissue(0)), Geometry(16, field_of_view=8, planes="adjacent"))
    last = np.array([10, 10, 6])
    assert scan.square(last).any(axis=(0, 1)).tolist() == [True, True, False]
    assert scan.padded(last) == pytest.approx(1 / 3, abs=1e-3)


def test_a_whole_scan_needs_a_position_or_a_mask(tmp_path):
    saved(tmp_path / "a.nrrd", volume(tissue(0), (15, 15, 2)))
    rows = read_cohort(table_file(tmp_path / "c.csv", patient="a", image=["a.nrrd"])).rows
    (problem,) = crop_file(Recipe(Geometry(16), 1, False, 1, ct=True), rows).problems
    assert "nothing says where the nodule is" in problem.message


def test_the_centre_is_the_masks_or_else_the_scans(tmp_path):
    inside = np.roll(ball(radii=(1, 2, 2)), (2, -4, 5), (0, 1, 2))
    saved(tmp_path / "a.nrrd", volume(tissue(0) + 2000 * inside.astype(np.int16)))
    for name, mask in {"m": inside, "empty": 0 * inside}.items():
        saved(tmp_path / f"{name}.nrrd", volume(mask))
    own = {"patient": "aa", "image": ["a.nrrd"] * 2, "mask": ["m.nrrd", "empty.nrrd"]}
    rows = read_cohort(table_file(tmp_path / "c.csv", **own)).rows
    recipe = Recipe(Geometry(17, field_of_view=8.5), 1, masks=True, channels=1, ct=True)
    empty, masked = crop_file(recipe, rows).squares
    assert masked[8, 8].tolist() == [255, 1]
    assert np.array_equal(masked[..., 1], masked[::-1, ::-1, 1])
    assert empty[8, 8, 0] < 255
    assert not empty[..., 1].any()
