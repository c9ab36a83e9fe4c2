import cv2
import numpy as np
import pytest

from tests.support import save, speckle
from thoraxnet.data import fingerprints
from thoraxnet.data.check import check_cohort
from thoraxnet.data.cohort_table import read_cohort


def problems(folder, patients):
    names = sorted(path.name for path in folder.iterdir())
    lines = [f"{patient},{name},0" for patient, name in zip(patients, names, strict=True)]
    (folder / "c.csv").write_text("\n".join(["patient,image,label", *lines]))
    return check_cohort(read_cohort(folder / "c.csv"))


@pytest.mark.parametrize(
    ("name", "change", "kind"),
    [
        ("z.bmp", lambda p: np.dstack([p] * 3), "the same picture as"),
        ("z.jpg", lambda p: p, "a re-saved copy of"),
        ("z.png", lambda p: cv2.resize(p, (200, 150)), "a re-saved copy of"),
        ("z.png", lambda p: p // 2 + 9, "a re-saved copy of"),
    ],
)
def test_a_copy_under_another_patient_is_caught(tmp_path, monkeypatch, name, change, kind):
    monkeypatch.setattr(fingerprints, "BLOCK", 3)
    for number in range(7):
        save(tmp_path / f"{number}.png", speckle(number))
    save(tmp_path / name, change(speckle(1)))
    (problem,) = problems(tmp_path, "abcdefgh")
    assert (problem.row, problem.stops_run) == (9, True)
    assert f"{kind} '1.png' of patient 'b' in row 3" in problem.message


def test_one_patient_may_repeat_a_picture(tmp_path):
    for name in ("a.png", "b.png", "c.jpg"):
        save(tmp_path / name, speckle(0))
    assert problems(tmp_path, "aaa") == []


def test_the_same_outline_is_not_the_same_picture(tmp_path):
    disc = cv2.circle(np.full((128, 128), 60.0), (64, 64), 30, 200, -1)
    for number in range(20):
        noise = np.random.default_rng(number).normal(0, 10, disc.shape)
        save(tmp_path / f"{number}.png", (disc + noise).clip(0, 255).astype(np.uint8))
    assert problems(tmp_path, range(20)) == []


def test_a_scanners_screen_does_not_make_pictures_alike(tmp_path):
    screen = np.zeros((540, 960), np.uint8)
    for row in range(20, 540, 22):
        for column in (5, 120, 730, 840):
            cv2.putText(screen, f"GAIN {row}", (column, row), cv2.FONT_HERSHEY_PLAIN, 1, 220)
    fan = cv2.ellipse(np.zeros_like(screen), (480, 60), (400, 400), 90, -30, 30, 1, -1) > 0
    for number in range(8):
        save(
            tmp_path / f"{number}.png",
            np.where(fan, cv2.resize(speckle(number), (960, 540)), screen),
        )
    save(tmp_path / "z.jpg", cv2.imread(str(tmp_path / "0.png")))
    assert [problem.row for problem in problems(tmp_path, range(9))] == [10]
    assert check_cohort(read_cohort(tmp_path / "c.csv"), allow_similar=True) == []
