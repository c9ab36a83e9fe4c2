"""Every kind of model exports, and its file scores as its checkpoint does."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.support import ROOT, edited, refusal, rows_of, scores_of, thoraxnet
from thoraxnet.common.inference import export as writing

NETWORK = ("--data.image_size", 32, "--trainer.max_epochs", 1, "--data.batch_size", 16)
UNTRAINED = ("--model.pretrained", "false", *NETWORK)
PAPERS = {
    "dcef": ("breast_usg", "--model.backbones", "test_resnet,test_vit", *UNTRAINED),
    "dual_loss": ("lidc/slices2d", "--model.backbone", "test_resnet", *UNTRAINED),
    "e2e_cnn": ("luna16/patches", *NETWORK),
    "radiomics_ensemble": ("lidc/nodules3d", "--folds", 2, "--model.max_subsets", 1),
}
FOR_BEST = {
    "dcef": ("--model.backbones", "test_vit", *UNTRAINED),
    "e2e_cnn": ("--model.backbone", "test_resnet", *UNTRAINED),
}


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    thoraxnet("export", run / "best.ckpt", "--out", path)
    return path


def both_scores(model, exported, table, folder):
    for name, path in {"native": model, "onnx": exported}.items():
        thoraxnet("predict", table, "--ckpt_path", path, "--out", folder / name)
    native, found = (rows_of(folder / name / "predictions.csv") for name in ("native", "onnx"))
    assert [row["unfamiliar"] for row in found] == [row["unfamiliar"] or None for row in native]
    return scores_of(folder / "native"), scores_of(folder / "onnx")


@pytest.mark.parametrize("recipe", ["config", "best"])
@pytest.mark.parametrize("paper", PAPERS)
def test_each_paper_agrees_with_its_export(
    paper, recipe, real_data_if_any, phantoms, ct_phantoms, tmp_path
):
    """On real cases where they are at hand, and otherwise on phantoms."""
    name, *options = PAPERS[paper]
    if recipe == "best":
        options = ["--config", f"{paper}/best.yaml", *FOR_BEST.get(paper, options)]
    table = phantoms if paper == "dcef" else ct_phantoms
    if folder := real_data_if_any:
        step = len(rows_of(folder / name / "cohort.csv")) // 80
        table = edited(folder / name / "cohort.csv", tmp_path / "c.csv", lambda rows: rows[::step])
    command = "crossval" if "--folds" in options else "fit"
    thoraxnet(
        command, "--config", paper, *options, "--data.cohort", table, "--out", tmp_path / "run"
    )
    thoraxnet("export", tmp_path / "run", "--out", tmp_path / "m.onnx")
    native, found = both_scores(tmp_path / "run", tmp_path / "m.onnx", table, tmp_path)
    assert len(set(native.values())) > 20
    assert found == pytest.approx(native, abs=1e-4)


def test_several_modes_and_frames_and_a_missing_mode(run, exported, phantoms, tmp_path):
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[2:40])
    native, found = both_scores(run, exported, table, tmp_path)
    assert found == pytest.approx(native, abs=1e-4)


BEST_SEGMENTER = ("--config", "ebusnet/best_segment.yaml", "--model.encoder", "test_convnext")


@pytest.mark.parametrize("recipe", [(), BEST_SEGMENTER], ids=["config", "best"])
def test_a_segmenter_writes_the_same_masks(recipe, phantoms, tmp_path):
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: rows[::6])
    fit = ("fit", "--config", "ebusnet/segment.yaml", *recipe, *UNTRAINED, "--model.width", 2)
    thoraxnet(*fit, "--data.cohort", table, "--out", tmp_path / "run")
    thoraxnet("export", tmp_path / "run", "--out", tmp_path / "m.onnx")
    masks = []
    for model in ("run", "m.onnx"):
        out = tmp_path / f"of-{model[0]}"
        thoraxnet("predict", table, "--ckpt_path", tmp_path / model, "--out", out)
        masks.append(
            [np.asarray(Image.open(out / row["mask"])) for row in rows_of(out / "cohort.csv")]
        )
    assert np.mean(np.equal(*masks)) > 0.999


def test_onnxruntime_alone_can_use_the_file(run, exported):
    session = onnxruntime.InferenceSession(exported)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    feed = {own["name"]: np.ones((5, *own["shape"][1:]), own["type"]) for own in about["inputs"]}
    assert session.run(["probability"], feed)[0].shape == (5,)
    assert about["classes"] == ["benign", "malignant"]
    assert about["threshold"] == float(rows_of(run / "predictions.csv")[0]["threshold"])


def test_the_weights_and_the_card_tell_no_name_or_path(run, exported):
    state = torch.load(run / "best.ckpt", weights_only=True)["state_dict"]
    torch.testing.assert_close(
        load_file(exported.with_suffix(".safetensors")), state, check_stride=False
    )
    assert "39 cases from 36 patients" in exported.with_suffix(".md").read_text()
    for path in writing.files_of(exported):
        for secret in ("phantom0", str(run.parent), str(ROOT), "site-packages"):
            assert secret.encode() not in path.read_bytes()


def test_one_image_needs_few_imports(run, exported, phantoms, tmp_path):
    image = shutil.copy(phantoms.parent / rows_of(phantoms)[0]["image"], tmp_path / "é 1.png")
    slow = {exported: ["torch", "scipy.special"], run: ["sympy", "matplotlib", "torchvision"]}
    code = "import runpy, sys; runpy.run_module('thoraxnet', None, '__main__'); print(*sys.modules)"
    options = [image, "--data.modes", "gray", "--allow_synthetic", "true"]
    scores = []
    for model, libraries in slow.items():
        command = [sys.executable, "-c", code, "predict", *options, "--ckpt_path", model]
        done = subprocess.run(command, capture_output=True, text=True)
        scores += map(float, re.findall(r"é 1\.png: ([01]\.\d+), called", done.stdout))
        assert not done.returncode, done.stderr
        assert not set(libraries) & set(done.stdout.split())
    assert scores[0] == pytest.approx(scores[1], abs=2e-3)


def test_the_files_are_logged_on_request(run, exported, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "traced", lambda *_: writing.onnx.load(exported))
    thoraxnet("export", run, "--out", tmp_path / "secret.onnx", "--wandb", "true")
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    for name in ("model.onnx", "model.safetensors", "model.md"):
        assert name.encode() in log.read_bytes()


def test_refusals(run, exported, phantoms, tmp_path, capsys, monkeypatch):
    assert "not written over" in refusal(capsys, "export", run, "--out", exported)
    assert "needs a checkpoint" in refusal(capsys, "test", "--ckpt_path", exported)
    assert "--allow_synthetic" in refusal(
        capsys, "predict", phantoms.parent / "images", "--ckpt_path", exported
    )
    (tmp_path / "bad.onnx").write_text("no model")
    assert "cannot be read" in refusal(
        capsys, "predict", phantoms, "--ckpt_path", tmp_path / "bad.onnx"
    )
    monkeypatch.setattr(writing, "traced", lambda *_: writing.onnx.load(exported))
    monkeypatch.setattr(writing, "_gap", lambda *_: 0.01)
    assert "nothing was written" in refusal(capsys, "export", run, "--out", tmp_path / "m.onnx")
    assert not list(tmp_path.glob("m.*"))
