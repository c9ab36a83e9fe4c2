"""`--init_from`, `calibrate` and `test --covariates`: using a model on another site's cases."""

import shutil
from unittest.mock import patch

import pytest
import torch

from tests.support import QUICK, edited, metrics_of, refusal, rows_of, scores_of, thoraxnet
from thoraxnet import calibrate, load_model
from thoraxnet.common.inference import CheckpointPredictor
from thoraxnet.data.phantoms.ultrasound import write_phantoms


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_phantoms(tmp_path_factory.mktemp("site"), patients=24, frames=1, seed=1)


@pytest.fixture(scope="module")
def both(phantoms, site, tmp_path_factory):
    """The two sites in one table. The first site's patients have other names in it."""
    folder = tmp_path_factory.mktemp("both")
    first = [
        r | {"patient": "x" + r["patient"]} for r in rows_of(edited(phantoms, folder / "a", list))
    ]
    return edited(site, folder / "c.csv", lambda rows: first + rows)


def cases_in(run, *splits):
    return {row["case"] for row in rows_of(run / "splits.csv") if row["split"] in splits}


def weights(run):
    return torch.load(run / "best.ckpt", weights_only=True)["state_dict"]


def test_a_tuned_model_starts_from_the_weights_and_inherits_the_patients(run, site, both, tmp_path):
    tuned, still = tmp_path / "tuned", ("--model.lr", 1e-12, "--trainer.max_epochs", 1)
    thoraxnet("fit", "--init_from", run, "--data.cohort", site, *still, "--out", tuned)
    name = "network.head.weight"
    torch.testing.assert_close(weights(tuned)[name], weights(run)[name])
    assert "started from an earlier ebusnet model" in (tuned / "report.html").read_text()
    thoraxnet("test", both, "--ckpt_path", tuned, "--out", tmp_path / "tested")
    assert {*scores_of(tmp_path / "tested")} == cases_in(run, "test") | cases_in(tuned, "test")


@pytest.mark.parametrize("command", [("fit",), ("crossval", "--folds", 2, "--jobs", 1)])
def test_the_first_models_patients_are_never_scored(command, run, both, tmp_path):
    given = ("--data.cohort", both, "--seed_everything", 5, "--trainer.max_epochs", 1)
    thoraxnet(*command, "--init_from", run, *given, "--out", tmp_path)
    assert scores_of(tmp_path)
    assert not {*scores_of(tmp_path)} & cases_in(run, "train", "val")


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--data.image_size", 48), "image_size"), (("--model.fusion", "sum"), "network differs")],
)
def test_another_network_is_refused(options, cause, run, site, tmp_path, capsys):
    fit = ("fit", "--init_from", run, "--data.cohort", site, "--out", tmp_path / "a")
    assert cause in refusal(capsys, *fit, *options)
    assert not (tmp_path / "a").exists()


def test_a_tuned_run_stands_alone_where_two_sites_share_names(run, site, tmp_path):
    def renamed(rows):
        return [r | {"patient": r["patient"].replace("phantom1", "phantom0")} for r in rows]

    parent, tuned = shutil.copytree(run, tmp_path / "parent"), tmp_path / "tuned"
    cohort = (
        "--data.cohort",
        edited(site, tmp_path / "c.csv", renamed),
        "--same_patients",
        "false",
    )
    thoraxnet("fit", "--init_from", parent, *cohort, "--trainer.max_epochs", 1, "--out", tuned)
    shutil.rmtree(parent)
    thoraxnet("fit", "--ckpt_path", tuned / "last.ckpt", "--trainer.max_epochs", 2)
    assert "started from an earlier" in (tuned / "report.html").read_text()
    thoraxnet("test", "--ckpt_path", tuned, "--out", tmp_path / "tested")
    assert scores_of(tmp_path / "tested") == pytest.approx(scores_of(tuned), abs=1e-5)


def test_calibrate_changes_only_the_operating_point(run, site, both, tmp_path, capsys):
    new, rule = tmp_path / "calibrated", ("--threshold", "sensitivity=1")
    outputs = CheckpointPredictor.outputs
    with patch.object(CheckpointPredictor, "outputs", autospec=True, side_effect=outputs) as passes:
        thoraxnet("calibrate", run, "--data.cohort", site, *rule, "--out", new)
    assert passes.call_count == 1
    thoraxnet("calibrate", run, *rule, "--print_config")
    assert "threshold: sensitivity=1" in capsys.readouterr().out
    message = refusal(capsys, "calibrate", run, "--data.batch_size", "many")
    assert "--data.batch_size is 'many', but must be a whole number" in message
    torch.testing.assert_close(weights(new), weights(run), rtol=0, atol=0)
    assert metrics_of(new)["sensitivity"]["value"] == 1
    thoraxnet("test", both, "--ckpt_path", new, "--out", tmp_path / "tested")
    before, after = scores_of(run), scores_of(tmp_path / "tested")
    assert after != pytest.approx(before)
    assert sorted(after, key=after.get) == sorted(before, key=before.get)
    assert "nothing to test" in refusal(capsys, "test", site, "--ckpt_path", new)


def test_the_clinical_model_is_not_fitted_on_the_test_cohort(run, phantoms, site, tmp_path, capsys):
    def aged(table, name, sign):
        def change(rows):
            shifts = {"benign": 0, "malignant": 20 * sign}
            return [r | {"age": 50 + int(r["patient"][-1]) + shifts[r["label"]]} for r in rows]

        return edited(table, tmp_path / name, change)

    age, opposite = ("--covariates", "age"), aged(site, "opposite.csv", -1)
    first = ("--data.cohort", aged(phantoms, "c.csv", 1), "--trainer.max_epochs", 1)
    thoraxnet("fit", *QUICK, *first, *age, "--out", tmp_path / "run")
    thoraxnet("test", opposite, "--ckpt_path", tmp_path / "run", *age, "--out", tmp_path / "tested")
    assert metrics_of(tmp_path / "tested")["comparators"]["clinical_score"]["auc"]["value"] == 0

    model = load_model(tmp_path / "run")
    before, new = model.predictor.infos, calibrate(model, first[1], out=tmp_path / "calibrated")
    assert model.predictor.infos == before
    again = load_model(new).test(opposite, out=tmp_path / "again", settings={"covariates": "age"})
    combined = [
        [float(row["combined_score"]) for row in rows_of(folder / "predictions.csv")]
        for folder in (tmp_path / "tested", again.folder)
    ]
    assert scores_of(again.folder) != scores_of(tmp_path / "tested")
    assert combined[1] == pytest.approx(combined[0], abs=1e-8)
    assert "no clinical model" in refusal(capsys, "test", opposite, "--ckpt_path", run, *age)
