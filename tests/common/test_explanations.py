"""Maps show the image and the weights, and the outline is accounted for beside them."""

import copy
import math
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

from tests.support import built, edited, metrics_of, rows_of, thoraxnet
from thoraxnet import load_model
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.inference.attribution import outline_contributions
from thoraxnet.common.inference.checkpoint_predictor import CheckpointPredictor
from thoraxnet.common.inference.occlusion import occlusion_maps
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.images import read_images
from thoraxnet.common.loading.measures import fit_shape_model, outline_shapes
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.report.slides import scale_bar
from thoraxnet.common.tasks.explaining import panel_of
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.masks.shape import shape_of
from thoraxnet.papers.dcef.module import DCEFModule
from thoraxnet.papers.ebusnet.module import EBUSNetModule

SIZE = 32
SETTINGS = ImageSettings(image_size=SIZE, modes="gray", roi=True, square="stretched", masks=True)


@pytest.fixture(scope="module")
def inputs(phantoms):
    return read_images(read_cohort(phantoms), SETTINGS, None)


@pytest.fixture(scope="module")
def case(inputs):
    return evaluation_batches(inputs.index, np.array([0]), 1, 1)[0]


def with_weights(module, seed):
    torch.manual_seed(seed)
    built(module, {"gray": 1}, size=SIZE, masked="all").eval()
    for name, parameter in module.named_parameters():
        if "head" in name:
            torch.nn.init.normal_(parameter)
    return module


def dcef(backbones="test_resnet,test_efficientnet"):
    return DCEFModule(backbones, pretrained=False, width=8, frozen=True, outline=True)


def blanked(inputs):
    pixels = np.array(inputs.frames["gray"].pixels())
    pixels[..., 0] = 0
    return replace(inputs, frames={"gray": replace(inputs.frames["gray"], stored=pixels)})


def test_a_map_lies_where_the_model_looks(inputs, case):
    def brightness_of_a_corner(changed, batches):
        slots = np.concatenate([batch.slots[:, 0] for batch in batches])
        return changed.frames["gray"].pixels()[slots, 2, -3, 0].astype(float)

    square = inputs.frames["gray"].pixels()[case.slots[0, 0], ..., 0]
    (found,) = occlusion_maps(brightness_of_a_corner, inputs, case)
    assert found[2, -3] == pytest.approx(square[2, -3] - square.mean(), rel=0.1)
    assert not found[16:].any()
    assert not found[:, :16].any()


@pytest.mark.parametrize("make", [dcef, EBUSNetModule])
def test_a_map_changes_with_the_image_and_with_the_weights(make, inputs, case):
    model, other = (CheckpointPredictor([with_weights(make(), seed)]) for seed in (0, 1))
    found, of_blank = model.maps(inputs, case), model.maps(blanked(inputs), case)
    assert np.abs(of_blank).max() < 1e-3 * np.abs(found).max()  # although the mask is the same
    assert np.linalg.norm(found - other.maps(inputs, case)) > 0.5 * np.linalg.norm(found)


def test_the_image_and_the_outline_each_get_their_half_of_a_linear_head(inputs, case):
    model, batch = (
        with_weights(dcef("test_resnet"), 0),
        FrameStore(inputs, torch.device("cpu"))[case],
    )
    (head,), read = model.outline_heads(), []
    with head.register_forward_pre_hook(lambda _, given: read.append(given[0])):
        model.predict_step(batch)
    halves = (read[0] * (head.weight[1] - head.weight[0])).view(2, -1).sum(dim=1)
    torch.testing.assert_close(outline_contributions(model, batch)[0], halves)

    other = copy.copy(batch)
    other.images = {"gray": 255 - batch.images["gray"]}
    image, outline = outline_contributions(model, other)[0]
    assert outline == pytest.approx(halves[1].item(), rel=1e-4)
    assert image != pytest.approx(halves[0].item(), rel=0.01)


def test_a_map_goes_back_to_its_place_in_the_frame(inputs, case):
    frames, slot = inputs.frames["gray"], case.slots[0, 0]
    frames = replace(frames, rows=[replace(r, cells={"pixel_mm": "0.2"}) for r in frames.rows])
    panel = panel_of("gray", frames, slot, frames.pixels()[slot, ..., -1].astype(np.float32))
    assert panel.pixel_mm == 0.2
    assert np.array_equal(panel.frame, Image.open(frames.rows[slot - 1].image))
    assert np.sum((panel.evidence > 0.5) != panel.mask) < 0.05 * panel.mask.sum()


