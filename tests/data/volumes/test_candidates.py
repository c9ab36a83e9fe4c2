import numpy as np
import pytest
import SimpleITK as sitk

from tests.chest import LEFT_LUNG, RIGHT_LUNG, chest
from tests.ct import volume
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.luna16.tables import DIAMETER, read_points
from thoraxnet.data.volumes.candidates import find_candidates
from thoraxnet.data.volumes.lungs import find_lungs
from thoraxnet.data.volumes.volume import read_volume, to_world

SOLID = (*RIGHT_LUNG, 8, 30)
GROUND_GLASS = (45, 10, 25, 14, -600)
ON_THE_PLEURA = (-77, 0, -5, 10, 30)


def ranks(candidates, nodules):
    """Give the place of each nodule's first hit."""
    inside = [np.linalg.norm(candidates.positions - n[:3], axis=1) < n[3] / 2 for n in nodules]
    return [int(hits.argmax()) if hits.any() else None for hits in inside]


@pytest.mark.parametrize("thickness", [0.8, 2.5, 5])
def test_nodules_come_first_at_any_slice_thickness(thickness):
    nodules = [SOLID, GROUND_GLASS, ON_THE_PLEURA]
    found = find_candidates(chest(nodules, thickness))
    assert max(places := ranks(found, nodules)) <= 3
    assert [*found.sides[places]] == ["right", "left", "right"]
    assert np.linalg.norm(found.positions[places[0]] - SOLID[:3]) < 1.5
    assert found.diameters[places[0]] == pytest.approx(8, rel=0.45)
    assert (np.diff(found.shape_scores) <= 0).all()


@pytest.mark.parametrize("nodule", [(*RIGHT_LUNG, 3, 30), (62, 0, 0, 55, 30)])
def test_the_smallest_nodule_and_a_mass_on_the_wall(nodule):
    assert ranks(find_candidates(chest([nodule], 1, pixel=0.9)), [nodule]) == [0]


@pytest.mark.parametrize("orientation", ["RAI", "ASL"])
def test_the_order_of_the_axes_changes_nothing(orientation):
    scan = chest([SOLID])
    plain, turned = find_candidates(scan), find_candidates(sitk.DICOMOrient(scan, orientation))
    np.testing.assert_allclose(turned.positions, plain.positions, atol=1e-6)


def test_an_oblique_scan_gives_world_positions():
    scan = chest([SOLID])
    index = np.array(scan.TransformPhysicalPointToContinuousIndex(SOLID[:3]))
    scan.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.3, 0, 0.2).GetMatrix())
    assert np.linalg.norm(find_candidates(scan).positions[0] - to_world(scan, index)) < 1.5


@pytest.mark.parametrize("padding", [-1024, -3024, np.nan])
def test_lungs_are_found_without_the_table_the_padding_and_the_bowel(padding):
    scan = chest([], padding=padding)
    lungs = find_lungs(scan)
    places = lungs.mask.to_world(scan, np.argwhere(lungs.mask.voxels)[:, ::-1])
    assert len(places) * 2.5**3 == pytest.approx(2 * 4 / 3 * np.pi * 35 * 50 * 55, rel=0.12)
    assert places.mean(axis=0) == pytest.approx((0, 0, 0), abs=1.5)
    assert (np.abs(places).max(axis=0) < (83, 53, 58)).all()


def test_a_field_of_view_that_cuts_one_lung_out():
    nodule = (*LEFT_LUNG, 8, 30)
    scan = chest([nodule])
    found = find_candidates(scan[85:115, 50:100])
    assert ranks(found, [nodule]) == [0]
    assert found.sides[0] == ""


def test_with_one_lung_the_body_tells_the_side():
    without_the_left = chest([(*LEFT_LUNG, 112, 30)])
    sides = find_lungs(without_the_left).sides(np.array([(-15, 0, 0), (25, 0, 0)]))
    assert [*sides] == ["right", "left"]


@pytest.mark.parametrize("part", ["abdomen", "air", "tissue"])
def test_a_scan_with_no_lungs_is_refused(part):
    scans = {
        "abdomen": lambda: chest([])[:, :, :16],
        "air": lambda: volume(np.random.default_rng(0).normal(-1000, 15, (30, 150, 150))),
        "tissue": lambda: volume(np.zeros((1, 2, 2), np.int16)),
    }
    with pytest.raises(InputError, match="shows no lungs"):
        find_candidates(scans[part]())


def test_real_nodules_and_a_real_mass(real_data):
    name = "LIDC-IDRI-0003"
    nodules = read_points(real_data / "lidc/scans/annotations.csv", DIAMETER).within([name])
    found = find_candidates(read_volume(real_data / f"lidc/scans/images/{name}.nii.gz"))
    assert nodules.hit_by(found.positions[:10]).any(axis=1).all()

    mask = read_volume(real_data / "radiomics/lung2_label.nrrd")
    found = find_candidates(read_volume(real_data / "radiomics/lung2_image.nrrd"))
    assert any(mask[mask.TransformPhysicalPointToIndex(p.tolist())] for p in found.positions[:10])


def test_zero_padding_is_no_tissue_and_one_lung_has_no_side(real_data):
    scan = sitk.ReadImage(real_data / "lidc/scans/images/LIDC-IDRI-0003.nii.gz", sitk.sitkInt16)
    whole = find_lungs(scan).mask.voxels.sum()
    for margin in ([40, 40, 10], [40, 40, 0]):
        padded = find_lungs(sitk.ConstantPad(scan, margin, margin, 0))
        assert padded.mask.voxels.sum() == pytest.approx(whole, rel=0.02)
    for half in (scan[:250], scan[262:]):
        assert find_lungs(half).midline is None
