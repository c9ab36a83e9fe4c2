"""NIfTI and NRRD files that ITK alone refuses or misreads."""

import errno
import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from tests.ct import AFFINE, saved, tissue, volume, write_nifti
from thoraxnet.data.errors import InputError
from thoraxnet.data.volumes.nifti import affine_of
from thoraxnet.data.volumes.plain_nifti import read_plain_nifti
from thoraxnet.data.volumes.volume import read_spacing, read_volume


def assert_plain(found):
    assert np.array_equal(sitk.GetArrayFromImage(found), tissue(0))
    assert affine_of(found) == pytest.approx(affine_of(volume(tissue(0))), abs=1e-4)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_2_is_read_quietly_and_whole(tmp_path, name, capfd):
    stored = nibabel.Nifti2Image(tissue(0).T[..., None], AFFINE)
    stored.to_filename(path := tmp_path / name)
    assert_plain(read_volume(path))
    assert read_spacing(path) == pytest.approx((0.7, 0.8, 2.5))
    assert not capfd.readouterr().err
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cannot be read"):
        read_volume(path)


@pytest.mark.parametrize("qform", [None, AFFINE])
def test_skew_from_rounding_is_read_and_a_tilt_is_refused(tmp_path, qform):
    sform = AFFINE.copy()
    sform[1, 2] = 0.002
    assert_plain(read_volume(write_nifti(tmp_path / "a.nii", tissue(0), sform, qform)))
    sform[1, 2] = 0.45
    with pytest.raises(InputError, match="tilted gantry"):
        read_volume(write_nifti(tmp_path / "a.nii", tissue(0), sform, qform))


def test_the_sform_places_a_volume_whose_qform_differs(tmp_path):
    qform = np.diag([1, 1, 2, 1.0])
    assert_plain(read_volume(write_nifti(tmp_path / "a.nii.gz", tissue(0), AFFINE, qform)))


def test_nan_stays_nan(tmp_path):
    values = tissue(0).astype(np.float32)
    values[1, 2, 3] = np.nan
    found = read_volume(write_nifti(tmp_path / "a.nii.gz", values))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(found), values)


@pytest.mark.parametrize("place", [0, 3])
def test_a_fourth_axis_of_one_channel_is_dropped(tmp_path, place):
    sizes, kinds, steps = ["22", "20", "7"], ["domain"] * 3, ["(0.7,0,0)", "(0,0.8,0)", "(0,0,2.5)"]
    for values, extra in ((sizes, "1"), (kinds, "list"), (steps, "none")):
        values.insert(place, extra)
    header = (
        "NRRD0005\ntype: int16\ndimension: 4\nspace: left-posterior-superior\n"
        f"sizes: {' '.join(sizes)}\nspace directions: {' '.join(steps)}\nkinds: {' '.join(kinds)}\n"
        "endian: little\nencoding: raw\nspace origin: (-31,12.5,-100)\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + tissue(0).astype("<i2").tobytes())
    found = read_volume(tmp_path / "a.nrrd")
    assert_plain(found)
    assert found.GetPixelID() == sitk.sitkInt16


@pytest.mark.parametrize("signs", [*itertools.product((1, -1), repeat=3)])
@pytest.mark.parametrize("forms", [(1, 0), (0, 2), (1, 1)])
def test_a_plain_file_is_read_exactly_as_itk_reads_it(tmp_path, signs, forms):
    kind = ("u1", "i1", "i2", "u2", "i4", "f4", "f8")[(sum(signs) + 3 + forms[1]) % 7]
    stored = nibabel.Nifti1Image(tissue(0).astype(kind).T, None)
    stored.set_qform(AFFINE * (*signs, 1.01) / [[1], [1], [1], [1.01]], forms[0])
    stored.set_sform(AFFINE * (*signs, 1.01) / [[1], [1], [1], [1.01]], forms[1])
    stored.to_filename(path := tmp_path / "a.nii.gz")
    ours, theirs = read_plain_nifti(path), sitk.ReadImage(path)
    for part in ("GetOrigin", "GetSpacing", "GetDirection", "GetPixelID"):
        assert getattr(ours, part)() == getattr(theirs, part)()
    assert np.array_equal(sitk.GetArrayViewFromImage(ours), sitk.GetArrayViewFromImage(theirs))


def test_a_full_temporary_folder_is_named(tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    turned = volume(tissue(0), direction=(0, 1, 0, 1, 0, 0, 0, 0, 1))  # which only ITK reads
    path = saved(tmp_path / "a.nii.gz", turned)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr("shutil.copyfileobj", no_room)
    with pytest.raises(InputError, match=r"temporary folder .*temporary.* is full.*TMPDIR"):
        read_volume(path)
    assert not any(temporary.iterdir())
