import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import speckle
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.geometry import Geometry, apply_geometry, undo_geometry
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.images.scan_area import isolate_scan
from thoraxnet.data.masks.image_masks import read_mask


def screenshot(background, text):
    """A scan at (150, 90) to (500, 420), with a title bar, text and a colour bar around it."""
    screen = np.full((480, 640), background, np.uint8)
    screen[:50] = 70
    screen[90:420, 150:500] = speckle(0, 330, 350)
    screen[200:260, 280:360] = 0  # a cyst
    screen[100:300, 600:615] = np.linspace(255, 30, 200)[:, None]
    for place in ((10, 30), (5, 120), (5, 140), (200, 460)):
        cv2.putText(screen, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 230)
    return screen


@pytest.mark.parametrize("background", [0, 40, 255])
def test_the_scan_is_found(background):
    _, box = isolate_scan(screenshot(background, "DOE, JANE"))
    np.testing.assert_allclose(box, (150, 90, 500, 420), atol=4)


def test_the_text_does_not_reach_the_network():
    one, other = (
        apply_geometry(screenshot(0, text), None, Geometry(64), 1)[0]
        for text in ("BENIGN", "MALIGNANT")
    )
    np.testing.assert_array_equal(one, other)


def test_text_in_the_corner_of_a_fan_is_blanked():
    fan = cv2.ellipse(np.zeros((480, 640), np.uint8), (320, 20), (420, 420), 90, -40, 40, 1, -1)
    clean = speckle(0, 480, 640) * fan
    marked = cv2.putText(clean.copy(), "4R", (90, 80), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    isolated, _ = isolate_scan(marked)
    assert not isolated[fan == 0].any()
    assert (isolated == clean).mean() > 0.99


def test_the_short_side_is_scaled_and_the_centre_kept():
    frame = speckle(0, 64, 128)
    square, _ = apply_geometry(frame, None, Geometry(32), 1)
    expected = frame[:, 32:96].reshape(32, 2, 32, 2).mean((1, 3))
    np.testing.assert_allclose(square[..., 0], expected, atol=0.5)


def test_the_roi_is_the_box_around_the_mask():
    frame, mask = speckle(0), np.zeros((96, 128), bool)
    mask[10:42, 70:102] = True
    square, cropped = apply_geometry(frame, mask, Geometry(32, roi=True), 1)
    np.testing.assert_array_equal(square[..., 0], frame[10:42, 70:102])
    assert cropped.all()
    square, cropped = apply_geometry(frame, mask, Geometry(48, roi=True, roi_margin=0.25), 1)
    np.testing.assert_array_equal(square[..., 0], frame[2:50, 62:110])
    np.testing.assert_array_equal(cropped, mask[2:50, 62:110])
    with pytest.raises(InputError, match="empty mask"):
        apply_geometry(frame, mask & False, Geometry(roi=True), 1)


def test_a_fixed_box():
    square, _ = apply_geometry(speckle(0), None, Geometry(32, (5, 9, 37, 41)), 3)
    np.testing.assert_array_equal(square[..., 1], speckle(0)[9:41, 5:37])
    with pytest.raises(InputError, match="does not fit"):
        apply_geometry(speckle(0), None, Geometry(32, (0, 0, 500, 41)), 3)


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3]), st.floats(0, 1))
def test_any_frame_gives_a_square(height, width, channels, dark):
    rng = np.random.default_rng(height)
    frame = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
    frame[rng.random((height, width)) < dark] = 0
    square, _ = apply_geometry(frame, None, Geometry(16), channels)
    assert (square.shape, square.dtype) == ((16, 16, channels), np.uint8)


@pytest.mark.parametrize("name", ["breast_usg", "bus_uclm_two_modes"])
def test_real_lesions_lie_inside_the_scan_that_is_found(real_data, name):
    for row in read_cohort(real_data / name / "cohort.csv").rows:
        (frame,) = read_frames(row.image)
        mask = read_mask(row.mask, frame.shape)
        _, (left, top, right, bottom) = isolate_scan(frame)
        assert mask[top:bottom, left:right].sum() >= 0.95 * mask.sum()


@pytest.mark.parametrize("square", ["centre", "whole", "stretched"])
@pytest.mark.parametrize("crop", ["none", (10, 20, 110, 80)])
def test_a_map_goes_back_to_where_it_came_from(square, crop):
    mask, geometry = np.zeros((96, 128), bool), Geometry(128, crop, square=square)
    mask[30:70, 40:50] = mask[60:70, 40:80] = True
    _, seen = apply_geometry(speckle(0), mask, geometry, 1)
    assert np.array_equal(undo_geometry(seen.astype(np.float32), speckle(0), geometry) > 0.5, mask)
