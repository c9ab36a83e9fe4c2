import shutil

import pytest

from tests.support import refusal, scores_of, thoraxnet

PARAMS = "{setting: {binWidth: %d}, featureClass: {firstorder: , gldm: }}"


@pytest.fixture(scope="module")
def folder(ct_phantoms, tmp_path_factory):
    """Tables with bins of 5 and of 25, and a model that was trained on the second."""
    out = tmp_path_factory.mktemp("tables")
    for width in (5, 25):
        (params := out / f"{width}.yaml").write_text(PARAMS % width)
        thoraxnet("features", ct_phantoms, "--params", params, "--out", out / f"{width}.csv")
    given = ("--data.cohort", ct_phantoms, "--data.features", out / "25.csv")
    thoraxnet("fit", "--config", "radiomics_ensemble", *given, "--out", out / "run")
    return out


@pytest.fixture
def command(folder, ct_phantoms, tmp_path):
    given = ("--ckpt_path", folder / "run/best.ckpt", "--data.cohort", ct_phantoms)
    return "test", *given, "--out", tmp_path / "out"


def test_a_model_trained_on_a_table_scores_images(command, folder, tmp_path):
    thoraxnet(*command)
    assert scores_of(tmp_path / "out") == scores_of(folder / "run")


def test_other_settings_are_refused(command, folder, capsys):
    for option in (("--data.features", folder / "5.csv"), ("--data.params", folder / "5.yaml")):
        assert "binWidth 5, not 25" in refusal(capsys, *command, *option)


def test_a_table_that_was_copied_alone(command, folder, tmp_path, capsys):
    wrong, right = (shutil.copy(folder / name, tmp_path) for name in ("5.csv", "25.csv"))
    assert "binWidth about 5, not 25" in refusal(capsys, *command, "--data.features", wrong)
    thoraxnet(*command, "--data.features", right)
    assert scores_of(tmp_path / "out") == scores_of(folder / "run")
