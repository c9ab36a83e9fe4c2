"""The tables and figures that only some papers have, against known answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy import stats

from tests.support import edited, predictions, rows_of, thoraxnet
from thoraxnet.common.loading.splits import split_cohort
from thoraxnet.common.networks.backbone import Backbone
from thoraxnet.common.report.distance_error import KEY, distance_errors, distance_tables
from thoraxnet.common.runs.parser import CommandLine
from thoraxnet.common.runs.study import variant_configs
from thoraxnet.common.runs.study_file import read_study
from thoraxnet.common.runs.training_settings import training_config
from thoraxnet.common.stats.characteristics import class_difference
from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.predictions import texts
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.papers.dcef.baselines import FrozenFeatures

STUDY = """
config: dcef
note: A note for the reader.
settings: {holdout: true, repeats: 2, data.modes: elastography, model.width: 4}
variants:
  one: {model.backbones: [test_resnet]}
  two: {model.backbones: [test_resnet, test_resnet]}
"""


def test_independent_cases_get_the_classical_tests():
    tea = texts(["milk"] * 3 + ["tea"] * 4 + ["milk", ""])  # Fisher's, and one missing cell
    assert class_difference(tea, np.arange(9) < 4, np.arange(9)) == pytest.approx(34 / 70)
    ages, older = texts(range(50, 58)), np.arange(8) >= 4  # 2 of the 70 orders are as extreme
    assert class_difference(ages, older, np.arange(8)) == pytest.approx(2 / 70)
    lobes = texts(["upper"] * 10 + ["middle"] * 10 + ["lower"] * 10)  # χ² = 20, on 2 degrees
    assert class_difference(lobes, np.arange(30) < 15, np.arange(30)) == pytest.approx(np.exp(-10))
    assert class_difference(texts(["a"] * 8), older, np.arange(8)) is None


@pytest.mark.parametrize("levels", [3, 1000])
def test_several_cases_of_a_patient_do_not_make_false_differences(levels):
    random, patients = np.random.default_rng(0), np.repeat(np.arange(80), 4)
    positive = patients < 30
    draws = [random.integers(levels, size=80)[patients] for _ in range(300)]
    found = np.array([class_difference(texts(cells), positive, patients) for cells in draws])
    assert 0.02 < np.mean(found < 0.05) < 0.08
    assert np.mean([stats.ranksums(x[positive], x[~positive]).pvalue < 0.05 for x in draws]) > 0.2
    assert class_difference(texts(draws[0] + positive * (levels - 1)), positive, patients) < 0.001


def test_the_distance_error_is_from_the_mean_rating_to_the_called_grades():
    table = predictions([1, 1, 0, 0], [0.9, 0.1, 0.1, 0.1], 0.5)
    table = replace(table, columns={"spiculation": texts(["5|5", "4|4", "1|2", "1|1"])})
    found = distance_errors(table, "Spi2")  # the calls stand for 4.5, 1.5, 1.5 and 1.5
    assert found[KEY]["value"] == (0.5 + 2.5 + 0 + 0.5) / 4
    assert found[KEY]["if_all_right"] == (0.5 + 0.5 + 0 + 0.5) / 4
    assert not distance_errors(table, None)
    metrics = {"A": found, "B": {KEY: found[KEY] | {"value": 0.125}}}
    (shown,) = distance_tables([{"a": "A", "b": "B"}, {"a": "B", "b": "B"}], metrics, "M1")
    assert shown.rows[-1] == ["spiculation", "Mean", "0.500", "0.125", "0.375"]


def test_the_frozen_baselines_read_the_folder_of_weights(tmp_path):
    saved = Backbone("test_resnet", 0).network.state_dict()
    save_file(saved, tmp_path / "test_resnet.safetensors")
    model = FrozenFeatures(backbone="test_resnet", weights_dir=str(tmp_path))
    model.network = model.build_network({"image": 3})
    model.load_pretrained()
    assert torch.equal(model.network.network.conv1[0].weight, saved["conv1.0.weight"])


def test_a_variant_of_another_class_keeps_the_folder_of_weights(phantoms):
    study = read_study("dcef/baselines")
    study = replace(study, named={name: study.named[name] for name in ("DCEF", "XGBoost")})
    options = [CommandLine(["--data.cohort", str(phantoms), "--model.weights_dir", "weights"])]
    base = training_config(study.configs, options, crossval=True)
    _, (_, config) = variant_configs(study, base, [], options)
    assert config.model.class_path.endswith("FrozenFeatures")
    assert config.model.arguments["weights_dir"] == "weights"


@pytest.fixture(scope="module")
def holdout(phantoms, tmp_path_factory):
    """A study on one split, of a cohort with ages and no `mode` column."""
    root = tmp_path_factory.mktemp("holdout")

    def one_mode(rows):
        kept = [row for row in rows if row.pop("mode") == "elastography"]
        return [row | {"age": int(row["patient"][-2:]) + 40} for row in kept]

    (root / "study.yaml").write_text(STUDY)
    table = edited(phantoms, root / "cohort.csv", one_mode)
    options = "--model.pretrained false --data.image_size 32 --trainer.max_epochs 2 --jobs 1"
    thoraxnet(
        "study",
        root / "study.yaml",
        "--data.cohort",
        table,
        *options.split(),
        "--out",
        root / "out",
    )
    return root / "out"


def test_a_holdout_study_uses_the_split_of_fit(holdout):
    expected = split_cohort(read_cohort(holdout.parent / "cohort.csv"), 0, 0.2, 0.3)
    trainings = [*holdout.glob("*/fold-*")]
    assert len(trainings) == 4
    for folder in trainings:
        for part, name in {"train": "training.csv", "test": "predictions.csv"}.items():
            scored = {row["patient"] for row in rows_of(folder / name)}
            assert scored == {patient for patient, split in expected.items() if split == part}
    page = (holdout / "report.html").read_text("utf-8")
    assert "by each of 2 models" in page
    assert "A note for the reader." in page


def test_the_training_roc_is_that_of_the_training_cases(holdout):
    rows = rows_of(holdout / "one/fold-0/training.csv")
    labels, scores = (np.array([float(row[name]) for row in rows]) for name in ("label", "score"))
    drawn = (holdout / "one/fold-0/figures/roc_training.svg").read_text("utf-8")
    assert f"Training, AUC {plain_auc(labels.astype(int), scores):.3f}" in drawn


def test_accuracy_is_drawn_by_epoch_for_each_variant(holdout):
    log = rows_of(holdout / "two/fold-0/logs/version_0/metrics.csv")
    for name in ("train/accuracy", "val/uncalibrated_accuracy"):
        assert [row["epoch"] for row in log if row[name]] == ["0", "1"]
    shown = {
        "figures/train_accuracy.svg": ("one", "two"),
        "two/figures/accuracy.svg": ("Training accuracy", "Validation accuracy"),
        "two/figures/parts_decision_curve.svg": ("Model", "test_resnet 2"),
    }
    for file, legend in shown.items():
        assert all(f">{name}<" in (holdout / file).read_text("utf-8") for name in legend)


def test_the_classes_are_compared_in_the_cohort_section(holdout):
    cases = rows_of(holdout / "one/cases.csv")
    ages, labels, patients = (texts(row[n] for row in cases) for n in ("age", "label", "patient"))
    p = class_difference(ages, labels == "1", np.unique(patients, return_inverse=True)[1])
    shown = {row["Characteristic"]: row["p"] for row in rows_of(holdout / "tables/cohort.csv")}
    assert shown["Age"] == f"{p:.3f}"