def test_a_ct_square_has_its_outline_and_its_scale_when_the_view_has_grown(ct_phantoms):
    cohort = read_cohort(ct_phantoms)
    settings = ImageSettings(image_size=64, field_of_view=4, grow_view=True)
    (frames,) = read_images(replace(cohort, cases=cohort.cases[:1]), settings, None).frames.values()
    panel = panel_of("ct", frames, 1, np.zeros((64, 64)))
    mask = sitk.ReadImage(frames.rows[0].mask)
    widest = np.count_nonzero(sitk.GetArrayFromImage(mask), axis=(1, 2)).max()
    area = widest * math.prod(mask.GetSpacing()[:2])
    assert panel.mask.sum() * panel.pixel_mm**2 == pytest.approx(area, rel=0.15)


def test_the_scale_bar_has_a_round_length():
    assert scale_bar(600, 0.08) == (125, "10 mm")
    assert scale_bar(600, None) == (100, "100 pixels")


def test_predict_draws_a_page_and_names_it(run, phantoms, tmp_path, capsys):
    def one_case(rows):
        return [r | {"case": "<b>$x^$"} for r in rows[2:] if r["case"] == rows[0]["case"]]

    table, out = edited(phantoms, tmp_path / "c.csv", one_case), tmp_path / "out"
    thoraxnet("predict", "--explain", table, "--ckpt_path", run, "--out", out)
    assert f"Explanations: {out / 'explanations.html'}" in capsys.readouterr().out
    page, (row,) = (out / "explanations.html").read_text(), rows_of(out / "predictions.csv")
    assert page.count("data:image/jpeg") == 1
    shown = re.search(rf"Probability of malignant: \D*([\d.]+)\. Called {row['call']}", page)
    assert float(shown[1]) == pytest.approx(float(row["score"]), abs=0.01)
    assert "<b>" not in page
    assert Image.open(out / "gallery/0.png").size == (1600, 900)


def test_an_export_draws_the_page_too(phantoms, tmp_path, pytestconfig):
    model = load_model(next((pytestconfig.rootpath / "tests/stored/format2/export").glob("*.onnx")))
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[:1])
    model.predict(table, out=tmp_path / "out", explain=True)
    assert "was hidden" in (tmp_path / "out/explanations.html").read_text()


def test_shapes_have_their_closed_forms_at_any_size():
    for radius in (40, 300):
        canvas = np.zeros((4 * radius, 5 * radius), np.uint8)
        oval = cv2.ellipse(canvas, [2 * radius] * 2, (radius // 2, radius), 0, 0, 360, 1, -1) > 0
        assert shape_of(oval) == pytest.approx([1, 0.841, 0.5, math.log(2)], abs=0.04)
    cross = np.zeros((90, 90), bool)
    cross[30:60], cross[:, 30:60] = True, True
    assert shape_of(cross) == pytest.approx([5 / 7, 4 * math.pi * 5 / 144, 1, 0], abs=0.03)
    assert np.isnan(shape_of(np.zeros((9, 9), bool))).all()


def test_the_shape_baseline_learns_from_training_cases_alone(inputs):
    everyone = np.arange(len(inputs.cases))
    train, test, shapes = everyone[::2], everyone[1::2], outline_shapes(inputs, everyone)
    tall = shapes[:, 3] > 0

    def fitted(labels):
        cases = [replace(c, label=int(n)) for c, n in zip(inputs.cases, labels, strict=True)]
        return fit_shape_model(replace(inputs, cases=cases), train)

    assert np.mean((fitted(tall).log_odds(shapes[test]) > 0) == tall[test]) > 0.8
    assert fitted(tall ^ np.isin(everyone, test)) == fitted(tall)
    assert (
        fit_shape_model(replace(inputs, spec=replace(inputs.spec, annotation="boxes")), train)
        is None
    )


def test_a_report_sets_the_model_against_shape_and_says_what_the_outline_adds(
    run, phantoms, tmp_path
):
    options = "--config dcef --config dcef/best.yaml --model.backbones test_efficientnet"
    options += " --model.pretrained false --model.width 8 --data.image_size 32 --data.modes gray"
    options += " --trainer.max_epochs 1 --data.test_fraction 0.15 --explain"
    thoraxnet("fit", *options.split(), "--data.cohort", phantoms, "--out", tmp_path / "out")
    rows, page = (
        rows_of(tmp_path / "out/predictions.csv"),
        (tmp_path / "out/report.html").read_text(),
    )
    share = np.mean([abs(float(row["share_outline"])) for row in rows])
    assert f"{share:.0%} of a score came from the outline" in page
    assert "Outline shape alone" in page
    assert metrics_of(tmp_path / "out")["comparators"]["shape_score"]["cases"]["value"] == len(rows)
    assert "shape_score" not in metrics_of(run)["comparators"]
