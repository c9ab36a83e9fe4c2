import numpy as np
import pytest

from tests.support import save, speckle
from thoraxnet.data.cohort_table import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.folder import import_folder
from thoraxnet.data.masks import read_mask


@pytest.fixture
def imported(tmp_path):
    def imported(*names, **options):
        for number, name in enumerate(names):
            save(tmp_path / "in" / name, np.eye(8, k=number, dtype=np.uint8))
        return import_folder(tmp_path / "in", tmp_path / "out", **options)

    return imported


def patients(result):
    return [row.patient for row in read_cohort(result.table).rows]


def test_flat_class_folders_with_masks(imported):
    result = imported(
        "Benign/benign (1).png",
        "Benign/benign (1)_mask.png",
        "Benign/benign (1)_mask_1.png",
        "Benign/benign (2).png",
        "malignant/malignant (1).png",
        "masks/malignant/malignant (1).png",
        "normal/normal (1).png",
        classes=["benign", "malignant"],
    )
    first, second, third = read_cohort(result.table).rows
    assert patients(result) == ["benign (1)", "benign (2)", "malignant (1)"]
    assert [row.label for row in (first, second, third)] == [0, 0, 1]
    np.testing.assert_array_equal(read_mask(first.mask, (8, 8)), np.eye(8, k=1) + np.eye(8, k=2))
    assert second.mask is None
    assert third.mask.parent.parent.name == "masks"
    assert "normal (1).png" in result.notes[-1]


def test_splits_patients_lesions_and_modes(imported):
    result = imported(
        "train/benign/p1/4R/Grey/a.png",
        "train/benign/p1/4R/doppler/a.png",
        "train/malignant/p1/7/a_elasto.png",
        "test/malignant/p2/gray1.png",
    )
    cases = read_cohort(result.table).cases
    assert [(c.name, c.split, sorted(r.mode for r in c.rows)) for c in cases] == [
        ("p1/benign/4R", "train", ["doppler", "gray"]),
        ("p1/malignant/7", "train", ["elastography"]),
        ("p2/malignant", "test", ["gray"]),
    ]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("P01_1", "P01_2", "P02_1"), ["P01", "P01", "P02"]),
        (("ANFO_001", "ANFO_002", "COPE_001"), ["ANFO", "ANFO", "COPE"]),
        (("case7", "case7 left", "case8"), ["case7", "case7", "case8"]),
        (("img_001", "img_002"), ["img_001", "img_002"]),
        (("a_tumor_1", "b_tumor_1"), ["a_tumor", "b_tumor"]),
        (("n1_gray", "doppler_n1", "n2_gray"), ["n1", "n1", "n2"]),
    ],
)
def test_one_patients_files_stay_together(imported, names, expected):
    assert patients(imported(*(f"benign/{name}.png" for name in names))) == expected


def test_a_pattern_names_the_patient(imported):
    names = ("benign/2020_id5.png", "benign/2021_id5.png")
    assert patients(imported(*names, patient_pattern=r"id(\d+)")) == ["5", "5"]


def test_no_class_folders(tmp_path):
    save(tmp_path / "in" / "a.png", speckle(0))
    with pytest.raises(InputError, match="no pictures in class folders"):
        import_folder(tmp_path / "in", tmp_path / "out")


def test_names_that_vary_in_one_class_are_patients_in_all(imported):
    names = (
        "benign/smith_1.png",
        "benign/smith_2.png",
        "malignant/smith_3.png",
        "malignant/li_1.png",
    )
    assert patients(imported(*names)) == ["li", "smith", "smith", "smith"]


def test_a_word_between_patient_and_mode_is_the_lesion(imported):
    names = ("P1_4R_gray_1", "P1_4R_gray_2", "P1_4R_doppler", "P1_7_gray")
    cases = read_cohort(imported(*(f"benign/{name}.png" for name in names)).table).cases
    assert [(case.name, len(case.rows)) for case in cases] == [
        ("P1/benign/4R", 3),
        ("P1/benign/7", 1),
    ]
