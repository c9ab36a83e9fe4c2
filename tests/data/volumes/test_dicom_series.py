"""DICOM as archives export it gives the volume of the plain series."""

import base64
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, get_frame

from tests.ct import tissue, write_series
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.decoder import read_dicom
from thoraxnet.data.storage.files import is_volume
from thoraxnet.data.volumes.studies import list_series
from thoraxnet.data.volumes.volume import read_volume

HEIGHTS = -100 + 2.5 * np.arange(7)
BUNDLED = Path(pydicom.__file__).parent / "data/test_files"
HTJ2K = base64.b64decode(
    "/0//UQApQAAAAAAEAAAABAAAAAAAAAAAAAAABAAAAAQAAAAAAAAAAAABjwEB/1AACAACAAAACf9SAAwAAgABAAEEBEAB"
    "/1wAByCIiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAC4AAf+TwAAqQM8f0yA+AUC0AMAAJoAATkbj"
    "AQJ0AB57/ACDVAD/2Q=="
)
"""OpenJPH's lossless encoding of -1000, -900, ..., 500 as 4×4 signed values."""


def assert_plain(found):
    assert np.array_equal(sitk.GetArrayFromImage(found), tissue(0))
    assert found.GetSpacing() + found.GetOrigin() == pytest.approx((0.7, 0.8, 2.5, -31, 12.5, -100))


def encode(piece, frame, syntax):
    piece.PixelData, piece.file_meta.TransferSyntaxUID = encapsulate([frame]), syntax
    piece["PixelData"].VR = "OB"


def lossless_jpeg(piece, path):
    sitk.WriteImage(sitk.GetImageFromArray(piece.pixel_array), path, True, compressor="JPEG")
    encoded = pydicom.dcmread(path)
    assert encoded.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    encode(piece, get_frame(encoded.PixelData, 0), uid.JPEGLosslessSV1)
    piece.save_as(path)


def deflated(piece, path):
    piece.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    piece.save_as(path)


def without_preamble(piece, path):
    path.with_suffix("").write_bytes(path.read_bytes()[132:])
    path.unlink()


def without_file_meta(piece, path):
    Dataset(dict(piece.items())).save_as(path.with_suffix(""), implicit_vr=True, little_endian=True)
    path.unlink()


@pytest.mark.parametrize("save", [lossless_jpeg, deflated, without_preamble, without_file_meta])
def test_every_encoding_gives_the_plain_volume(tmp_path, save):
    for path in list(write_series(tmp_path, tissue(0), HEIGHTS).iterdir()):
        save(pydicom.dcmread(path), path)
    assert all(map(is_volume, tmp_path.iterdir()))
    (tmp_path / "notes").write_text("Exported for research")
    assert_plain(read_volume(tmp_path))


@pytest.mark.parametrize(
    ("name", "plain"),
    [("MR_small_jpeg_ls_lossless", "MR_small"), ("SC_rgb_jpeg_gdcm", "SC_rgb_rle")],
)
def test_the_decoder_gives_pydicoms_known_pixels(name, plain):
    pixels = read_dicom(BUNDLED / f"{name}.dcm").pixel_array
    assert np.array_equal(pixels, read_dicom(BUNDLED / f"{plain}.dcm").pixel_array)


def test_htj2k_is_decoded_and_a_cut_off_frame_is_refused(tmp_path):
    (path,) = write_series(tmp_path, np.zeros((1, 4, 4)), [0], PixelRepresentation=1).iterdir()
    piece = pydicom.dcmread(path)
    encode(piece, HTJ2K, uid.HTJ2KLossless)
    piece.save_as(path)
    values = sitk.GetArrayFromImage(read_volume(path)).ravel()
    assert values.tolist() == list(range(-1000 - 2048, 600 - 2048, 100))
    encode(piece, HTJ2K[:-10], uid.HTJ2KLossless)
    piece.save_as(path)
    with pytest.raises(InputError, match="cut off"):
        read_volume(path)


