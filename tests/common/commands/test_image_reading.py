import numpy as np
import pytest

from tests.support import QUICK, refusal, save, scores_of, speckle, table_file, thoraxnet


def patch(seed, side=50):
    return speckle(seed, side, side).astype(np.uint16) * 4


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """A model of 10-bit patches of 50 pixels."""
    folder, patients = tmp_path_factory.mktemp("patches"), range(20)
    images = [save(folder / f"{patient}.png", patch(patient)) for patient in patients]
    table = table_file(folder / "c.csv", patient=patients, image=images, label=[0, 1] * 10)
    thoraxnet(
        *("fit", *QUICK, "--trainer.max_epochs", 1, "--data.crop", "none"),
        *("--data.cohort", table, "--out", folder / "run"),
    )
    return folder / "run" / "best.ckpt"


def predict(checkpoint, folder, **images):
    paths = [save(folder / f"{name}.png", pixels) for name, pixels in images.items()]
    table = table_file(folder / "new.csv", patient=[*images], case=[*images], image=paths)
    return "predict", "--ckpt_path", checkpoint, "--data.cohort", table, "--out", folder / "out"


def test_a_hot_pixel_leaves_the_score_alone(checkpoint, tmp_path):
    white, hot = patch(99), patch(99)
    white[0, 0], hot[0, 0] = 1023, 1024
    thoraxnet(*predict(checkpoint, tmp_path, white=white, hot=hot, darker=white // 4))
    scores = scores_of(tmp_path / "out")
    assert scores["hot"] == scores["white"]
    assert scores["darker"] != scores["white"]


def test_a_model_of_patches_refuses_a_whole_slice(checkpoint, tmp_path, capsys):
    arguments = predict(checkpoint, tmp_path, slice=patch(99, 512))
    assert "512×512 pixels, but the model was trained on" in refusal(capsys, *arguments)
    thoraxnet(*arguments, "--data.crop", "[200,200,250,250]")
    assert [*scores_of(tmp_path / "out")] == ["slice"]
