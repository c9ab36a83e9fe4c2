import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import examples
from pydicom.pixels import convert_color_space

from tests.support import save, speckle
from thoraxnet.data.errors import InputError
from thoraxnet.data.images import pixels
from thoraxnet.data.images.reading import cohort_bit_depth, numbered_frames, read_frames

GREY = speckle(0)
COLOUR = np.dstack([speckle(seed) for seed in range(3)])


def dicom(path, values, interpretation, bits=8, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.UltrasoundImageStorage
    dataset.set_pixel_data(values, interpretation, bits)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("name", "stored", "shown"),
    [
        ("grey.png", GREY, GREY),
        ("colour.BMP", COLOUR, COLOUR),
        ("colour.tif", COLOUR, COLOUR),
        ("alpha.png", np.dstack([COLOUR, np.full_like(GREY, 255)]), COLOUR),
        ("16bit.png", GREY * np.uint16(257), GREY),
        ("12bit.tif", np.rint(GREY * (4095 / 255)).astype(np.uint16), GREY),
    ],
)
def test_formats(tmp_path, name, stored, shown):
    (frame,) = read_frames(save(tmp_path / name, stored))
    np.testing.assert_array_equal(frame, shown)


def test_a_palette_gives_its_colours(tmp_path):
    picture = Image.fromarray(COLOUR).quantize(16)
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_frames(tmp_path / "a.png")[0], picture.convert("RGB"))


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned clockwise
    (frame,) = read_frames(save(tmp_path / "a.png", np.rot90(GREY), exif=exif))
    np.testing.assert_array_equal(frame, GREY)


@pytest.mark.parametrize(
    ("stored", "interpretation", "shown"),
    [
        (GREY, "MONOCHROME2", GREY),
        (255 - GREY, "MONOCHROME1", GREY),
        (COLOUR, "RGB", COLOUR),
        (convert_color_space(COLOUR, "RGB", "YBR_FULL"), "YBR_FULL", COLOUR),
    ],
)
def test_dicom_colour_spaces(tmp_path, stored, interpretation, shown):
    (frame,) = read_frames(dicom(tmp_path / "IM0001", stored, interpretation))
    np.testing.assert_allclose(frame, shown.astype(int), atol=1)


def test_a_clip_can_give_evenly_spaced_frames(tmp_path):
    clip = np.arange(30, dtype=np.uint8)[:, None, None].repeat(8, 1).repeat(8, 2)
    frames = read_frames(dicom(tmp_path / "a.dcm", clip, "MONOCHROME2"), choice="even")
    assert [frame[0, 0] for frame in frames] == [5, 15, 25]


def test_pydicoms_palette_example():
    (frame,) = read_frames(examples.get_path("palette_color"))
    dataset = examples.palette_color
    blue = np.frombuffer(dataset.BluePaletteColorLookupTableData, "<u2")
    np.testing.assert_allclose(frame[..., 2], blue[dataset.pixel_array] / 257, atol=0.51)


def test_pydicoms_compressed_clip():
    frames = numbered_frames(examples.get_path("ybr_color"), 3, "best")
    assert len(frames) == 3
    np.testing.assert_array_equal([*frames.values()], examples.ybr_color.pixel_array[[*frames]])


def test_bad_files_are_named(tmp_path, monkeypatch):
    whole = save(tmp_path / "whole.png", GREY)
    (tmp_path / "cut.png").write_bytes(whole.read_bytes()[:2000])
    (tmp_path / "text.png").write_text("no image")
    (tmp_path / "text.dcm").write_text("no image")
    faults = {"cut.png": "truncated", "text.png": "not a PNG", "text.dcm": "", "none": "not exist"}
    for name, message in faults.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_frames(tmp_path / name)
    with pytest.raises(InputError, match="CT"):
        read_frames(examples.get_path("ct"))
    monkeypatch.setattr(pixels, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="limit of 100 pixels"):
        read_frames(whole)


