import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.ct import ball, tissue
from tests.support import speckle
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.segments import Segment, cells_for, choose
from thoraxnet.data.masks.values import label_map

BALL = ball((11, 40, 44), (3, 9, 11)) > 0
DISC = ball((1, 96, 128), (1, 20, 30))[0] > 0
SHAPES = pytest.mark.parametrize("shape", [DISC, BALL], ids=["image", "volume"])


def inside_of(values, segment="", **options):
    found, inside = label_map(values, **options), np.zeros(values.shape, bool)
    inside[found.box] = found.inside(segment)
    return inside


def blurred(shape):
    return ndimage.gaussian_filter(shape.astype(float), 1)


def jpeg(pixels, quality):
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


@SHAPES
@pytest.mark.parametrize(
    ("inside", "outside"),
    [(1, 0), (255, 0), (1, -1024), (1, -1), (0, -1024), (1, np.nan), (-1, 0), (0, 255), (0.9, 0.1)],
)
def test_the_outside_is_found(shape, inside, outside):
    assert np.array_equal(inside_of(np.where(shape, inside, outside)), shape)


@SHAPES
@pytest.mark.parametrize(
    "stored",
    [
        lambda soft: soft,
        lambda soft: np.rint(soft * 255).astype(np.uint8),
        lambda soft: 255 - np.rint(soft * 255).astype(np.uint8),
        lambda soft: soft * 100,
        lambda soft: soft * 1025 - 1024,
        lambda soft: np.where(soft > 0, soft, np.nan),
        lambda soft: 0.02 + 0.96 * soft,
    ],
)
def test_a_soft_mask_is_cut_at_half(shape, stored):
    assert np.array_equal(inside_of(stored(blurred(shape))), blurred(shape) >= 0.5)


def test_probabilities_are_cut_at_half_of_one():
    assert not inside_of(0.45 * blurred(BALL)).any()
    noisy = np.random.default_rng(0).uniform(0, 0.3, BALL.shape) + 0.65 * BALL
    assert np.array_equal(inside_of(noisy), BALL)


@pytest.mark.parametrize("quality", [40, 75, 100])
@pytest.mark.parametrize(("inside", "outside"), [(255, 0), (76, 0), (0, 255), (0, 250)])
def test_a_mask_that_was_once_jpeg(quality, inside, outside):
    found = inside_of(jpeg(np.where(DISC, inside, outside), quality))
    assert np.count_nonzero(found != DISC) < 0.01 * DISC.sum()


@SHAPES
@pytest.mark.parametrize(("first", "second"), [(1, 2), (255, 128), (128, 255), (1000, 7)])
def test_labels_are_never_merged_unasked(shape, first, second):
    around = ndimage.binary_dilation(shape, iterations=5)
    values = np.where(shape, first, second * around).astype(np.float32)
    with pytest.raises(InputError, match=f"2 segments: {min(first, second)}, {max(first, second)}"):
        inside_of(values)
    assert np.array_equal(inside_of(values, str(first)), shape)
    assert np.array_equal(inside_of(values, "All"), around)
    with pytest.raises(InputError, match="no segment '3'"):
        inside_of(values, "3")


def test_labels_with_soft_edges_stay_apart():
    left, right = (np.roll(DISC, shift, axis=1) for shift in (-32, 32))
    values = np.rint(blurred(255 * left + 100 * right)).astype(np.uint8)
    assert label_map(values).segments == [Segment(100), Segment(255)]
    assert not (inside_of(values, "100") & ~right).any()
    assert inside_of(values, "100").sum() == pytest.approx(right.sum(), rel=0.02)


@pytest.mark.parametrize("stored", [blurred, lambda labels: labels * 0.99998 + 1e-5])
def test_labels_that_became_fractions_stay_apart(stored):
    left, right = (np.roll(DISC, shift, axis=1) for shift in (-32, 32))
    values = stored(left + 2 * right)
    assert label_map(values).segments == [Segment(1), Segment(2)]
    assert inside_of(values, "1").sum() == pytest.approx(left.sum(), rel=0.02)


def test_a_mask_interpolated_between_its_slices_has_no_labels():
    values = np.rint(ndimage.zoom(255.0 * BALL, (2.5, 1, 1), order=1)).astype(np.uint8)
    assert np.array_equal(inside_of(values), values > 127)


def test_a_close_crop_is_not_taken_for_a_lesion_on_white():
    crop = np.ones((3, 5, 5), np.uint8)
    crop[1, 2, 2] = 0
    assert np.array_equal(inside_of(crop), crop > 0)


@pytest.mark.parametrize("outside", [0, -1024, np.nan])
def test_a_lesion_cut_out_of_its_scan_is_its_own_mask(outside):
    values = np.where(BALL, tissue(0, BALL.shape) | 1, outside)
    assert np.array_equal(inside_of(values), BALL)


def test_a_scan_is_no_mask():
    scan = tissue(0, BALL.shape) + 600 * BALL
    windowed = (scan.clip(-1000, 400) + 1000) / 1400
    for values, image in ((scan, None), (speckle(0), None), (windowed, scan)):
        with pytest.raises(InputError, match="as those of a scan do"):
            inside_of(values, image=image)
    assert np.array_equal(inside_of(blurred(BALL), image=scan), blurred(BALL) >= 0.5)


def test_segments_are_chosen_by_name_or_value():
    segments = [Segment(1, "Nodule"), Segment(2, "lung"), Segment(3, "lung"), Segment(4, "all")]
    assert choose(segments, "nodule") == choose(segments, "1.0") == segments[:1]
    assert choose(segments, "nodule + 3") == [segments[0], segments[2]]
    with pytest.raises(InputError, match=r"several of its segments: 2 \(lung\), 3 \(lung\)"):
        choose(segments, "lung")
    assert [choose(segments, cell) for cell in cells_for(segments)] == [[s] for s in segments]
