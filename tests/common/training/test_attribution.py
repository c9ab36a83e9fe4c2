import pytest
import torch

from tests.support import QUICK, built, rows_of, thoraxnet
from thoraxnet.common.inference import attribution
from thoraxnet.common.loading.batch import Batch
from thoraxnet.papers.dcef.module import DCEFModule
from thoraxnet.papers.dual_loss.module import DualLossModule
from thoraxnet.papers.e2e_cnn.module import EndToEndModule
from thoraxnet.papers.ebusnet.module import EBUSNetModule


def with_batch(module, *modes):
    torch.manual_seed(0)
    built(module, dict.fromkeys(modes, 1), size=64)
    images = {mode: 255 * torch.rand(2, 1, 64, 64) for mode in modes}
    return module.eval(), Batch(images, {}, torch.ones(2, len(modes), dtype=bool), None, None, None)


def test_with_a_linear_head_the_map_is_the_classic_one_less_that_of_a_blank():
    model, batch = with_batch(EBUSNetModule(), "gray")
    image = batch.images["gray"]
    blank = image.mean((2, 3), keepdim=True).expand_as(image)
    of_image, of_blank = (model.network.branch(one)[0][-1] for one in (image, blank))
    weights = model.head().weight[1] - model.head().weight[0]
    classic = torch.nn.functional.interpolate(
        ((of_image - of_blank) * weights[:, None, None]).sum(1, True), 64, mode="bilinear"
    )
    torch.testing.assert_close(attribution.activation_maps(model, batch), classic)


@pytest.mark.parametrize(
    ("make", "modes"),
    [
        (EBUSNetModule, "ab"),
        (lambda: EBUSNetModule(backbone="test_resnet"), "a"),
        (EndToEndModule, "a"),
        (lambda: DualLossModule("test_resnet", False), "a"),
    ],
)
def test_each_network_has_a_map_for_each_mode(make, modes):
    model, batch = with_batch(make(), *modes)
    for name, parameter in model.named_parameters():
        if "head" in name:
            torch.nn.init.normal_(parameter)
    maps = attribution.activation_maps(model, batch)
    assert maps.shape == (2, len(modes), 64, 64)
    assert (maps.std(dim=(2, 3)) > 0).all()


def test_the_modes_contributions_sum_to_the_logit_and_a_missing_mode_has_none():
    model, batch = with_batch(EBUSNetModule(), *"abc")
    batch.present[1, 0] = False
    found = attribution.mode_contributions(model, batch)
    torch.testing.assert_close(found.sum(dim=1), model.predict_step(batch))
    assert found[1, 0] == 0


def test_the_networks_contributions_sum_to_the_probability():
    model, batch = with_batch(DCEFModule("test_resnet,test_vit", False, width=8), "a")
    model.network.pi = torch.tensor([0.8, 0.2])
    expected = model.predict_step(batch)[:, 0].abs().sigmoid()
    torch.testing.assert_close(attribution.part_contributions(model, batch).sum(dim=1), expected)


def test_a_report_holds_pictures_only_on_request(run, phantoms, tmp_path):
    assert "image/png" not in (run / "report.html").read_text()
    thoraxnet(
        "fit", *QUICK, "--data.cohort", phantoms, "--explain", "true", "--out", tmp_path / "a"
    )
    page = (tmp_path / "a/report.html").read_text()
    assert "image/png" in page
    assert "phantom0" not in page
    rows = rows_of(tmp_path / "a/predictions.csv")
    wrong = {
        r["case"] for r in rows if (float(r["score"]) >= float(r["threshold"])) != int(r["label"])
    }
    assert {
        r["case"] for r in rows_of(tmp_path / "a/gallery/index.csv") if r["group"] != "right"
    } == wrong
    assert sum(
        abs(float(rows[0][f"share_{m}"])) for m in ("gray", "doppler", "elastography")
    ) == pytest.approx(1, abs=1e-3)
    thoraxnet("test", "--ckpt_path", tmp_path / "a", "--out", tmp_path / "b")
    assert "image/png" not in (tmp_path / "b/report.html").read_text()
    thoraxnet("report", tmp_path / "a", "--out", tmp_path / "c")
    assert "image/png" not in (tmp_path / "c/report.html").read_text()
