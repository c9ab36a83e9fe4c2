"""A frozen backbone is run once on each image, stored once, and changes no result."""

import shutil
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import torch
from lightning.pytorch import Trainer
from safetensors.torch import save_file

from tests.support import refusal, rows_of, scores_of, thoraxnet
from thoraxnet import CohortData, load_model
from thoraxnet.common.formats.augmentation import Augment
from thoraxnet.common.loading.augment import augmented
from thoraxnet.common.loading.batch import FrameStore
from thoraxnet.common.loading.sampling import evaluation_batches
from thoraxnet.common.networks.backbone import Backbone, MapBackbone
from thoraxnet.common.training.callbacks.frozen_lookup import training_views
from thoraxnet.common.training.frozen_outputs import FrozenOutputs, FrozenPass, compute_passes
from thoraxnet.common.training.test_time_augmentation import VIEWS, in_views
from thoraxnet.data.phantoms.ultrasound import write_phantoms
from thoraxnet.papers.dcef import DCEFModule
from thoraxnet.papers.dcef.network import SubNetwork

BEST = ("--config", "dcef", "--config", "dcef/best.yaml", "--model.backbones", "test_resnet")
SMALL = ("--data.image_size", 32, "--model.width", 8, "--trainer.max_epochs", 2)
SMALL += ("--data.modes", "gray", "--trainer.accelerator", "cpu")


@contextmanager
def counting_images():
    """Yield a list that receives the size of each batch that a backbone is run on."""
    counts, scaled = [], Backbone.scaled
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backbone, "scaled", lambda own, x: counts.append(len(x)) or scaled(own, x))
        yield counts