def group(**sequences):
    groups = Dataset()
    for keyword, attributes in sequences.items():
        setattr(groups, keyword, [Dataset()])
        getattr(groups, keyword)[0].update(attributes)
    return groups


def test_enhanced_ct_is_ordered_and_rescaled_frame_by_frame(tmp_path):
    order = [3, 0, 6, 1, 5, 2, 4]
    enhanced = Dataset()
    stored = np.stack([tissue(0)[index] + 2000 + index for index in order])
    enhanced.set_pixel_data(stored.astype(np.uint16), "MONOCHROME2", 16)
    enhanced.SOPClassUID, enhanced.Modality = uid.EnhancedCTImageStorage, "CT"
    enhanced.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
            PixelMeasuresSequence={"PixelSpacing": [0.8, 0.7]},
        )
    ]
    enhanced.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": [-31, 12.5, HEIGHTS[index]]},
            PixelValueTransformationSequence={"RescaleIntercept": -2000 - index},
        )
        for index in order
    ]
    enhanced.save_as(tmp_path / "ct.dcm", enforce_file_format=True)
    assert_plain(read_volume(tmp_path / "ct.dcm"))


def test_the_only_axial_ct_of_a_study_is_taken(tmp_path):
    write_series(tmp_path / "ct", tissue(0), HEIGHTS)
    write_series(
        tmp_path, tissue(1)[:1], [-100], first=90, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]
    )
    write_series(tmp_path, tissue(2)[:1], [-90], first=91, axes=[1, 0, 0, 0, 0, -1])
    write_series(tmp_path, tissue(3), HEIGHTS, "1.2.4", Modality="PT")
    write_series(tmp_path, tissue(4), HEIGHTS, "1.2.5", Modality="SEG")
    assert_plain(read_volume(tmp_path))
    found = list_series(sorted(tmp_path.rglob("*.dcm")))
    assert [(len(s.files), s.patient) for s in found if s.is_axial_ct] == [(7, "P-1")]
    write_series(tmp_path, tissue(5), HEIGHTS, "1.2.6", "P-2", Modality="MR")
    with pytest.raises(InputError, match="several patients"):
        read_volume(tmp_path)


@pytest.mark.parametrize("shift", [0, 1.25, 7.5])
@pytest.mark.parametrize("second", [{"AcquisitionNumber": 2}, {"ConvolutionKernel": "B70f"}, {}])
def test_two_acquisitions_in_one_series_are_never_mixed(tmp_path, shift, second):
    write_series(tmp_path, tissue(0), HEIGHTS)
    write_series(tmp_path, tissue(1), HEIGHTS + shift, first=8, **second)
    with pytest.raises(InputError, match=r"2 acquisitions in one series: 1\.2\.3#1 \(CT, 7 slices"):
        read_volume(tmp_path)
    assert [
        [piece.number for piece in series.slices] for series in list_series(tmp_path.iterdir())
    ] == [[*range(1, 8)], [*range(8, 15)]]


def test_slabs_and_a_second_copy_are_one_volume(tmp_path):
    write_series(tmp_path, tissue(0)[:4], HEIGHTS[:4], AcquisitionNumber=1)
    write_series(tmp_path, tissue(0)[3:], HEIGHTS[3:], first=5, AcquisitionNumber=2)
    assert_plain(read_volume(tmp_path))
    write_series(tmp_path / "again", tissue(0), HEIGHTS, first=20)
    assert_plain(read_volume(tmp_path))


def test_mr_that_took_odd_and_even_slices_in_turn_is_one_volume(tmp_path):
    for turn in (0, 1):
        write_series(
            tmp_path,
            tissue(0)[turn::2],
            HEIGHTS[turn::2],
            first=1 + 4 * turn,
            Modality="MR",
            AcquisitionNumber=turn,
        )
    assert_plain(read_volume(tmp_path))
