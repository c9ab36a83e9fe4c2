import shutil

import pytest
from PIL import Image

from tests.support import edited, metrics_of, refusal, rows_of, scores_of, thoraxnet
from thoraxnet.data.phantoms.ultrasound import write_phantoms


def score(command, run, out, *options):
    thoraxnet(command, "--ckpt_path", run / "best.ckpt", "--out", out, *options)
    return out


def test_the_checkpoint_alone_repeats_the_run(run, tmp_path):
    tested = score("test", run, tmp_path / "test", "--config", "ebusnet")
    assert scores_of(tested) == scores_of(run)
    assert metrics_of(tested)["sensitivity"] == metrics_of(run)["sensitivity"]
    assert scores_of(score("predict", run, tmp_path / "predict")) == scores_of(run)
    validated = score("validate", run, tmp_path / "validate")
    rows = zip(rows_of(validated / "predictions.csv"), rows_of(run / "validation.csv"), strict=True)
    assert all(again.items() >= first.items() for again, first in rows)


def test_predict_scores_all_of_a_cohort_with_no_labels(run, phantoms, tmp_path):
    table = edited(phantoms, tmp_path / "c.csv", lambda rows: [r | {"label": ""} for r in rows])
    shutil.copy(run / "best.ckpt", tmp_path)
    scores = scores_of(score("predict", tmp_path, tmp_path / "out", "--data.cohort", table))
    assert len(scores) == 39
    assert {case: scores[case] for case in scores_of(run)} == pytest.approx(
        scores_of(run), abs=1e-5
    )


def test_training_pictures_are_left_out_under_any_name(run, phantoms, tmp_path):
    def renamed(rows):
        return [row | {"patient": "x" + row["patient"]} for row in rows]

    table = edited(phantoms, tmp_path / "c.csv", renamed)
    out = score("test", run, tmp_path / "out", "--data.cohort", table)
    assert scores_of(out) == scores_of(run)
    assert len(rows_of(out / "excluded.csv")) == 39 - len(scores_of(run))


def test_shared_names_need_the_users_word(run, tmp_path, capsys):
    def same_names(rows):
        return [row | {"patient": row["patient"].replace("phantom1", "phantom0")} for row in rows]

    other = write_phantoms(tmp_path / "other", patients=36, frames=1, seed=1)
    cohort = ("--data.cohort", edited(other, tmp_path / "c.csv", same_names))
    assert "--same_patients" in refusal(capsys, "test", "--ckpt_path", run / "best.ckpt", *cohort)
    apart = score("test", run, tmp_path / "apart", *cohort, "--same_patients", "false")
    same = score("test", run, tmp_path / "same", *cohort, "--same_patients", "true")
    assert "In external validation on 39 cases" in (apart / "report.html").read_text()
    assert metrics_of(apart)["threshold"] == metrics_of(run)["threshold"]
    assert "external" not in (same / "report.html").read_text()
    assert (len(scores_of(apart)), len(scores_of(same))) == (39, len(scores_of(run)))


def test_a_cohort_may_lack_one_of_the_models_modes(run, phantoms, tmp_path):
    table = edited(
        phantoms, tmp_path / "c.csv", lambda rows: [r for r in rows if r["mode"] != "gray"]
    )
    out = score("test", run, tmp_path / "out", "--data.cohort", table)
    assert {row["missing_modes"] for row in rows_of(out / "predictions.csv")} == {"gray"}


def test_an_option_that_contradicts_the_checkpoint_is_refused(run, capsys):
    message = refusal(capsys, "test", "--ckpt_path", run / "best.ckpt", "--data.image_size", 64)
    assert "--data.image_size is 64, but the checkpoint was trained with 32" in message


def test_a_data_option_without_its_prefix_is_spelled_out(run, capsys):
    message = refusal(capsys, "predict", "a.png", "--ckpt_path", run, "--mask", "m.png")
    assert "write --data.mask" in message


def test_re_saved_training_pictures_are_no_external_cohort(run, phantoms, tmp_path):
    def exported(rows):
        for number, row in enumerate(rows):
            Image.open(row["image"]).save(tmp_path / f"{number}.jpg", quality=90)
            row |= {"patient": "x" + row["patient"], "image": f"{number}.jpg"}
        return rows

    table = edited(phantoms, tmp_path / "c.csv", exported)
    out = score("test", run, tmp_path / "out", "--data.cohort", table)
    assert scores_of(out).keys() == scores_of(run).keys()


def test_predictions_of_training_cases_make_no_report(run, phantoms, tmp_path, capsys):
    out = score("predict", run, tmp_path / "out", "--data.cohort", phantoms)
    splits = [
        [row["split"] for row in rows_of(path)]
        for path in (out / "predictions.csv", run / "splits.csv")
    ]
    assert splits[0] == splits[1]
    assert "'train' rows" in refusal(capsys, "report", out, "--out", tmp_path / "report")


@pytest.mark.parametrize("command", ["predict", "test"])
def test_a_model_of_phantoms_is_refused_for_real_images(run, phantoms, tmp_path, capsys, command):
    real = edited(phantoms, tmp_path / "c.csv", lambda rows: [r | {"synthetic": ""} for r in rows])
    scoring = (command, "--ckpt_path", run, "--data.cohort", real, "--out", tmp_path / "out")
    assert "--allow_synthetic true" in refusal(capsys, *scoring)
    thoraxnet(*scoring, "--allow_synthetic", "true")
    assert (tmp_path / "out/SYNTHETIC.txt").exists()


def test_a_model_of_pictures_is_refused_for_scans(run, ct_phantoms, tmp_path, capsys):
    table = edited(
        ct_phantoms, tmp_path / "c.csv", lambda rows: [r | {"mode": "gray"} for r in rows]
    )
    message = refusal(capsys, "predict", "--ckpt_path", run, "--data.cohort", table)
    assert "is a CT volume in Hounsfield units, but the model reads an 8-bit image" in message