@pytest.fixture(scope="module")
def options(phantoms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    save_file(
        Backbone("test_resnet", 1000).network.state_dict(), folder / "test_resnet.safetensors"
    )
    where = ("--model.weights_dir", folder, "--data.cache_dir", folder / "cache")
    return (*BEST, *SMALL, *where, "--data.cohort", phantoms)


@pytest.fixture(scope="module")
def crossval(options, tmp_path_factory):
    """Two folds, the first of which was stopped after an epoch and resumed."""
    out = tmp_path_factory.mktemp("crossval")
    command = ("crossval", *options, "--folds", 2, "--jobs", 1, "--snapshots", 2, "--out", out)
    with counting_images() as counts:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(DCEFModule, "on_train_epoch_start", lambda m: 1 / (m.current_epoch - 1))
            thoraxnet(*command)
        thoraxnet(*command)
    return out, counts


def test_folds_and_epochs_share_one_pass_over_each_image(crossval, phantoms):
    slots = 1 + sum(row["mode"] == "gray" for row in rows_of(phantoms))
    # The image and its outline, each also mirrored. Single images only ask for the output's shape.
    assert sum(count for count in crossval[1] if count > 1) == 4 * slots


def test_another_run_computes_nothing_and_its_checkpoint_loads_alone(crossval, options, tmp_path):
    with counting_images() as counts:
        thoraxnet("fit", *options, "--model.lr", 0.01, "--out", tmp_path / "fit")
    assert set(counts) == {1}
    DCEFModule.load_from_checkpoint(shutil.copy(tmp_path / "fit/best.ckpt", tmp_path))


def test_a_moved_folder_scores_as_its_folds_did(crossval, tmp_path):
    moved = shutil.copytree(crossval[0], tmp_path / "moved")
    assert len([*moved.glob("frozen-*.safetensors")]) == 1
    for path in moved.glob("fold-*/*.ckpt"):
        assert not [name for name in torch.load(path)["state_dict"] if "backbone" in name]
    thoraxnet("test", "--ckpt_path", moved / "fold-1", "--out", tmp_path / "test")
    assert scores_of(tmp_path / "test") == pytest.approx(scores_of(moved / "fold-1"), abs=1e-5)


def test_a_folds_checkpoint_alone_names_the_file_that_it_lacks(
    crossval, phantoms, tmp_path, capsys
):
    (frozen,), alone = crossval[0].glob("frozen-*"), tmp_path / "best.ckpt"
    shutil.copy(crossval[0] / "fold-0/best.ckpt", alone)
    assert frozen.name in refusal(capsys, "predict", phantoms, "--ckpt_path", alone)
    (tmp_path / frozen.name).write_bytes(frozen.read_bytes()[:-9])
    assert f"{frozen.name} is damaged" in refusal(capsys, "predict", phantoms, "--ckpt_path", alone)
    shutil.copy(frozen, tmp_path)
    module = DCEFModule(**DCEFModule.load_from_checkpoint(alone).hparams)
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert trainer.predict(module, CohortData(phantoms, modes="gray"), ckpt_path=alone)


def test_an_ensemble_runs_the_backbone_once_for_all_folds(crossval, phantoms):
    each, images = [], []
    for model in (crossval[0], crossval[0] / "fold-0", crossval[0] / "fold-1"):
        with counting_images() as counts:
            each.append([row["score"] for row in load_model(model).predict(phantoms, modes="gray")])
        images.append(sum(counts))
    assert images[0] == images[1]
    np.testing.assert_allclose(each[0], np.mean(each[1:], axis=0), atol=1e-5)


def test_a_calibrated_ensemble_stores_the_backbone_once_too(crossval, tmp_path):
    others = write_phantoms(tmp_path / "others", patients=12, frames=1, seed=3)
    data = ("--data.cohort", others, "--data.modes", "gray", "--data.allow_shortcuts", "true")
    thoraxnet("calibrate", crossval[0], *data, "--out", tmp_path / "new")
    (file,) = (tmp_path / "new").rglob("frozen-*")
    assert file.read_bytes() == (crossval[0] / file.name).read_bytes()
    assert len(load_model(tmp_path / "new").predictor.groups) == 1


def test_an_export_traces_one_fold_and_holds_the_backbone_once(crossval, phantoms, tmp_path):
    traced, logit = [], DCEFModule.logit

    def noting(module, images, *rest):
        traced.extend([module] if torch.compiler.is_exporting() else [])
        return logit(module, images, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DCEFModule, "logit", noting)
        thoraxnet("export", crossval[0], "--out", tmp_path / "m.onnx")
    assert len(traced) == 2  # one fold's network, and its snapshot
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    assert sum(node.op_type == "MaxPool" for node in nodes) == 1  # that of the ResNet's stem
    found, expected = (
        [row["score"] for row in load_model(model).predict(phantoms, modes="gray")]
        for model in (tmp_path / "m.onnx", crossval[0])
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_what_is_looked_up_is_what_the_backbone_gives(phantoms, tmp_path):
    flips = Augment(horizontal_flip=True, vertical_flip=True)
    data = CohortData(phantoms, image_size=32, masks=True, modes="gray,doppler", augment=flips)
    inputs = data.read().inputs
    backbone = MapBackbone("test_resnet", 32).freeze()
    passes = [FrozenPass(backbone, place) for place in range(4)]
    known = FrozenOutputs.of(passes, inputs, VIEWS["turns"], tmp_path)
    (indices,) = evaluation_batches(inputs.index, np.arange(16), 1, 16)
    plain = FrameStore(inputs, torch.device("cpu"))[indices]
    torch.manual_seed(0)
    flipped = augmented(plain, flips)
    assert set(flipped.flips["gray"].tolist()) == {0, 1, 2, 3}

    def computed(batch, views):
        images = [*batch.images.values(), *batch.masks.values()]
        return compute_passes(passes, [in_views(image, views) for image in images])

    close = {"atol": 1e-4, "rtol": 1e-4}
    found = known.as_flipped(flipped, training_views(data))
    torch.testing.assert_close(found, computed(flipped, "one"), **close)
    torch.testing.assert_close(known.in_views(plain, "turns"), computed(plain, "turns"), **close)


@pytest.mark.parametrize(
    "changes", [{"augment": {"rotation": 5}}, {"augment": {"gain": 0.1}}, {"balance": {"smote": 1}}]
)
def test_a_frame_that_training_changes_is_not_looked_up(changes):
    assert training_views(CohortData(**changes)) == []


def test_a_frozen_backbone_keeps_its_statistics():
    network = SubNetwork("test_resnet", 32, 8, frozen=True).train()
    network(255 * torch.rand(4, 1, 32, 32), None)
    assert not network.backbone.network.bn1.num_batches_tracked
    assert network.norm.num_batches_tracked
