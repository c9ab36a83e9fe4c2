"""Every module and data module works with a plain Trainer, and stays unable to leak."""

from pathlib import Path

import pytest
import timm
import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

import thoraxnet
from tests.support import ROOT, edited, rows_of
from thoraxnet import CohortData, FeatureData, InputError
from thoraxnet.common.training.callbacks import ClassificationMetrics
from thoraxnet.papers.dcef import DCEFModule
from thoraxnet.papers.dual_loss import DualLossModule
from thoraxnet.papers.e2e_cnn import EndToEndModule
from thoraxnet.papers.ebusnet import EBUSNetModule, UNetModule
from thoraxnet.papers.radiomics_ensemble import RadiomicsEnsembleModule

MODULES = {
    "ebusnet": EBUSNetModule,
    "dcef": lambda: DCEFModule("test_resnet", pretrained=False, width=4),
    "dual_loss": lambda: DualLossModule("test_resnet", pretrained=False),
    "e2e_cnn": EndToEndModule,
    "radiomics_ensemble": lambda: RadiomicsEnsembleModule(max_subsets=1),
}


@pytest.fixture(autouse=True)
def _seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    seed_everything(0, verbose=False)


def trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(**{"max_epochs": 1, "accelerator": "cpu"} | quiet | options)


def images(table, **options):
    return CohortData(cohort=table, modes="gray", image_size=32, batch_size=8, **options)


def patients(data, part):
    return {data.inputs.cases[place].patient for place in data.parts[part]}


@pytest.mark.parametrize("paper", MODULES)
def test_a_plain_trainer_fits_and_its_checkpoint_serves(paper, phantoms, ct_phantoms):
    table = ct_phantoms if paper == "radiomics_ensemble" else phantoms
    data = FeatureData(cohort=table) if table is ct_phantoms else images(table)
    module, best = MODULES[paper](), ModelCheckpoint(monitor="val/auc", mode="max")
    fitted = trainer(callbacks=[best, EarlyStopping("val/loss")])
    fitted.fit(module, datamodule=data)
    (metrics,) = fitted.test(ckpt_path="best", datamodule=data, verbose=False)

    loaded = type(module).load_from_checkpoint(best.best_model_path)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
    assert loaded.hparams == module.hparams
    tested = thoraxnet.load_model(best.best_model_path).test(table, out="tested").predictions
    assert {row["patient"] for row in tested} == patients(data, "test")
    columns = ([row[name] for row in tested] for name in ("label", "score"))
    assert metrics["test/auc"] == pytest.approx(roc_auc_score(*columns))


def test_a_model_checkpoint_is_exported_and_a_logger_gets_no_path(phantoms):
    best, log = ModelCheckpoint(), CSVLogger("logs")
    trainer(callbacks=[best], logger=log).fit(EBUSNetModule(lr=0.002), datamodule=images(phantoms))
    assert {"val/auc", "val/loss", "train/loss"} <= {*rows_of(Path(log.log_dir, "metrics.csv"))[0]}
    logged = Path(log.log_dir, "hparams.yaml").read_text()
    assert "lr: 0.002" in logged
    assert phantoms.parent.name not in logged
    exported = thoraxnet.export(best.best_model_path, "model.onnx")
    ours, theirs = (thoraxnet.predict(m, phantoms) for m in (best.best_model_path, exported))
    assert [r["score"] for r in theirs] == pytest.approx([r["score"] for r in ours], abs=1e-4)


def test_a_segmenter_trains_with_no_labels(phantoms, tmp_path):
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: [r | {"label": ""} for r in rows])
    fitted = trainer()
    fitted.fit(UNetModule(width=2), datamodule=images(table))
    assert 0 <= fitted.callback_metrics["val/dice"] <= 1


def test_pretrained_weights_are_loaded_by_setup(phantoms):
    source = timm.create_model("test_resnet")
    torch.save(source.state_dict(), "w.pth")
    module = DualLossModule("test_resnet", weights_file="w.pth")
    trainer(limit_train_batches=0, limit_val_batches=0).fit(module, datamodule=images(phantoms))
    wanted = source.layer1[0].conv1.weight
    assert any(torch.equal(wanted, parameter) for parameter in module.parameters())
    assert "weights_file" not in module.hparams


