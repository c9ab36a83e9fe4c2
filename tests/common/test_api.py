import shutil

import pytest

import thoraxnet
from tests.support import rows_of, save, scores_of, speckle
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.cohort.loose_images import loose_cohort


def test_a_run_its_predictions_and_a_comparison(run, phantoms):
    loaded = thoraxnet.load_run(run)
    assert {row["case"]: row["score"] for row in loaded.predictions} == scores_of(run)
    again = {row["case"]: row["score"] for row in thoraxnet.predict(loaded, phantoms)}
    assert len(again) == len(thoraxnet.read_cohort(phantoms).cases)
    assert {case: again[case] for case in scores_of(run)} == pytest.approx(scores_of(run), abs=1e-5)
    assert thoraxnet.compare(loaded, run / "predictions.csv")["pairs"][0]["auc_difference"] == 0
    with pytest.raises(thoraxnet.InputError, match="not a finished run"):
        thoraxnet.load_run(phantoms.parent)


def test_a_folders_files_make_cases_by_their_names(run, phantoms, tmp_path):
    for row in rows_of(phantoms)[:12:2]:
        shutil.copy(phantoms.parent / row["image"], tmp_path / f"{row['case']}_{row['mode']}.png")
    shutil.copy(phantoms.parent / row["mask"], tmp_path / f"{row['case']}_gray_mask.png")
    found = thoraxnet.predict(run, tmp_path, allow_synthetic=True)
    assert [row["case"] for row in found] == ["phantom0-0000a", "phantom0-0001a"]
    assert not any(row.get("missing_modes") for row in found)


def test_a_cohort_that_was_read_can_be_scored(run, phantoms):
    cohort = thoraxnet.read_cohort(phantoms, filter="patient=phantom0-0009")
    assert [row["label"] for row in thoraxnet.predict(run, cohort, filter=None)] == [1, 0]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["gray.png", "doppler.png"], ["P01"]),
        (["images/a.png", "masks/a.png", "b_tumor.png"], ["b_tumor.png", "images/a.png"]),
        (["a.png", "GT/b.png"], "no image goes with it"),
        (["a.png", "b_mask.png"], "no image goes with it"),
        (["a.png", "b_gray.png"], "none in 'a.png'"),
    ],
)
def test_no_file_of_a_folder_is_lost_or_misread(tmp_path, names, expected):
    for name in names:
        save(tmp_path / "P01" / name, speckle(0))
    if isinstance(expected, str):
        with pytest.raises(thoraxnet.InputError, match=expected):
            loose_cohort(tmp_path / "P01", Layout())
    else:
        assert [case.name for case in loose_cohort(tmp_path / "P01", Layout()).cases] == expected


def test_features(ct_phantoms):
    cohort = thoraxnet.read_cohort(ct_phantoms, filter="patient=phantom0-0009")
    found = thoraxnet.extract_features(cohort)
    assert (found.cases, found.values.shape) == (["phantom0-0009a", "phantom0-0009b"], (2, 1051))
