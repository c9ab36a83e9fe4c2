"""Outlining and measuring in 3D, with a threshold in the place of a network."""

import math

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from tests.ct import volume
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.masks.volume_masks import outline_of, read_outline
from thoraxnet.data.volumes.measurements import measure
from thoraxnet.data.volumes.outlining import ScanOutliner
from thoraxnet.data.volumes.planes import Scan
from thoraxnet.data.volumes.views import mask_volume, training_squares
from thoraxnet.data.volumes.volume import write_volume

GEOMETRY = Geometry(40, field_of_view=28)


def ellipsoid(radii, spacing, width, turn=0.0):
    """A mask in the middle of a cube, with the millimetres (x, y, z) of its voxels."""
    z, y, x = np.ix_(
        *(np.arange(-(width // 2 // s), width // 2 // s + 1) * s for s in spacing[::-1])
    )
    along, across = x * math.cos(turn) + y * math.sin(turn), y * math.cos(turn) - x * math.sin(turn)
    return (along / radii[0]) ** 2 + (across / radii[1]) ** 2 + (z / radii[2]) ** 2 <= 1, (x, y, z)


def scan_of(inside, spacing):
    return volume(np.where(inside, 40, -850).astype(np.int16), spacing)


def bright(squares):
    return (squares[..., 0] > 108).astype(np.float32)


def dice(outline, inside):
    ours = outline.within(np.zeros(3, int), np.array(inside.shape[::-1]))
    return 2 * (ours & inside).sum() / (ours.sum() + inside.sum())


@pytest.mark.parametrize(
    ("diameter", "spacing"),
    [(3, (0.6, 0.6, 0.6)), (8, (0.7, 0.8, 2.5)), (25, (0.7, 0.7, 5)), (100, (1.5, 1.5, 3))],
)
def test_a_ball_is_outlined_from_near_its_edge_and_its_neighbour_is_not(diameter, spacing):
    inside, (x, y, z) = ellipsoid([diameter / 2] * 3, spacing, diameter + 30)
    neighbour = (x - diameter / 2 - 9) ** 2 + y**2 + z**2 < 9
    position = (np.array(inside.shape[::-1]) - 1) / 2 - (0.4 * diameter / spacing[0], 0, 0)
    found = ScanOutliner(scan_of(inside | neighbour, spacing), GEOMETRY, bright).at(position)
    assert dice(found.outline, inside) > 0.88


def test_a_mask_ends_where_a_vessel_leaves_the_nodule_upward():
    def without_lines(squares):
        """Like a network, take anything round for a nodule, and nothing long and thin."""
        found = bright(squares) > 0
        for square in found:
            if square[0].any() or square[-1].any():
                square[:] = ndimage.binary_opening(square, np.ones((1, 7)))
        return 0.9 * found.astype(np.float32)

    spacing = (0.7, 0.7, 1)
    inside, (x, y, _) = ellipsoid((5, 5, 5), spacing, 50)
    scan = scan_of(inside | (x**2 + y**2 < 3), spacing)
    middle = (np.array(inside.shape[::-1]) - 1) / 2
    outline = ScanOutliner(scan, GEOMETRY, without_lines).at(middle).outline
    assert len(outline.inside) <= 11
    assert dice(outline, inside) > 0.9


@pytest.mark.parametrize("position", [(10, 12, 3), (0, 0, 0), (-4, 50, 6.4)])
def test_where_nothing_is_found_the_mask_is_a_speck_at_the_position(position):
    scan = scan_of(np.zeros((7, 30, 30), bool), (0.7, 0.7, 2.5))
    outline = ScanOutliner(scan, GEOMETRY, bright).at(np.array(position, float)).outline
    nearest = np.clip(position, 0, (29, 29, 6)).round()
    assert outline.inside.all()
    assert outline.start.tolist() == (nearest - (1, 1, 0)).clip(0).tolist()
    assert outline.stop.tolist() == np.add(nearest, (2, 2, 1)).clip(0, 30).tolist()


def test_tissue_with_no_edge_that_the_planes_agree_on_is_no_lesion():
    spacing = (4, 4, 4)
    sheet, _ = ellipsoid((100, 100, 10), spacing, 240)

    def only_axial(squares):
        found = bright(squares)
        return found * (found.any(axis=2).mean(axis=1) > 0.7)[:, None, None]

    outliner = ScanOutliner(scan_of(sheet, spacing), GEOMETRY, only_axial)
    assert outliner.at(np.full(3, 30.0)).outline.inside.shape == (1, 3, 3)


def test_training_squares_match_their_masks_and_reach_past_both_ends():
    spacing = (0.7, 0.8, 2.5)
    inside, _ = ellipsoid((15, 11, 9), spacing, 70, turn=0.5)
    squares = np.stack(
        [*training_squares(scan_of(inside, spacing), np.zeros(3), outline_of(inside), GEOMETRY)]
    )
    assert ((squares[..., 0] > 108) == squares[..., 1]).mean() > 0.995
    filled = squares[..., 1].mean(axis=(1, 2))
    assert (filled[:9] > 0).tolist() == [False, *[True] * 7, False]
    assert filled.max() > 0.95  # a close-up


def test_a_classifiers_square_grows_only_for_a_lesion_that_does_not_fit():
    for radius, share in ((7, 14 / 40), (40, 0.7)):
        inside, _ = ellipsoid((radius,) * 3, (1, 1, 10), 120)
        scan = Scan(scan_of(inside, (1, 1, 10)), Geometry(64, field_of_view=40, grow_view=True))
        square = scan.cut((scan.size - 1) / 2, outline_of(inside), with_mask=True)
        assert (square[32, :, 0] > 108).mean() == pytest.approx(share, abs=0.03)
        assert square[32, :, 1].mean() == pytest.approx(share, abs=0.03)


def test_a_saved_mask_lies_on_its_scan_however_that_is_stored(tmp_path):
    inside = np.zeros((4, 6, 8), bool)
    inside[:2, 1:3, 5:] = True
    scan = scan_of(inside, (0.7, 0.8, 2.5))
    write_volume(mask_volume(scan, outline_of(inside)), tmp_path / "mask.nii.gz")
    turned = sitk.DICOMOrient(scan, "ASR")
    outline = read_outline(tmp_path / "mask.nii.gz", turned)
    assert dice(outline, sitk.GetArrayFromImage(turned) > 0) == 1


@pytest.mark.parametrize("turn", [0, 0.6, math.pi / 2])
@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.5), (0.6, 0.8, 2.5)])
def test_an_ellipsoid_measures_as_its_formulas_say(turn, spacing):
    inside, (_, _, z) = ellipsoid((12, 7, 16), spacing, 40, turn)
    scan = volume(np.where(inside, 30 + 2 * z, -850).astype(np.float32), spacing)
    found = measure(scan, outline_of(inside))
    assert found.volume_mm3 == pytest.approx(4 / 3 * math.pi * 12 * 7 * 16, rel=0.02)
    assert found.diameter_mm == pytest.approx(2 * (12 * 7 * 16) ** (1 / 3), rel=0.01)
    assert found.long_axis_mm == pytest.approx(24, abs=0.9)  # axial, so not the 32 mm along z
    assert found.short_axis_mm == pytest.approx(14, abs=0.8)
    assert found.mean_hu == pytest.approx(30, abs=0.01)


def test_one_voxel_measures_its_own_sides():
    inside = np.ones((1, 1, 1), bool)
    cells = measure(scan_of(inside, (0.5, 0.8, 2.5)), outline_of(inside)).cells()
    assert [cells[name] for name in ("long_axis_mm", "short_axis_mm", "volume_mm3")] == [
        0.8,
        0.5,
        1,
    ]
