"""The audit of shortcuts, from the command line."""

import cv2
import numpy as np
import pytest

from tests.support import QUICK, metrics_of, refusal, rows_of, save, speckle, table_file, thoraxnet

NAMES, LABELS = [f"p{n}" for n in range(40)], np.arange(40) % 2


def cohort(folder, marked, seed=0):
    for number, (name, label) in enumerate(zip(NAMES, LABELS, strict=True)):
        frame = speckle(seed + number)
        if marked and label:
            cv2.drawMarker(frame, (60, 50), 255, markerSize=11)
        save(folder / f"{name}.png", frame)
    patients, images = [f"{seed}{name}" for name in NAMES], [f"{name}.png" for name in NAMES]
    return table_file(folder / "cohort.csv", patient=patients, image=images, label=LABELS)


def shortcut_auc(run):
    return metrics_of(run)["comparators"]["shortcut_score"]["auc"]["value"]


def test_callipers_stop_training_unless_allowed_and_are_then_a_baseline(tmp_path, capsys):
    fit = ("fit", *QUICK, "--trainer.max_epochs", 1, "--data.cohort", cohort(tmp_path, marked=True))
    message = refusal(capsys, *fit, "--out", tmp_path / "run")
    assert "callipers" in message
    assert "--data.allow_shortcuts true" in message
    thoraxnet(*fit, "--data.allow_shortcuts", "true", "--out", tmp_path / "run")
    assert shortcut_auc(tmp_path / "run") == 1
    assert "--data.allow_shortcuts true" in (tmp_path / "run/report.html").read_text()

    test = ("test", "--ckpt_path", tmp_path / "run/best.ckpt")
    thoraxnet(*test, "--out", tmp_path / "again")
    first, again = (rows_of(tmp_path / name / "predictions.csv") for name in ("run", "again"))
    assert [row["shortcut_score"] for row in again] == [row["shortcut_score"] for row in first]
    clean = cohort(tmp_path / "clean", marked=False, seed=100)
    thoraxnet(*test, "--data.cohort", clean, "--out", tmp_path / "external")
    assert shortcut_auc(tmp_path / "external") < 0.75
    assert "--data.allow_shortcuts true" in (tmp_path / "external/report.html").read_text()


@pytest.mark.parametrize("column", ["row", "code"])
def test_a_telling_column_stops_training(tmp_path, capsys, column):
    labels = np.sort(LABELS)
    telling = {"row": np.arange(40), "code": np.where(labels, 162, 212)}
    noise = np.random.default_rng(0).normal(size=40)
    columns = {"case": NAMES, "patient": NAMES, "label": labels, "noise": noise}
    table = table_file(tmp_path / "t.csv", **columns, **{column: telling[column]})
    message = refusal(capsys, "fit", "--config", "radiomics_ensemble", "--data.features", table)
    assert f"the column {column!r}" in message
