"""A case that is unlike the training cases keeps its score, and gets no call."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from benchmarks.other_images import blanks, noises, screenshots
from benchmarks.unfamiliar import cross_validated, judged
from tests.support import ROOT, edited, metrics_of, rows_of, save, speckle, table_file, thoraxnet
from thoraxnet import load_model
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.loading.images import read_images
from thoraxnet.common.loading.measures import unfamiliar_cases
from thoraxnet.common.stats.familiarity import Familiar
from thoraxnet.common.training.checkpoints import load_checkpoint, save_checkpoint
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.images.boxes import rectangle
from thoraxnet.data.images.texture import TEXTURE, frame_texture, texture_of
from thoraxnet.data.phantoms.ultrasound import SCREEN


@pytest.fixture(scope="module")
def mixed_table(phantoms, tmp_path_factory):
    """A phantom, and then a blank frame, noise and a screenshot."""
    folder, rng = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    others = [blanks(SCREEN)[0], noises(rng, SCREEN)[0], screenshots(rng, SCREEN)[0]]
    images = [phantoms.parent / rows_of(phantoms)[0]["image"]]
    images += [save(folder / f"{n}.png", pixels) for n, pixels in enumerate(others)]
    columns = {"mode": ["gray"] * 4, "synthetic": ["true"] * 4}
    return table_file(folder / "c.csv", patient=[*"abcd"], case=[*"abcd"], image=images, **columns)


def test_the_table_and_the_terminal_give_a_score_and_no_call(run, mixed_table, tmp_path, capsys):
    thoraxnet("predict", mixed_table, "--ckpt_path", run, "--out", tmp_path / "out")
    rows, said = rows_of(tmp_path / "out/predictions.csv"), capsys.readouterr().out
    assert [row["unfamiliar"] for row in rows] == ["false", "true", "true", "true"]
    called = ("benign", "malignant")[float(rows[0]["score"]) >= float(rows[0]["threshold"])]
    assert [row["call"] for row in rows] == [called, "", "", ""]
    assert f"b: {float(rows[1]['score']):.3f}, unfamiliar, so no call" in said
    assert said.count("called") == 1
    assert "Unfamiliar: 3 of 4 cases" in said


def test_an_ensemble_gives_its_range(run, mixed_table, tmp_path):
    for number, intercept in enumerate((-1.0, 2.0)):
        checkpoint = load_checkpoint(run / "best.ckpt")
        checkpoint["card"]["point"] |= {"slope": 0.0, "intercept": intercept}
        save_checkpoint(checkpoint, tmp_path / f"fold-{number}/best.ckpt")
    shutil.copy(run / "metrics.json", tmp_path)
    rows = load_model(tmp_path).predict(mixed_table)
    assert [row["unfamiliar"] for row in rows] == [False, True, True, True]
    ends = [rows[0]["score_min"], rows[0]["score_max"]]
    assert ends == pytest.approx([1 / (1 + np.e), 1 / (1 + np.e**-2)])


def test_a_stored_model_with_no_summary_calls_every_case(mixed_table):
    rows = load_model(ROOT / "tests/stored/format2/run").predict(mixed_table)
    assert all(row["unfamiliar"] is None and row["call"] for row in rows)


def test_metrics_count_unfamiliar_cases(run, phantoms, tmp_path):
    tested = rows_of(run / "predictions.csv")
    assert {row["unfamiliar"] for row in tested} == {"false"}
    rng = np.random.default_rng(0)

    def spoil(rows):
        for n, row in enumerate(rows):
            if row["case"] == tested[0]["case"] and row["mode"] == "doppler":
                row["image"] = save(
                    tmp_path / f"{n}.png", rng.integers(256, size=SCREEN, dtype="u1")
                )
        return rows

    table, out = edited(phantoms, tmp_path / "c.csv", spoil), tmp_path / "out"
    thoraxnet("test", table, "--ckpt_path", run, "--same_patients", "true", "--out", out)
    assert [row["unfamiliar"] for row in rows_of(out / "predictions.csv")].count("true") == 1
    assert metrics_of(out)["cases"]["value"] == len(tested)
    assert f"Unfamiliar: 1 of {len(tested)} cases" in (out / "report.html").read_text()


def test_the_summary_is_too_small_to_hold_an_image(run):
    summaries = load_checkpoint(run / "best.ckpt")["card"]["familiar"]
    assert sorted(summaries) == ["doppler", "elastography", "gray"]
    assert len(json.dumps(summaries["gray"])) < 4000


def test_the_distance_is_that_of_mahalanobis():
    rng = np.random.default_rng(0)
    covariance = np.array([[4, 1.5], [1.5, 1]])
    summary = Familiar.fit(rng.multivariate_normal([5, 0], covariance, 20_000), [0.5, 0.1])
    inverse = np.linalg.inv(covariance + np.diag([0.5, 0.1]) ** 2)
    expected = mahalanobis([8, -1], [5, 0], inverse) / np.sqrt(2)
    assert summary.distances(np.array([[8, -1]])) == pytest.approx([expected], rel=0.03)


def test_features_count_in_their_own_units_and_gaps_do_not_count():
    rng, units = np.random.default_rng(0), np.logspace(-6, 9, 200)
    train, test = rng.lognormal(0, 0.5, (2, 100, 200)) * units
    train[:, 0], train[:, 1], test[:, 2] = np.nan, 7, np.inf
    summary = Familiar.fit(train)
    assert (summary.distances(test) < summary.limit).all()
    assert (summary.distances(test * 4) > summary.limit).all()


@given(st.integers(1, 400), st.integers(1, 400), st.integers(0, 255), st.integers(0, 1))
def test_any_frame_has_a_finite_texture(height, width, level, is_noisy):
    noise = np.random.default_rng(0).integers(256, size=(height, width)) * is_noisy
    assert np.isfinite(frame_texture((level + noise).astype(np.uint8))).all()


def test_a_scan_inside_a_screenshot_counts_only_if_the_lesion_is_marked_on_it():
    page, scan = np.full((400, 600), 255, np.uint8), speckle(0, 200, 260)
    page[20:220, 20:280] = scan
    summary = Familiar.fit(np.array([frame_texture(scan)]), [*TEXTURE.values()])
    on, off = (rectangle(box, page.shape) for box in ((90, 90, 150, 150), (400, 300, 460, 360)))
    distances = summary.distances(np.array([frame_texture(page, lesion) for lesion in (on, off)]))
    assert distances[0] < summary.limit < distances[1]


def test_ct_squares(ct_phantoms):
    inputs = read_images(read_cohort(ct_phantoms), ImageSettings(image_size=32), None)
    models, own = cross_validated(inputs)
    assert own["unfamiliar"] <= 1
    others = [blanks((32, 32))[0], noises(np.random.default_rng(0), (32, 32))[0]]
    assert judged(models, map(texture_of, others)) == {"unfamiliar": 2, "of": 2}


def test_real_ultrasound_passes_and_nothing_else_does(real_data):
    def read(name, step):
        cohort = read_cohort(Path(real_data, name, "cohort.csv"))
        return read_images(replace(cohort, cases=cohort.cases[::step]), settings, None)

    settings = ImageSettings(image_size=32)
    models, own = cross_validated(read("breast_usg", 5))
    assert own["unfamiliar"] <= 0.02 * own["of"]
    uclm = read("bus_uclm_two_modes", 2)
    by_mode = [dict.fromkeys(uclm.frames, *model.values()) for model in models]
    assert unfamiliar_cases(uclm, np.arange(len(uclm.cases)), by_mode).mean() <= 0.2
    rng = np.random.default_rng(0)
    others = [*blanks(), *noises(rng, (240, 320)), *screenshots(rng)]
    assert judged(models, map(frame_texture, others))["unfamiliar"] == len(others)