def test_the_tuner_sets_the_rate_and_the_batch_size_that_are_then_stored(phantoms):
    module, data, tuned = MODULES["dual_loss"](), images(phantoms), trainer(max_epochs=3)
    size = Tuner(tuned).scale_batch_size(module, datamodule=data, steps_per_trial=1, max_trials=2)
    rate = (
        Tuner(tuned)
        .lr_find(module, datamodule=data, num_training=15, early_stop_threshold=None)
        .suggestion()
    )
    tuned.fit(module, datamodule=data)
    assert (module.lr, data.batch_size) == (rate, size)
    assert tuned.optimizers[0].defaults["lr"] == rate
    tuned.save_checkpoint("tuned.ckpt")
    assert DualLossModule.load_from_checkpoint("tuned.ckpt").lr == rate


class Mine(LightningModule):
    def __init__(self):
        super().__init__()
        self.line, self.trained_on = torch.nn.Linear(1, 1), set()

    def validation_step(self, batch):
        return self.line(batch.images["gray"].mean((2, 3)) / 255)[:, 0]

    def training_step(self, batch):
        self.trained_on.update(batch.index.tolist())
        return F.binary_cross_entropy_with_logits(self.validation_step(batch), batch.target.float())

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_a_users_own_module_trains_on_a_split_by_patient(phantoms):
    module, data = Mine(), images(phantoms)
    fitted = trainer(callbacks=[ClassificationMetrics()])
    fitted.fit(module, datamodule=data)
    assert "test/auc" in fitted.test(module, datamodule=data, verbose=False)[0]
    trained = {data.inputs.cases[place].patient for place in module.trained_on}
    assert trained == patients(data, "train")
    assert not trained & (patients(data, "val") | patients(data, "test"))


def test_the_leak_checks_run_in_setup(phantoms, tmp_path):
    def shared_image(rows):
        rows = [row | {"split": ("train", "val", "test")[n // 78]} for n, row in enumerate(rows)]
        return [*rows[:-1], rows[-1] | {"image": rows[5]["image"], "label": rows[-1]["label"]}]

    with pytest.raises(InputError, match="split"):
        trainer().fit(Mine(), datamodule=images(edited(phantoms, tmp_path / "c.csv", shared_image)))


def test_a_loaded_model_is_never_tested_on_its_own_patients(run, phantoms):
    held_out = {row["patient"] for row in rows_of(run / "splits.csv") if row["split"] == "test"}
    for module, path in [
        (EBUSNetModule.load_from_checkpoint(run / "best.ckpt"), None),
        (EBUSNetModule(), run / "best.ckpt"),
    ]:
        data = CohortData(cohort=phantoms, split_seed=7)
        trainer().test(module, datamodule=data, ckpt_path=path, verbose=False)
        assert patients(data, "test") == held_out

    module = EBUSNetModule.load_from_checkpoint(run / "best.ckpt")
    data = CohortData(cohort=phantoms, split_seed=7)
    trainer().fit(module, datamodule=data)
    assert patients(data, "test") <= held_out


def test_a_bare_data_loader_is_not_tested_on(run, phantoms):
    module, data = EBUSNetModule.load_from_checkpoint(run / "best.ckpt"), images(phantoms)
    data.setup("test")
    with pytest.raises(InputError, match="no `dataloaders=`"):
        trainer().test(module, dataloaders=data.test_dataloader())


def test_fine_tuning_keeps_the_views_and_the_rule_and_drops_the_snapshots(phantoms):
    settings = {"data.modes": "gray", "data.image_size": 32, "trainer.max_epochs": 2}
    settings |= {"views": "mirror", "threshold": "sensitivity=0.9", "snapshots": 2}
    first = thoraxnet.fit("ebusnet", cohort=phantoms, settings=settings).folder
    module, tuning = EBUSNetModule.load_from_checkpoint(first / "best.ckpt"), trainer()
    tuning.fit(module, datamodule=images(phantoms, split_seed=7))
    tuning.save_checkpoint("tuned.ckpt")
    tuned = EBUSNetModule.load_from_checkpoint("tuned.ckpt")
    assert (tuned.info.config.views, tuned.info.config.threshold) == ("mirror", "sensitivity=0.9")
    assert len(tuned.snapshots) == 0


@pytest.mark.parametrize("option", [{"roi": "false"}, {"square": "center"}, {"crop": None}])
def test_a_keyword_of_another_type_is_refused(option):
    with pytest.raises(InputError, match=f"data.{next(iter(option))}"):
        CohortData(**option)


def test_an_untrained_module_is_not_tested(phantoms):
    with pytest.raises(InputError, match="has not been trained"):
        trainer().test(EBUSNetModule(), datamodule=images(phantoms))


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/stored/format*/**/run/best.ckpt")))
def test_stored_checkpoints_load_as_modules(path):
    stored = torch.load(path, weights_only=True)["state_dict"]
    torch.testing.assert_close(dict(EBUSNetModule.load_from_checkpoint(path).state_dict()), stored)
