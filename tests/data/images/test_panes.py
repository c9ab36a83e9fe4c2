import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.screens import PANE, dicom_screen, elastogram, screen
from tests.support import rows_of, save, speckle, table_file, thoraxnet
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.loading.images import read_images
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.boxes import BOX, rectangle
from thoraxnet.data.images.gutters import find_panes, shows_two_panes
from thoraxnet.data.images.reading import read_frames

BOTH = "gray,elastography"
GREY = speckle(0, *PANE)
COLOUR = elastogram(GREY)
LESION = (30, 20, 70, 60)


def read(folder, options=None, **columns):
    count = len(columns["image"])
    table = table_file(folder / "cohort.csv", patient=["p"] * count, case=["c"] * count, **columns)
    settings = ImageSettings(cohort=table, image_size=32, **(options or {}))
    return read_images(open_cohort(settings), settings, None)


def squares(inputs):
    return {mode: np.array(frames.pixels()[1:]).tolist() for mode, frames in inputs.frames.items()}


@pytest.fixture
def apart(tmp_path):
    """The squares of the two panes as files of their own, cropped to the lesion."""
    images = [save(tmp_path / "grey.png", GREY), save(tmp_path / "colour.png", COLOUR)]
    mask = save(tmp_path / "pane_mask.png", rectangle(LESION, PANE))
    options = {"roi": True, "masks": True}
    return squares(read(tmp_path, options, image=images, mode=BOTH.split(","), mask=[mask] * 2))


@given(st.integers(0, 30), st.integers(0, 40), st.integers(0, 60), st.booleans(), st.booleans())
def test_panes_are_found_in_register(gutter, left, right, white, lossy):
    frame = screen(GREY, COLOUR, gutter, left, right, level=255 * white)
    if lossy:
        Image.fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=90)
        frame = np.array(Image.open(file))
    first, second = find_panes(frame, 2)
    assert shows_two_panes(frame)
    assert second[0] - first[0] == PANE[1] + gutter
    assert left + PANE[1] - 4 <= first[2] <= left + PANE[1] + gutter + 4


def test_three_panes_of_different_scans():
    frame = np.hstack([np.pad(speckle(seed, 60, 80), 10) for seed in range(3)])
    assert find_panes(frame, 3) == [(100 * n, 0, 100 * n + 100, 80) for n in range(3)]


def test_a_shadow_or_a_colour_box_makes_no_dual_screen():
    scan = speckle(1, 120, 200)
    shadowed, boxed = scan.copy(), np.dstack([scan] * 3)
    shadowed[12:, 90:110] = 0
    boxed[20:90, 110:180] = elastogram(scan)[20:90, 110:180]
    assert not any(map(shows_two_panes, (scan, shadowed, boxed, scan * 0)))
    assert not find_panes(scan, 2)


@pytest.mark.parametrize("name", ["breast_usg", "bus_uclm_two_modes"])
def test_real_single_scans_raise_no_alarm(real_data, name):
    images = [real_data / name / row["image"] for row in rows_of(real_data / name / "cohort.csv")]
    assert not [image for image in images if shows_two_panes(read_frames(image)[0])]


@pytest.mark.parametrize("drawn", ["left", "right", "both", "cut out", "box"])
def test_a_lesion_drawn_on_one_pane_serves_both(tmp_path, apart, drawn):
    frame = screen(GREY, COLOUR, 8, 10, 40)
    on_left = np.add(LESION, (10, 20, 10, 20))
    on_right = np.add(on_left, (PANE[1] + 8, 0) * 2)
    left, right = rectangle(on_left, frame.shape), rectangle(on_right, frame.shape)
    masks = {"left": left, "right": right, "both": left | right}
    columns = {name: [edge] for name, edge in zip(BOX, on_right, strict=True)}
    if drawn in masks:
        columns = {"mask": [save(tmp_path / "mask.png", masks[drawn])]}
    elif drawn == "cut out":
        frame, columns = np.hstack([cv2.merge([GREY] * 3), COLOUR]), {"mask": ["pane_mask.png"]}
    image = save(tmp_path / "dual.png", frame)
    options = {"roi": True, "masks": True, "panes": BOTH}
    assert squares(read(tmp_path, options, image=[image], **columns)) == apart


def test_dicom_regions_need_no_option(tmp_path, apart):
    image = dicom_screen(tmp_path / "IM1", GREY, COLOUR)
    box = {name: [edge] for name, edge in zip(BOX, np.add(LESION, (10, 20) * 2), strict=True)}
    options = {"roi": True, "masks": True}
    assert squares(read(tmp_path, options, image=[image], **box)) == apart
    assert [*read(tmp_path, {"panes": "gray,doppler"}, image=[image]).frames] == ["doppler", "gray"]
    assert [*read(tmp_path, {"panes": "none"}, image=[image]).frames] == ["image"]
    flow = cv2.merge([GREY] * 3)
    flow[30:50, 30:70] = (230, 30, 20)
    doppler = dicom_screen(tmp_path / "IM2", GREY, flow)
    assert [*read(tmp_path, image=[doppler]).frames] == ["doppler", "gray"]


def test_rows_that_name_their_mode_take_their_own_pane(tmp_path):
    dual, single = save(tmp_path / "d.png", screen(GREY, COLOUR)), save(tmp_path / "s.png", GREY)

    def panes(images, modes):
        rows = read(tmp_path, {"panes": BOTH}, image=images, mode=modes).cohort.rows
        return sorted((row.mode, row.image.stem, row.pane and row.pane.index) for row in rows)

    both = [("elastography", "d", 1), ("gray", "d", 0)]
    assert panes([dual, dual], ["gray", "elasto"]) == panes([dual], ["elasto"]) == both
    assert panes([single, dual], ["gray", "elasto"]) == [both[0], ("gray", "s", None)]
    assert panes([single, dual], ["gray", "doppler"]) == [("doppler", "d", 1), ("gray", "s", None)]
    with pytest.raises(InputError, match=r"row 3: .* does not show 2 panes"):
        read(tmp_path, {"panes": BOTH}, image=[dual, single])


def test_two_panes_are_noticed(tmp_path, capsys):
    dual = save(tmp_path / "dual.png", screen(GREY, COLOUR))
    box = {name: [edge] * 2 for name, edge in zip(BOX, LESION, strict=True)}
    with pytest.raises(InputError, match=r"row 2: .* shows two panes.*--data.panes"):
        read(tmp_path, image=[dual])
    with pytest.raises(InputError, match="shows two panes"):
        read(tmp_path, {"roi": True}, image=[dual] * 2, mode=BOTH.split(","), **box)
    assert "two panes" in read(tmp_path, {"roi": True}, image=[dual] * 2, **box).gaps()[0]
    for options in ({"panes": "none"}, {"crop": (0, 0, 90, 90)}):
        assert not read(tmp_path, options, image=[dual]).gaps()
    thoraxnet("check", tmp_path / "cohort.csv")
    assert "shows two panes" in capsys.readouterr().out
    thoraxnet("check", tmp_path / "cohort.csv", "--data.panes", BOTH)
    said = capsys.readouterr().out
    assert "Modes: elastography, gray" in said
    assert "shows two panes" not in said
    read(tmp_path, image=[save(tmp_path / "single.png", GREY)] * 2, mode=BOTH.split(","))
    thoraxnet("check", tmp_path / "cohort.csv")
    assert "is listed in several modes" in capsys.readouterr().out
