import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import examples
from pydicom.pixels import convert_color_space

from tests.support import save, speckle
from thoraxnet.data import pixels
from thoraxnet.data.errors import InputError
from thoraxnet.data.pictures import numbered_frames, read_frames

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
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "text.dcm").write_text("no picture")
    faults = {"cut.png": "truncated", "text.png": "not a PNG", "text.dcm": "", "none": "not exist"}
    for name, message in faults.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_frames(tmp_path / name)
    with pytest.raises(InputError, match="CT"):
        read_frames(examples.get_path("ct"))
    monkeypatch.setattr(pixels, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match="limit of 100 pixels"):
        read_frames(whole)
