import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from tests.ct import ball, saved, tissue, volume, write_series
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks.volume_masks import read_outline
from thoraxnet.data.storage.files import stamp
from thoraxnet.data.volumes.volume import read_volume, to_voxels, volume_digest

HEIGHTS = -100 + 2.5 * np.arange(7)


@pytest.mark.parametrize("name", ["a.nii", "á b.NII.GZ", "a.nrrd", "a.nhdr", "a.mha", "a.mhd", ""])
def test_every_format_gives_the_same_volume(tmp_path, name):
    if name:
        path = saved(tmp_path / name.lower(), volume(tissue(0))).rename(tmp_path / name)
    else:
        path = write_series(tmp_path, tissue(0), HEIGHTS, slope=0.5)
    found = read_volume(path)
    assert np.array_equal(sitk.GetArrayFromImage(found), tissue(0))
    assert found.GetPixelID() == sitk.sitkInt16
    assert found.GetSpacing() == pytest.approx((0.7, 0.8, 2.5))
    assert found.GetOrigin() == pytest.approx((-31, 12.5, -100))


def test_a_turned_series_lies_where_itk_puts_it(tmp_path):
    write_series(tmp_path, tissue(0), HEIGHTS, axes=[-1, 0, 0, 0, 1, 0])
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    ours = read_volume(tmp_path)
    assert np.array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))
    assert ours.GetOrigin() + ours.GetDirection() == theirs.GetOrigin() + theirs.GetDirection()


def test_a_repeated_slice_counts_once_and_a_missing_one_is_named(tmp_path):
    write_series(tmp_path, tissue(0), HEIGHTS)
    shutil.copy(tmp_path / "1.2.3-997.dcm", tmp_path / "copy.dcm")
    assert read_volume(tmp_path).GetDepth() == 7
    (tmp_path / "1.2.3-996.dcm").unlink()
    with pytest.raises(InputError, match=r"missing.*995\.dcm are 5 mm apart"):
        read_volume(tmp_path)
    write_series(tmp_path, tissue(0), HEIGHTS, series="1.2.4")
    with pytest.raises(InputError, match="2 DICOM series"):
        read_volume(tmp_path)


def test_world_to_voxel_goes_through_the_direction():
    reversed_axes = volume(tissue(0), (1, 1, 1), (10, 10, 0), (-1, 0, 0, 0, -1, 0, 0, 0, 1))
    assert to_voxels(reversed_axes, np.array([7, 6, 2])).tolist() == [3, 4, 2]


def test_a_header_goes_with_its_data_file(tmp_path):
    header = saved(tmp_path / "a.mhd", volume(tissue(0)))
    before = stamp(header)
    (tmp_path / "a.raw").unlink()
    assert stamp(header) != before
    with pytest.raises(InputError, match=r"a\.mhd.*a\.raw does not exist"):
        read_volume(header)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_cut_off_file_is_refused(tmp_path, name):
    path = saved(tmp_path / name, volume(tissue(0)))
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(InputError, match="cannot be read"):
        read_volume(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.mhd"])
def test_a_damaged_stream_is_refused(tmp_path, name, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    sitk.WriteImage(volume(tissue(0)), tmp_path / name, useCompression=True)
    assert np.array_equal(sitk.GetArrayFromImage(read_volume(tmp_path / name)), tissue(0))
    data = tmp_path / name.replace("mhd", "zraw")
    content = data.read_bytes()
    data.write_bytes(content[:-2000] + bytes(500) + content[-1500:])
    with pytest.raises(InputError, match="cannot be read"):
        read_volume(tmp_path / name)
    assert not any(temporary.iterdir())


def test_a_gzipped_file_is_not_taken_for_its_namesake(tmp_path):
    saved(tmp_path / "a.nii", volume(tissue(0)))
    found = read_volume(saved(tmp_path / "a.nii.gz", volume(tissue(1))))
    assert np.array_equal(sitk.GetArrayFromImage(found), tissue(1))


def test_a_mask_may_be_cropped_or_turned_but_not_moved(tmp_path):
    inside = ball()
    inside[3, 10, 17:19] = 1
    image, mask = volume(tissue(0)), volume(inside)
    for stored in (mask * 255, mask[2:20, 3:18, 1:], sitk.DICOMOrient(mask, "ARI")):
        outline = read_outline(saved(tmp_path / "m.nrrd", stored), image)
        assert np.array_equal(outline.within(np.zeros(3, int), np.array(image.GetSize())), inside)
    for other in (volume(inside, origin=(-31, 12.5, -97.5)), volume(inside, (0.6, 0.8, 2.5))):
        with pytest.raises(InputError, match="another scan"):
            read_outline(saved(tmp_path / "m.nrrd", other), image)


def test_a_scan_is_known_in_another_type_and_order_of_axes():
    image = volume(tissue(0))
    other = sitk.Cast(sitk.DICOMOrient(image, "RAI"), sitk.sitkFloat32)
    assert volume_digest(image) == volume_digest(other) != volume_digest(volume(tissue(1)))
