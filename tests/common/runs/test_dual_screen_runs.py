import numpy as np
import pytest
from PIL import Image

from tests.support import QUICK, edited, rows_of, save, scores_of, thoraxnet
from thoraxnet import predict

PANES = ("gray", "elastography")


def test_a_dual_screen_phantom_gives_the_scores_of_its_panes_in_separate_files(phantoms, tmp_path):
    def first_frames(rows):
        return [row for row in rows if row["mode"] in PANES and row["image"].endswith("_0.png")]

    def joined(rows):
        dual = []
        for grey, colour in zip(rows[::2], rows[1::2], strict=True):
            panes = [np.array(Image.open(row["image"]).convert("RGB")) for row in (grey, colour)]
            image = save(tmp_path / f"{grey['case']}.png", np.hstack(panes))
            dual.append(grey | {"image": image, "mode": "", "mask": ""})
        return dual

    apart = edited(phantoms, tmp_path / "apart.csv", first_frames)
    dual = edited(apart, tmp_path / "dual.csv", joined)
    quick = (*QUICK, "--trainer.max_epochs", 1)
    thoraxnet("fit", *quick, "--data.cohort", apart, "--out", tmp_path / "apart")
    options = ("--data.cohort", dual, "--data.panes", ",".join(PANES))
    thoraxnet("fit", *quick, *options, "--out", tmp_path / "dual")
    scores = scores_of(tmp_path / "dual")
    assert scores == scores_of(tmp_path / "apart")

    row = next(row for row in rows_of(dual) if row["case"] in scores)
    (alone,) = predict(tmp_path / "dual", row["image"], allow_synthetic=True)
    assert alone["score"] == pytest.approx(scores[row["case"]], abs=1e-5)
