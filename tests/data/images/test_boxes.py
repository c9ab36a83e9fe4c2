import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import save, speckle, table_file, thoraxnet
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.annotations import require_annotation
from thoraxnet.common.loading.cohorts import open_cohort
from thoraxnet.common.loading.images import read_images
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.boxes import BOX, parse_box, rectangle
from thoraxnet.data.images.pixels import bounding_box

LESION = (40, 20, 90, 60)
NO_BOX = ("",) * 4


def inputs_of(folder, boxes, masks, trained=None):
    """Read one image for each box and mask, cropped to the lesion and with its mask."""
    names = [f"{number}.png" for number in range(len(boxes))]
    for number, name in enumerate(names):
        save(folder / name, speckle(number))
    filled = rectangle(LESION, (96, 128))
    save(folder / "filled.png", filled)
    save(folder / "triangle.png", filled & np.tri(96, 128, 30, dtype=bool))
    columns = dict(zip(BOX, zip(*boxes, strict=True), strict=True))
    table = table_file(folder / "cohort.csv", patient=names, image=names, mask=masks, **columns)
    settings = ImageSettings(cohort=table, roi="auto", roi_margin=0.2, masks=True, image_size=32)
    cohort = open_cohort(settings)
    if trained:
        require_annotation(cohort, trained)
    return read_images(cohort, settings, trained)


def squares(inputs):
    return np.array(inputs.frames["image"].pixels())


@given(st.integers(0, 50), st.integers(0, 50), st.integers(2, 40), st.integers(2, 40))
def test_a_filled_box_has_that_box_around_it(left, top, width, height):
    box = (left, top, left + width, top + height)
    assert bounding_box(rectangle(parse_box([*map(str, box)]), (96, 128))) == box


def test_a_box_gives_the_squares_of_its_rectangle_as_a_mask(tmp_path):
    boxed = inputs_of(tmp_path, [LESION] * 2, ["", ""])
    outlined = inputs_of(tmp_path, [NO_BOX] * 2, ["filled.png"] * 2)
    mixed = inputs_of(tmp_path, [LESION, ("NA",) * 4], ["", "triangle.png"])
    assert [i.spec.annotation for i in (boxed, outlined, mixed)] == ["boxes", "mixed", "mixed"]
    assert boxed.spec.roi
    assert boxed.spec.masked == "all"
    assert (squares(boxed) == squares(outlined)).all()
    assert (squares(mixed) == squares(outlined)).all()


def test_an_edited_box_is_cropped_anew(tmp_path):
    table = table_file(
        tmp_path / "cohort.csv",
        patient=["a", "a"],
        image=[save(tmp_path / "a.png", speckle(0))] * 2,
        **dict(zip(BOX, zip(LESION, (0, 0, 30, 30), strict=True), strict=True)),
    )
    settings = ImageSettings(cohort=table, roi=True, image_size=16)
    before = read_images(open_cohort(settings), settings, None)
    assert len(before.cases) == 2
    table.write_text(table.read_text().replace(",90,", ",70,"))
    assert (squares(read_images(open_cohort(settings), settings, None)) != squares(before)).any()


def test_a_model_refuses_the_other_annotation_and_picks_its_own_of_both(tmp_path):
    boxed = inputs_of(tmp_path, [LESION], [""])
    outlined = inputs_of(tmp_path, [NO_BOX], ["triangle.png"])
    with pytest.raises(InputError, match=r"row 2: it has a box, but .* on outlines"):
        inputs_of(tmp_path, [LESION], [""], outlined.spec)
    with pytest.raises(InputError, match=r"row 2: it has a mask, but .* on boxes.*--data.box"):
        inputs_of(tmp_path, [NO_BOX], ["triangle.png"], boxed.spec)
    with pytest.raises(InputError, match=r"row 2: its mask is a rectangle, but .* on outlines"):
        inputs_of(tmp_path, [NO_BOX], ["filled.png"], outlined.spec)
    assert inputs_of(tmp_path, [NO_BOX] * 2, ["filled.png", "triangle.png"], outlined.spec).cases
    for trained in (boxed, outlined):
        both = inputs_of(tmp_path, [LESION], ["triangle.png"], trained.spec)
        assert (squares(both) == squares(trained)).all()


@pytest.mark.parametrize(
    ("box", "said"),
    [
        ((40, 20, 30, 60), "left must be less than right"),
        ((40, 20, "", 60), "give four numbers"),
        ((0.1, 0.2, 0.5, 0.6), "not shares"),
        ((40, 20, 190, 60), "outside the 128×96 pixels"),
    ],
)
def test_check_names_a_bad_box(tmp_path, capsys, box, said):
    image = save(tmp_path / "a.png", speckle(0))
    columns = {name: [edge] for name, edge in zip(BOX, box, strict=True)}
    table = table_file(tmp_path / "cohort.csv", patient=["a"], image=[image], **columns)
    with pytest.raises(SystemExit):
        thoraxnet("check", table)
    assert said in next(line for line in capsys.readouterr().out.split("\n") if "row 2" in line)
