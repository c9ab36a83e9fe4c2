import cv2
import numpy as np
import pydicom.data
import pytest
import SimpleITK as sitk

from tests.support import save, speckle
from thoraxnet.data.cohort.traits import file_traits, mask_traits
from thoraxnet.data.images.marks import mark_traits
from thoraxnet.data.images.reading import read_frames

COLOURS = {
    "white": ((255, 255, 255), "marks"),
    "yellow": ((255, 255, 0), "coloured_marks"),
    "green": ((0, 255, 0), "coloured_marks"),
    "red": ((255, 0, 0), "coloured_marks"),
    "blue": ((0, 0, 255), "coloured_marks"),
    "black": ((0, 0, 0), "dark_marks"),
}


def traits_of(path):
    return file_traits(path, read_frames(path)[0])


@pytest.mark.parametrize("colour", COLOURS)
@pytest.mark.parametrize("shape", [cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS, cv2.MARKER_DIAMOND])
def test_a_calliper_is_found_and_speckle_is_not(colour, shape):
    ink, trait = COLOURS[colour]
    frame = np.dstack([speckle(0)] * 3)
    assert mark_traits(frame)[trait] == 0
    cv2.drawMarker(frame, (60, 50), ink, shape, 13)
    assert mark_traits(frame)[trait] >= 3


@pytest.mark.parametrize("level", [0, 240])
@pytest.mark.parametrize("radius", [8, 14, 30])
def test_a_lesion_with_a_sharp_edge_is_no_mark(level, radius):
    frame = cv2.circle(speckle(0), (60, 50), radius, level, cv2.FILLED)
    assert not any(mark_traits(frame).values())


def test_colour_is_present_or_not_whatever_its_amount():
    little, much = (np.dstack([speckle(0)] * 3) for _ in range(2))
    little[40:50, 40:50] = much[20:80, 20:100] = (230, 40, 20)
    for frame in (little, much):
        assert (mark_traits(frame)["colour"], mark_traits(frame)["coloured_marks"]) == (1, 0)


def test_compression_is_known_by_content_and_after_saving_as_png(tmp_path):
    plain = traits_of(save(tmp_path / "a.png", speckle(0)))
    jpeg = save(tmp_path / "b.png", speckle(0), format="JPEG", quality=20)
    again = traits_of(save(tmp_path / "c.png", read_frames(jpeg)[0]))
    assert (plain["format"], plain["height"], plain["width"]) == ("PNG", 96, 128)
    assert (traits_of(jpeg)["format"], again["format"]) == ("JPEG", "PNG")
    assert (plain["jpeg_grid"], again["jpeg_grid"]) == (0, 1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (5, 5, 3)])
def test_any_frame_has_finite_traits(tmp_path, shape):
    traits = traits_of(save(tmp_path / "a.png", np.zeros(shape, np.uint8)))
    assert np.isfinite([value for value in traits.values() if not isinstance(value, str)]).all()


def test_a_volume_has_its_spacing_and_not_its_extent(tmp_path):
    volume = sitk.Image(9, 8, 7, sitk.sitkInt16)
    volume.SetSpacing((0.7, 0.7, 2.5))
    sitk.WriteImage(volume, str(tmp_path / "a.nii.gz"))
    expected = {"format": "Nifti", "pixel_mm": 0.7, "slice_mm": 2.5}
    assert file_traits(tmp_path / "a.nii.gz", None) == expected


def test_a_series_has_its_scanner_and_no_patient(tmp_path):
    header = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
    header.save_as(tmp_path / "IM0001")
    traits = file_traits(tmp_path, None)
    assert (traits["manufacturer"], traits["slice_mm"]) == ("GE MEDICAL SYSTEMS", 5)
    assert not {header.PatientID, str(header.PatientName)} & set(traits.values())


def test_a_mask_says_only_whether_it_is_blank():
    assert mask_traits(np.eye(9, dtype=bool)) == mask_traits(np.ones((2, 2), bool))
    assert mask_traits(np.zeros((9, 9), bool)) == {"blank_mask": 1}
