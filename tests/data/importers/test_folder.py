import json
import re

import numpy as np
import pytest

from tests.ct import ball, saved, tissue, volume, write_series
from tests.support import rows_of, save, speckle
from thoraxnet.data.cohort.columns import Layout
from thoraxnet.data.cohort.loose_images import loose_cohort
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.importers.folders.importer import import_folder
from thoraxnet.data.masks.image_masks import read_mask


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
    first, second, third = sorted(read_cohort(result.table).rows, key=lambda row: row.number)
    assert len(set(patients(result))) == 3
    assert not re.search("benign|malignant", " ".join(r.patient + r.case for r in (first, third)))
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
        ("p1/4R", "train", ["doppler", "gray"]),
        ("p1/7", "train", ["elastography"]),
        ("p2", "test", ["gray"]),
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
    with pytest.raises(InputError, match="no images in class folders"):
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
        ("P1/4R", 3),
        ("P1/7", 1),
    ]


def table_of(tmp_path, *columns, **options):
    rows = rows_of(import_folder(tmp_path / "in", tmp_path / "out", **options).table)
    return [tuple(row.get(name, "").removeprefix("../in/") for name in columns) for row in rows]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("benign/{}.png", "benign/{}_label.png"),
        ("benign/image/{}.png", "benign/label/{}.png"),
        ("benign/{}.png", "masks/{}.png"),
        ("benign/{}_img.png", "benign/{}_mask.png"),
        ("benign/{}.png", "benign/mask_{}.png"),
        ("benign/{}/a.png", "benign/{}/mask.png"),
        ("benign/{}/image.nii.gz", "benign/{}/tumor.nii.gz"),
        ("benign/{}/chest.nrrd", "benign/{}/Segmentation.seg.nrrd"),
        ("benign/{}.nii.gz", "benign/{}-label.nrrd"),
        ("benign/imagesTr/{}_0000.nii.gz", "benign/labelsTr/{}.nii.gz"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
    ],
)
def test_each_image_gets_its_mask_to_train_and_to_predict(tmp_path, image, mask):
    expected = [(name, image.format(name), mask.format(name)) for name in ("p1", "p2")]
    for _, *names in expected:
        for path, voxels in zip(names, (tissue(0), ball()), strict=True):
            if path.endswith(".png"):
                save(tmp_path / "in" / path, voxels[3].astype(np.uint8))
            else:
                saved(tmp_path / "in" / path, volume(voxels))
    assert table_of(tmp_path, "patient", "image", "mask") == expected
    rows = loose_cohort(tmp_path / "in", Layout()).rows
    assert [(r.image, r.mask) for r in rows] == [
        (tmp_path / "in" / a, tmp_path / "in" / b) for _, a, b in expected
    ]


def test_a_row_for_each_ct_series(tmp_path):
    source, heights = tmp_path / "in", np.arange(7) * 2.5 - 100
    write_series(source / "benign/p1", tissue(0), heights, patient="TEST")
    write_series(
        source / "benign/p1/scout", tissue(1)[:1], [0], "1.4", "TEST", axes=[1, 0, 0, 0, 0, 1]
    )
    saved(source / "benign/p1/nodule_mask.nii.gz", volume(ball()))
    for series in ("1.5", "1.6"):
        write_series(source / "malignant/p2", tissue(2), heights, series, "TEST")
    assert table_of(tmp_path, "patient", "image", "series_uid", "mask") == [
        ("p1", "benign/p1", "1.2.3", "benign/p1/nodule_mask.nii.gz"),
        ("p2", "malignant/p2", "1.5", ""),
        ("p2", "malignant/p2", "1.6", ""),
    ]
    assert len(loose_cohort(source, Layout()).cases) == 3


def test_a_case_for_each_segment_and_point(tmp_path):
    source = tmp_path / "in" / "benign"
    labels = ball()
    labels[1:4, :3, :3] = 2
    for name in ("p1", "p2"):
        saved(source / f"{name}.nii.gz", volume(tissue(0)))
    mask = saved(source / "p1_seg.nii.gz", volume(labels))
    (source / "p1.json").write_text('{"Modality": "CT"}')
    points = [{"label": name, "position": [x, 20, -95]} for name, x in (("F-1", -25), ("F-2", -20))]
    (source / "p2.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": points}]}))
    assert table_of(tmp_path, "case", "mask_segment", "label") == [
        (f"{patient}/{segment}", segment, "benign")
        for patient, segment in (("p1", "1"), ("p1", "2"), ("p2", "F-1"), ("p2", "F-2"))
    ]
    for cohort in (read_cohort(tmp_path / "out/cohort.csv"), loose_cohort(source, Layout())):
        assert [row.position() for row in cohort.rows] == [
            None,
            None,
            (-25, 20, -95),
            (-20, 20, -95),
        ]
    alone = loose_cohort(source / "p1.nii.gz", Layout(mask=mask))
    assert [(case.patient, case.rows[0].segment) for case in alone.cases] == [
        ("p1.nii.gz", "1"),
        ("p1.nii.gz", "2"),
    ]


def test_a_case_for_each_label_of_a_2d_mask(tmp_path):
    labels = np.zeros((96, 128), np.uint8)
    labels[10:30, 10:30], labels[50:80, 60:90] = 1, 2
    for name, pixels in (("gray", speckle(0)), ("doppler", speckle(1)), ("gray_mask", labels)):
        save(tmp_path / f"in/benign/p1_{name}.png", pixels)
    assert table_of(tmp_path, "case", "mode", "mask_segment") == [
        ("p1/1", "doppler", ""),
        ("p1/2", "doppler", ""),
        ("p1/1", "gray", "1"),
        ("p1/2", "gray", "2"),
    ]
    assert [len(case.rows) for case in loose_cohort(tmp_path / "in", Layout()).cases] == [2, 2]


def test_links_list_no_file_twice(tmp_path):
    source = tmp_path / "in"
    for name in ("in/benign/p1.png", "in/malignant/p2.png", "elsewhere/p3.png"):
        save(tmp_path / name, speckle(0))
    for link, target in (("loop", source), ("up", tmp_path), ("aside", source / "malignant")):
        (source / "benign" / link).symlink_to(target)
    (source / "malignant/p3").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "elsewhere")
    expected = [("p1", "benign"), ("p2", "malignant"), ("p3", "malignant")]
    assert table_of(tmp_path, "patient", "label") == expected


def test_a_kept_table_keeps_its_merged_masks(imported, tmp_path):
    first = imported("benign/p2.png", "benign/p2_mask.png", "benign/p2_mask_1.png").table
    kept = first.rename(first.with_name("kept.csv"))
    for path in (tmp_path / "in/benign").iterdir():
        path.unlink()
    imported("benign/p1_mask.png", "benign/p1.png", "benign/p1_mask_1.png")
    (row,) = read_cohort(kept).rows
    np.testing.assert_array_equal(read_mask(row.mask), np.eye(8, k=1) + np.eye(8, k=2))
