import shutil

import cv2
import numpy as np
import pytest

from benchmarks.copy_kinds import KINDS, trimmed, with_callipers
from tests.support import save, speckle, table_file, thoraxnet
from thoraxnet.data.cohort import survey as surveying
from thoraxnet.data.cohort.copies import DISAGREE, copy_sets, group_copies
from thoraxnet.data.cohort.copies_search import find_copies
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.survey import SurveyedFrame, survey
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.landmarks import Landmarks, find_landmarks
from thoraxnet.data.images.scan_area import scan_outline


def scan(seed):
    return cv2.resize(speckle(seed), (400, 300), interpolation=cv2.INTER_CUBIC)


def landmarks(frame):
    return find_landmarks(frame, scan_outline(frame))


def table_of(folder, frames, patients, labels=None, **columns):
    names = [save(folder / f"{n}.bmp", frame).name for n, frame in enumerate(frames)]
    labels = labels or "0" * len(names)
    return table_file(folder / "c.csv", patient=patients, image=names, label=labels, **columns)


def grouped(table, allow_similar=False, **options):
    cohort = read_cohort(table)
    sets = copy_sets(cohort, survey(cohort, None), allow_similar=allow_similar)
    return group_copies(cohort, sets, **options)[0]


def left_out(cohort):
    return [case.name for case, reason in cohort.left_out if reason == DISAGREE]


@pytest.fixture(scope="module")
def originals():
    """As a checkpoint keeps them."""
    return [Landmarks.from_text(landmarks(scan(n)).sampled().to_text()) for n in range(6)]


@pytest.mark.parametrize("change", KINDS)
def test_each_kind_of_copy_is_found(originals, change):
    copy = landmarks(change(scan(3), np.random.default_rng(0)))
    assert find_copies([*originals, copy], range(7)) == [0, 1, 2, 3, 4, 5, 3]


def test_a_scanners_text_makes_no_copy_and_hides_none():
    text = np.zeros((540, 960), np.uint8)
    for row in range(20, 540, 22):
        for column in (5, 120, 730, 840):
            cv2.putText(text, f"GAIN {row}", (column, row), cv2.FONT_HERSHEY_PLAIN, 1, 220)
    for row in (300, 340, 380):
        cv2.putText(text, "RIGHT 4R 12 mm", (360, row), cv2.FONT_HERSHEY_PLAIN, 1.8, 255, 3)
    fan = cv2.ellipse(np.zeros_like(text), (480, 60), (400, 400), 90, -30, 30, 1, -1)
    screens = [
        np.maximum(fan * cv2.resize(speckle(n, 135, 240), (960, 540)), text) for n in range(12)
    ]
    frames = [landmarks(screen) for screen in (*screens, screens[5][70:450, 290:660])]
    assert find_copies(frames, range(13)) == [*range(12), 5]


