import base64
import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from tests.support import save
from thoraxnet.data.errors import InputError
from thoraxnet.data.masks import read_mask
from thoraxnet.data.pictures import read_frames

SHAPE = np.zeros((40, 60), np.uint8)
SHAPE[5:16, 20:51] = 1


def labelme(path, *shapes, width=60):
    path.write_text(json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": width}))
    return path


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("ones.png", SHAPE),
        ("deep.png", SHAPE * np.uint16(256)),
        ("red.png", SHAPE[..., None] * np.uint8([255, 0, 0])),
        ("faint_blue.png", SHAPE[..., None] * np.uint8([0, 0, 1])),
        ("opaque.png", SHAPE[..., None] * np.uint8([0, 255, 0, 0]) + np.uint8([0, 0, 0, 255])),
        ("black_on_clear.png", SHAPE[..., None] * np.uint8([0, 0, 0, 255])),
        ("ringing.jpg", SHAPE * 255),
    ],
)
def test_only_the_shape_is_read(tmp_path, name, stored):
    np.testing.assert_array_equal(read_mask(save(tmp_path / name, stored), SHAPE.shape), SHAPE > 0)


def test_labelme_shapes(tmp_path):
    patch = base64.b64encode(save(tmp_path / "p.png", SHAPE[5:16, 20:51]).read_bytes()).decode()
    calliper = {"shape_type": "line", "points": [[0, 0], [59, 39]]}
    for shape in (
        {"points": [[20, 5], [50, 5], [50, 15], [20, 15]]},
        {"shape_type": "rectangle", "points": [[50, 15], [20, 5]]},
        {"shape_type": "mask", "points": [[20, 5], [50, 15]], "mask": patch},
    ):
        mask = read_mask(labelme(tmp_path / "m.json", shape, calliper), SHAPE.shape)
        np.testing.assert_array_equal(mask, SHAPE > 0)
    circle = {"shape_type": "circle", "points": [[30, 20], [30, 35]]}
    area = read_mask(labelme(tmp_path / "m.json", circle), SHAPE.shape).sum()
    assert area == pytest.approx(np.pi * 15.5**2, rel=0.03)


def test_another_size_is_refused(tmp_path):
    for path in (save(tmp_path / "m.png", SHAPE[:, :59]), labelme(tmp_path / "m.json", width=59)):
        with pytest.raises(InputError, match="59×40, but its image is 60×40"):
            read_mask(path, SHAPE.shape)


@pytest.mark.parametrize(
    ("indices", "palette"),
    [(SHAPE, [255] * 3 + [200, 0, 0]), (SHAPE, [0] * 6), (1 - SHAPE, [255] * 3 + [0] * 3)],
)
def test_indexed_masks(tmp_path, indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(palette)
    picture.save(tmp_path / "m.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), SHAPE > 0)


def test_a_mask_in_false_colour_is_refused(tmp_path):
    viridis = np.uint8([[68, 1, 84], [253, 231, 36]])[SHAPE]
    with pytest.raises(InputError, match="nothing is outside"):
        read_mask(save(tmp_path / "m.png", viridis))


@pytest.mark.parametrize("orientation", [1, 6])
def test_an_itk_snap_mask_lines_up_with_its_jpeg(tmp_path, orientation):
    """ITK-SNAP reads the JPEG through ITK, and saves a mask on that grid."""
    pixels, exif = np.zeros((40, 64), np.uint8), Image.Exif()
    pixels[8:32, 8:16] = pixels[24:32, 8:48] = 255
    exif[0x0112] = orientation
    image = save(tmp_path / "a.jpg", pixels, quality=100, exif=exif)
    sitk.WriteImage(sitk.JoinSeries([sitk.ReadImage(image) > 127]), tmp_path / "a.nii.gz")
    (frame,) = read_frames(image)
    assert np.array_equal(read_mask(tmp_path / "a.nii.gz", frame.shape, image), frame > 127)