def in_bits(bits, grey=GREY):
    return np.rint(grey * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("marks", [[1024], [5000, 4097, 65535], [65535] * 120])
def test_bright_marks_do_not_darken_a_deep_image(tmp_path, bits, marks):
    stored = in_bits(bits)
    stored[0, : len(marks)] = marks
    (frame,) = read_frames(save(tmp_path / "a.png", stored))
    np.testing.assert_array_equal(frame[1:], GREY[1:])


def test_a_float_image_is_not_blackened_by_a_pixel_above_one(tmp_path):
    stored = GREY / np.float32(255)
    stored[0, 0] = 2
    np.testing.assert_array_equal(read_frames(save(tmp_path / "a.tif", stored))[0][1:], GREY[1:])


def test_the_images_of_a_cohort_share_one_scale(tmp_path):
    shown = [GREY, GREY // 5, GREY // 4]
    paths = [save(tmp_path / f"{n}.png", in_bits(12, grey)) for n, grey in enumerate(shown)]
    depth = cohort_bit_depth([*paths, tmp_path / "missing.png", save(tmp_path / "8.png", GREY)])
    assert depth == 12
    other_scanner = save(tmp_path / "other.png", in_bits(16))
    for path, grey in zip([*paths, other_scanner], [*shown, GREY], strict=True):
        np.testing.assert_array_equal(numbered_frames(path, 1, "best", bit_depth=depth)[-1], grey)


@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 1128, "WindowWidth": 256},
        {"WindowCenter": [1128, 5], "WindowWidth": [256, 9]},
        {"WindowCenter": 255, "WindowWidth": 510, "VOILUTFunction": "LINEAR_EXACT"}
        | {"RescaleSlope": 2, "RescaleIntercept": -2000},
    ],
)
def test_a_dicom_window_applies(tmp_path, tags):
    path = dicom(tmp_path / "a.dcm", GREY + np.uint16(1000), "MONOCHROME2", 12, **tags)
    np.testing.assert_array_equal(read_frames(path)[0], GREY)


def test_a_dicom_voi_table_applies(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 8])
    table.add_new("LUTData", "US", [*range(255, -1, -1)])
    path = dicom(tmp_path / "a.dcm", GREY, "MONOCHROME2", VOILUTSequence=[table])
    np.testing.assert_array_equal(read_frames(path)[0], 255 - GREY)


@pytest.mark.parametrize(
    ("tags", "shape"),
    [
        ({"PixelAspectRatio": [2, 1]}, (192, 128)),
        ({"PixelSpacing": [0.1, 0.15]}, (96, 192)),
        ({"PixelAspectRatio": [0, 0], "WindowCenter": 0, "WindowWidth": 0}, (96, 128)),
        ({"PixelAspectRatio": None, "WindowCenter": None, "WindowWidth": None}, (96, 128)),
    ],
)
def test_dicom_pixels_are_made_square(tmp_path, tags, shape):
    (frame,) = read_frames(dicom(tmp_path / "a.dcm", GREY, "MONOCHROME2", **tags))
    assert frame.shape == shape
    assert frame.mean() == pytest.approx(GREY.mean(), abs=0.5)


def test_an_earlier_model_keeps_its_reading(tmp_path):
    tags = {"WindowCenter": 50, "WindowWidth": 20, "PixelAspectRatio": [2, 1]}
    path = dicom(tmp_path / "a.dcm", GREY, "MONOCHROME2", **tags)
    np.testing.assert_array_equal(numbered_frames(path, 1, "best", "stored")[-1], GREY)
    stored = in_bits(10)
    stored[0, 0] = 1024
    frame = numbered_frames(save(tmp_path / "a.png", stored), 1, "best", "stored")[-1]
    np.testing.assert_array_equal(frame, np.rint(stored / 4095 * 255))


@pytest.mark.parametrize("shown", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("kind", ["lossless JPEG", "deflated", "no preamble"])
def test_dicom_as_archives_store_it(tmp_path, kind, shown):
    path = dicom(tmp_path / "IM1.dcm", shown, "RGB" if shown.ndim == 3 else "MONOCHROME2")
    dataset = pydicom.dcmread(path)
    if kind == "lossless JPEG":
        image = sitk.GetImageFromArray(shown, isVector=shown.ndim == 3)
        image.SetMetaData("0008|0060", "US")
        sitk.WriteImage(image, path, useCompression=True, compressor="JPEG")
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == pydicom.uid.JPEGLosslessSV1
    elif kind == "deflated":
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.DeflatedExplicitVRLittleEndian
        dataset.save_as(path)
    else:
        dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
        dataset.save_as(path, implicit_vr=False, little_endian=True)
    np.testing.assert_array_equal(read_frames(path.rename(tmp_path / "IM1"))[0], shown)