def test_marks_all_over_a_scan_make_no_copy():
    marks = with_callipers(np.zeros((300, 400), np.uint8), np.random.default_rng(0))
    cv2.rectangle(marks, (60, 40), (330, 200), 255, 2)
    for row in range(130, 270, 30):
        cv2.putText(marks, "UPPER OUTER QUADRANT", (8, row), cv2.FONT_HERSHEY_PLAIN, 1.8, 255, 2)
    frames = [landmarks(np.maximum(scan(n) // 3, marks)) for n in range(8)]
    assert find_copies(frames, range(8)) == [*range(8)]


def test_round_lesions_are_no_copies():
    rng, frames = np.random.default_rng(0), []
    for _ in range(40):
        axes, angle = rng.integers(20, 40, 2).tolist(), rng.uniform(0, 180)
        lesion = cv2.ellipse(np.full((128, 128), 120.0), (64, 64), axes, angle, 0, 360, 20, -1)
        noise = rng.normal(0, rng.choice([0, 1, 3, 8]), lesion.shape)
        frames.append((cv2.GaussianBlur(lesion, (0, 0), 2) + noise).clip(5, 255).astype(np.uint8))
    assert find_copies([*map(landmarks, frames)], range(40)) == [*range(40)]


@pytest.mark.parametrize("shape", [(1, 2), (2, 900), (900, 2), (7, 7)])
def test_a_sliver_has_no_keypoints(shape):
    frame = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    assert find_copies([landmarks(frame), landmarks(frame[::-1])], range(2)) == [0, 1]


def test_phantoms_stay_apart(phantoms):
    assert grouped(phantoms).copy_groups == {}


def test_a_chain_of_copies_is_one_group(tmp_path):
    frames = [scan(0), scan(0)[9:, 5:], scan(1), scan(1)[:, ::-1], scan(2), scan(3), scan(3)]
    table = table_of(tmp_path, frames, "cbbadef")
    assert grouped(table).copy_groups == {"a": "a", "b": "a", "c": "a", "e": "e", "f": "e"}
    assert grouped(table, allow_similar=True).copy_groups == {"e": "e", "f": "e"}


def test_copies_whose_labels_disagree_are_left_out(tmp_path):
    frames = [scan(0), scan(0)[9:], scan(0)[:, 9:], scan(1), scan(2)]
    table = table_of(tmp_path, frames, "abcbc", "00101")
    cohort = grouped(table)
    assert left_out(cohort) == ["0.bmp", "1.bmp", "2.bmp"]
    assert cohort.copy_groups == {"b": "b", "c": "b"}
    assert left_out(grouped(table, by_label=False)) == []


def test_one_patient_may_have_two_lesions_in_an_image(tmp_path):
    masks = [save(tmp_path / f"m{n}.png", np.eye(300, 400, n, np.uint8)).name for n in range(2)]
    frames = [scan(0), scan(0), scan(1), scan(1), scan(2), scan(2)[9:]]
    cohort = grouped(table_of(tmp_path, frames, "aabbcc", "010101", mask=[*masks, *[""] * 4]))
    assert (left_out(cohort), cohort.copy_groups) == (["2.bmp", "3.bmp"], {})


def test_boxes_tell_two_lesions_in_a_copied_image_apart(tmp_path):
    edges = {"left": "1511", "top": "1111", "right": "4944", "bottom": "4444"}
    cohort = grouped(
        table_of(tmp_path, [scan(0), scan(0), scan(1), scan(1)], "aabb", "0101", **edges)
    )
    assert left_out(cohort) == ["2.bmp", "3.bmp"]


def test_blank_images_are_no_copies(tmp_path):
    assert grouped(table_of(tmp_path, [scan(0) * 0] * 2, "ab")).copy_groups == {}


def test_scans_are_matched_by_digest_and_lesions_by_position(tmp_path):
    for name in ("a.nii", "b.nii", "c.nii"):
        (tmp_path / name).write_text("never read")
    table = table_file(
        tmp_path / "c.csv",
        patient="ppqqrs",
        case="ABCDEF",
        image=[f"{name}.nii" for name in "aabbcc"],
        label="011101",
        x="121212",
        y="0" * 6,
        z="0" * 6,
    )
    cohort = read_cohort(table)
    digests = [
        SurveyedFrame(cohort.rows[n], digest) for n, digest in ((0, "1"), (2, "1"), (4, "2"))
    ]
    cohort, _ = group_copies(cohort, copy_sets(cohort, survey(cohort, None), digests))
    assert left_out(cohort) == ["A", "C"]
    assert cohort.copy_groups == {"p": "p", "q": "p", "r": "r", "s": "r"}


def test_a_folder_of_many_series_does_not_join_its_patients(tmp_path):
    table = table_file(
        tmp_path / "c.csv", patient="pqr", case="ABC", image=["dicom"] * 3, label="000"
    )
    (tmp_path / "dicom").mkdir()
    cohort = read_cohort(table)
    digests = map(SurveyedFrame, cohort.rows, "121")
    cohort, _ = group_copies(cohort, copy_sets(cohort, survey(cohort, None), digests))
    assert cohort.copy_groups == {"p": "p", "r": "p"}


def test_only_new_and_changed_files_are_opened(tmp_path, monkeypatch):
    table = table_of(tmp_path, [scan(n) for n in range(3)], "abc")
    before = survey(read_cohort(table), tmp_path / "cache")
    opened, read_frames = [], surveying.read_frames
    monkeypatch.setattr(surveying, "read_frames", lambda p: opened.append(p.name) or read_frames(p))
    save(tmp_path / "1.bmp", scan(9)[:200])
    shutil.copy(tmp_path / "0.bmp", tmp_path / "new.bmp")
    table_file(table, patient="dcba", image=["new.bmp", "2.bmp", "1.bmp", "0.bmp"], label="0000")
    after = survey(read_cohort(table), tmp_path / "cache")
    assert sorted(opened) == ["1.bmp", "new.bmp"]
    assert (after.traits[5], after.traits[4]["height"]) == (before.traits[2], 200)


def test_a_damaged_cache_is_named(tmp_path):
    cohort = read_cohort(table_of(tmp_path, [scan(0)], "a"))
    survey(cohort, tmp_path)
    next(tmp_path.rglob("*.sqlite")).write_text("damaged" * 99)
    with pytest.raises(InputError, match=r"records.sqlite cannot be used.*--data.cache_dir"):
        survey(cohort, tmp_path)


def test_check_names_copies_and_stops_only_where_a_split_parts_them(tmp_path, capsys):
    frames = [*map(scan, range(6)), trimmed(scan(0), np.random.default_rng(0))]
    splits = ["train"] * 2 + ["val"] * 2 + ["test"] * 2
    thoraxnet("check", table_of(tmp_path, frames, "abcdefg", "0101010", split=[*splits, "train"]))
    said = capsys.readouterr().out
    assert "copies: '0.bmp' of patient 'a' in row 2, '6.bmp' of patient 'g' in row 8" in said
    assert said.endswith("0 errors, 1 warning\n")
    assert "Modes" not in said
    with pytest.raises(SystemExit):
        thoraxnet(
            "check", table_of(tmp_path, frames, "abcdefg", "0101010", split=[*splits, "test"])
        )
    assert "row 8: patient 'g' shares an image with patient 'a'" in capsys.readouterr().out


def test_check_needs_no_default_cache(tmp_path, monkeypatch, capsys):
    table = table_of(tmp_path, [scan(0), scan(0)[9:]], "ab")
    monkeypatch.setattr(
        "thoraxnet.data.storage.files.user_cache_path", lambda *_, **__: table / "cache"
    )
    thoraxnet("check", table)
    assert "copies: '0.bmp'" in capsys.readouterr().out


def test_check_says_a_shared_fault_once(tmp_path, capsys):
    names = [f"{number}.png" for number in range(1097)]
    table = table_file(tmp_path / "c.csv", patient=names, image=names, label="01" * 548 + "0")
    with pytest.raises(SystemExit):
        thoraxnet("check", table)
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "does not exist" in line]
    assert "1,097 rows" in line


def test_real_patients_stay_apart(real_data):
    assert grouped(real_data / "bus_uclm_two_modes/cohort.csv").copy_groups == {}
