import base64
import io
import json

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from tests.data.images.test_pictures import dicom
from tests.support import save, speckle
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.masks.image_masks import mask_segments, read_mask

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
        ("on_white.png", 255 - SHAPE * 255),
        ("red_on_white.png", np.uint8([[255, 255, 255], [255, 0, 0]])[SHAPE]),
        ("viridis.png", np.uint8([[68, 1, 84], [253, 231, 36]])[SHAPE]),
        ("probabilities.tif", np.float32([0.02, 0.97])[SHAPE]),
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


def disc(x, y=48, radius=20):
    """The share of each pixel that a disc covers."""
    fine = cv2.circle(np.zeros((96 * 8, 128 * 8), np.float32), (x * 8, y * 8), radius * 8, 1, -1)
    return cv2.resize(fine, (128, 96), interpolation=cv2.INTER_AREA)


def painted(ground, *layers):
    canvas = np.full((96, 128, 3), ground, float)
    for cover, colour in layers:
        canvas += cover[..., None] * (np.array(colour) - canvas)
    return Image.fromarray(canvas.round().astype(np.uint8))


def saved_as(way, picture, folder):
    if way == "once JPEG":
        picture.save(buffer := io.BytesIO(), "JPEG", quality=75)
        picture = Image.open(buffer)
    elif way == "palette":
        picture = picture.quantize(256)
    path = folder / ("m.jpg" if way == "JPEG" else "m.png")
    picture.save(path)
    return path


def dice(found, cover):
    return 2 * np.sum(found & (cover > 0.5)) / (found.sum() + np.sum(cover > 0.5))


WAYS = ("PNG", "JPEG", "once JPEG", "palette")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ground", [0, 255])
@pytest.mark.parametrize("colour", [None, (255, 0, 0), (0, 0, 255), (255, 200, 0), (0, 128, 0)])
def test_a_soft_edge_is_cut_at_half(tmp_path, way, ground, colour):
    picture = painted(ground, (disc(40), colour or [255 - ground] * 3))
    assert dice(read_mask(saved_as(way, picture, tmp_path)), disc(40)) > 0.97


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ground", [0, 255])
@pytest.mark.parametrize("crisp", [True, False])
def test_each_colour_is_a_segment(tmp_path, way, ground, crisp):
    red, green = (disc(x).round() if crisp else disc(x) for x in (30, 90))
    path = saved_as(way, painted(ground, (red, (255, 0, 0)), (green, (0, 255, 0))), tmp_path)
    assert sorted(mask_segments(path)) == ["green", "red"]
    with pytest.raises(InputError, match=r"2 segments.*red.*mask_segment"):
        read_mask(path)
    for segment, cover in (("Red", red), ("green", green), ("all", red + green)):
        assert dice(read_mask(path, segment=segment), cover) > 0.97


@pytest.mark.parametrize("palette", [None, [0, 0, 0, 128, 0, 0, 0, 128, 0]])
def test_labels_are_chosen_by_value(tmp_path, palette):
    labels = (disc(60, radius=30) > 0.5) * np.uint8(2) - (disc(60) > 0.5)
    picture = Image.fromarray(labels)
    if palette:
        picture.putpalette(palette)
    picture.save(path := tmp_path / "m.png")
    with pytest.raises(InputError, match="2 segments"):
        read_mask(path)
    np.testing.assert_array_equal(read_mask(path, segment="1"), labels == 1)


def box(label, left, right):
    return {"label": label, "shape_type": "rectangle", "points": [[left, 5], [right, 15]]}


def test_labelme_labels_are_segments(tmp_path):
    calliper = {"label": "long axis", "shape_type": "line", "points": [[0, 0], [59, 39]]}
    node = box("node", 20, 30), box("Node ", 31, 55), box("_background_", 51, 55), calliper
    np.testing.assert_array_equal(read_mask(labelme(tmp_path / "m.json", *node)), SHAPE > 0)
    path = labelme(tmp_path / "m.json", *node, box("vessel", 0, 25))
    assert mask_segments(path) == ["node", "vessel"]
    with pytest.raises(InputError, match=r"node.*vessel.*mask_segment"):
        read_mask(path)
    np.testing.assert_array_equal(read_mask(path, segment="node"), SHAPE > 0)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("结节", "gbk"),
        ("腫瘍の表", "cp932"),  # its last byte is a backslash
        ("결절", "cp949"),
        ("Läsion", "cp1252"),
        ("узел", "cp1251"),
        ("结节", "utf-16"),
        ("结节", "utf-8-sig"),
    ],
)
def test_labelme_in_a_windows_code_page(tmp_path, label, encoding):
    path = tmp_path / "m.json"
    for others, segment in (([], ""), ([box("other", 0, 9)], label)):
        document = {"shapes": [box(label, 20, 50), *others], "imageHeight": 40, "imageWidth": 60}
        path.write_bytes(json.dumps(document, ensure_ascii=False).encode(encoding))
        np.testing.assert_array_equal(read_mask(path, segment=segment), SHAPE > 0)


@pytest.mark.parametrize("pixels", [speckle(0), np.dstack([*map(speckle, range(3))])])
def test_an_image_is_no_mask(tmp_path, pixels):
    image = save(tmp_path / "a.png", np.pad(pixels, [(8, 8), (8, 8), (0, 0)][: pixels.ndim]))
    with pytest.raises(InputError, match="the image itself"):
        read_mask(image, image=image)
    with pytest.raises(InputError, match="not a mask"):
        read_mask(image)


def test_a_mask_at_another_scale_is_fitted(tmp_path):
    image = save(tmp_path / "a.png", speckle(0, 40, 60))
    double = save(tmp_path / "m.png", SHAPE.repeat(2, 0).repeat(2, 1))
    np.testing.assert_array_equal(read_mask(double, image=image), SHAPE > 0)
    for unclear in (np.pad(SHAPE, ((0, 0), (0, 20))), np.ones((10, 15), np.uint8)):
        with pytest.raises(InputError, match="but its image is 60×40"):
            read_mask(save(tmp_path / "m.png", unclear), image=image)


def test_a_mask_on_a_dicoms_stored_pixels_still_fits(tmp_path):
    image = dicom(tmp_path / "a.dcm", SHAPE * 255, "MONOCHROME2", PixelAspectRatio=[2, 1])
    (frame,) = read_frames(image)
    mask = read_mask(save(tmp_path / "m.png", SHAPE), frame.shape, image)
    np.testing.assert_array_equal(mask, frame > 127)
