import subprocess
import sys

import pytest
import yaml

from tests.support import QUICK, ROOT, edited, refusal, rows_of, thoraxnet


@pytest.mark.parametrize(
    "command", ["--help", "fit --help", "check {}", "prepare --help", "report {run} --out {out}"]
)
def test_light_commands_import_no_torch(command, phantoms, run, tmp_path):
    arguments = [word.format(phantoms, run=run, out=tmp_path) for word in command.split()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", ROOT / "cli.py", *arguments], capture_output=True
    )
    assert done.returncode == 0
    assert b"thoraxnet.common.commands.main" in done.stderr
    assert b" torch" not in done.stderr


def test_check_lists_every_problem_with_its_row(phantoms, tmp_path, capsys):
    def damaged(rows):
        rows[0]["label"] = "unsure"
        rows[7]["image"] = "lost.png"
        rows[9]["mask"] = str(phantoms)
        rows[30]["image"] = rows[20]["image"]
        return rows[:-2]

    with pytest.raises(SystemExit) as stop:
        thoraxnet("check", edited(phantoms, tmp_path / "c.csv", damaged))
    assert stop.value.code == 1
    said = capsys.readouterr().out
    for part in (
        "row 2: label 'unsure'",
        "row 9: image",
        "row 11: mask",
        "in row 32",
        "lacks 'elast",
    ):
        assert part in said
    assert said.endswith("3 errors, 2 warnings\n")


def test_prepare_then_check(tmp_path, capsys):
    thoraxnet("prepare", "phantom", "--out", tmp_path, "--patients", 8, "--frames", 1)
    thoraxnet("check", tmp_path / "cohort.csv")
    assert "24 images; 8 cases of 8 patients (4 benign, 4 malignant)" in capsys.readouterr().out


def test_a_printed_config_keeps_the_full_recipe(capsys):
    with pytest.raises(SystemExit) as stop:
        thoraxnet("fit", "--config", "ebusnet", "--model.lr", 0.01, "--print_config")
    assert not stop.value.code
    config = yaml.safe_load(capsys.readouterr().out)
    assert config["data"]["init_args"]["image_size"] == 224
    assert config["model"]["init_args"]["lr"] == 0.01


def test_stacked_files_and_options_beat_the_phantom_settings(phantoms, tmp_path, monkeypatch):
    monkeypatch.setattr("thoraxnet.common.loading.cohorts.default_phantoms", lambda *_: phantoms)
    (tmp_path / "short.yaml").write_text("trainer:\n  max_epochs: 1\n")
    configs = ("--config", "papers/ebusnet/config.yaml", "--config", tmp_path / "short.yaml")
    options = ("--data.image_size", 16, "--data.modes", "gray")
    thoraxnet("fit", *options, *configs, "--out", tmp_path / "out")
    config = yaml.safe_load((tmp_path / "out" / "config.yaml").read_text())
    assert (config["trainer"]["max_epochs"], config["data"]["init_args"]["image_size"]) == (1, 16)


@pytest.mark.parametrize(
    ("modes", "epochs", "lr"), [("gray", 150, 0.005), ("[gray,doppler]", 450, 0.004)]
)
def test_a_cohort_gets_the_papers_recipe(phantoms, tmp_path, modes, epochs, lr):
    options = ("--data.modes", modes, "--trainer.max_steps", 1, "--data.batch_size", 2)
    thoraxnet("fit", "--config", "ebusnet", "--data.cohort", phantoms, "--out", tmp_path, *options)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (config["trainer"]["max_epochs"], config["data"]["init_args"]["image_size"]) == (
        epochs,
        224,
    )
    log = rows_of(tmp_path / "logs/version_0/metrics.csv")
    assert [float(row["train/lr"]) for row in log if row["train/lr"]] == [pytest.approx(lr)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--config", "ebus"), "neither a file nor a paper: 'dcef'"),
        (("--data.cohort", "nowhere.csv"), "nowhere.csv does not exist"),
        (("--data.modes", "ct"), "'ct', but"),
        (("--data.image_size", 3), "data.image_size is 3, but must be 16 to 2048"),
        (("--data.batch_size", "many"), "many"),
        (("--data.colour", 1), "colour"),
        (("--data.albumentations", "nowhere:x"), "cannot be loaded"),
        (("--trainer.precision", "64"), "bf16-mixed"),
        (("--trainer.accelerator", "abacus"), "abacus"),
        (("--model.lr", 1e30), "not finite"),
    ],
)
def test_bad_input_gets_one_message(phantoms, capsys, options, message):
    assert message in refusal(capsys, "fit", *QUICK, "--data.cohort", phantoms, *options)


def test_an_error_in_a_worker_has_no_traceback(phantoms, tmp_path, capsys, monkeypatch):
    (tmp_path / "too_wide.py").write_text("import albumentations as A\ncrop = A.RandomCrop(64, 64)")
    monkeypatch.chdir(tmp_path)
    options = ("--data.albumentations", "too_wide:crop", "--data.num_workers", 1)
    assert "fails on an image" in refusal(
        capsys, "fit", *QUICK, "--data.cohort", phantoms, *options
    )
