import numpy as np
import pytest
from PIL import Image

from tests.support import SMALL, edited, refusal, rows_of, thoraxnet
from thoraxnet import load_model
from thoraxnet.data.images.boxes import BOX
from thoraxnet.data.images.pixels import bounding_box


def boxed(rows):
    """Keep one grey frame of each case, with a box in place of its mask."""
    return [
        row | dict(zip(BOX, bounding_box(np.array(Image.open(row["mask"])) > 0), strict=True))
        for row in rows
        if row["image"].endswith("gray_0.png")
    ]


def test_the_best_recipe_trains_on_boxes_and_scores_one_image(phantoms, tmp_path, capsys):
    both = edited(phantoms, tmp_path / "both.csv", boxed)
    table = edited(both, tmp_path / "boxes.csv", lambda rows: [r | {"mask": ""} for r in rows])
    run, recipe = tmp_path / "run", ("--config", "ebusnet", "--config", "ebusnet/best.yaml")
    thoraxnet("fit", *recipe, *SMALL, "--data.cohort", table, "--out", run)
    assert "learns from boxes" in capsys.readouterr().out
    tested = rows_of(run / "predictions.csv")[0]
    row = next(row for row in rows_of(both) if row["case"] == tested["case"])
    box = tuple(int(row[name]) for name in BOX)

    alone = load_model(run).predict(row["image"], box=np.array(box), allow_synthetic=True)
    assert alone[0]["score"] == pytest.approx(float(tested["score"]), abs=1e-4)
    command = ("predict", row["image"], "--ckpt_path", run, "--allow_synthetic", "true")
    thoraxnet(*command, "--data.box", ",".join(map(str, box)), "--out", tmp_path / "one")
    assert float(rows_of(tmp_path / "one/predictions.csv")[0]["score"]) == alone[0]["score"]
    assert "trained on boxes" in refusal(capsys, *command, "--data.mask", row["mask"])
    assert "it has no box" in refusal(capsys, *command)
