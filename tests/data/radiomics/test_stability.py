import json

import numpy as np
import pytest

import thoraxnet as library
from tests.ct import ball, saved, tissue, volume, write_series
from tests.support import refusal, rows_of, table_file, thoraxnet
from thoraxnet.common.stats.icc import icc
from thoraxnet.data.masks.volume_masks import outline_of
from thoraxnet.data.radiomics.changed_masks import changed_outlines

VOLUME = "original_shape_VoxelVolume"
SIDES = np.array([2, 4, 5, 7, 8, 10, 12])


def block(side):
    mask = np.zeros((7, 20, 22), np.uint8)
    mask[2:5, 4 : 4 + side, 4 : 4 + side] = 1
    return volume(mask)


@pytest.fixture
def cohort(tmp_path):
    """Make a table of square lesions, given each reader's sides, and the options to measure it."""
    (tmp_path / "p.yaml").write_text("featureClass: {shape: [VoxelVolume], firstorder: [Mean]}")
    saved(tmp_path / "scan.nrrd", volume(tissue(0)))

    def write(**readers):
        files = {
            column: [saved(tmp_path / f"{n}.nrrd", block(n)).name if n else "" for n in sides]
            for column, sides in readers.items()
        }
        names = [f"c{side}" for side in SIDES]
        own = {"patient": names, "case": names, "image": ["scan.nrrd"] * len(names)}
        table = table_file(tmp_path / "c.csv", **own, **files)
        return table, "--params", tmp_path / "p.yaml", "--out", tmp_path / "f.csv"

    return write


def volume_icc(folder):
    row = next(row for row in rows_of(folder / "f.icc.csv") if row["feature"] == VOLUME)
    return float(row["icc"]), int(row["cases"])


def test_changed_masks_stay_in_their_slices_and_in_the_image():
    inside = np.zeros((3, 6, 6), bool)
    inside[1, :3, 3:] = True
    grown, shrunk, moved = changed_outlines(outline_of(inside), (6, 6, 3))
    assert (grown.inside.sum(), grown.start.tolist()) == (9 + 3 + 3, [2, 0, 1])
    assert (shrunk.inside.sum(), shrunk.start.tolist()) == (1, [4, 1, 1])
    assert (moved.inside.sum(), moved.start.tolist()) == (6, [4, 0, 1])


def test_the_icc_under_changed_masks(cohort, tmp_path):
    table, *options = cohort(mask=SIDES)
    thoraxnet("features", table, *options, "--icc")
    shrunk = np.where(SIDES > 2, (SIDES - 2) ** 2, np.nan)
    areas = np.column_stack([SIDES**2, SIDES**2 + 4 * SIDES, shrunk, SIDES**2])
    assert volume_icc(tmp_path) == (pytest.approx(icc(areas[..., None])[0], abs=1e-6), 7)
    with_icc = (tmp_path / "f.csv").read_text()
    found = library.extract_features(table, params=tmp_path / "p.yaml", icc=True)
    assert found.icc[VOLUME] == pytest.approx(volume_icc(tmp_path)[0], abs=1e-6)
    thoraxnet("features", table, *options)
    assert (tmp_path / "f.csv").read_text() == with_icc
    assert not (tmp_path / "f.icc.csv").exists()
    assert not (tmp_path / "f.masks.npz").exists()


def test_the_icc_between_readers(cohort, tmp_path, capsys):
    second, third = [3, 4, 6, 6, 9, 0, 0], [0, 5, 0, 7, 0, 12, 0]
    areas = np.square([SIDES, second, third]).T
    expected = (pytest.approx(icc(np.where(areas, areas, np.nan)[..., None])[0], abs=1e-6), 6)
    thoraxnet("features", *cohort(mask=SIDES, Mask_2=second, mask3=third), "--icc")
    assert volume_icc(tmp_path) == expected
    consensus = cohort(mask=SIDES[::-1], mask_1=SIDES, mask_2=second, mask_3=third)
    thoraxnet("features", *consensus, "--icc")
    assert volume_icc(tmp_path) == expected
    (tmp_path / "9.nrrd").unlink()
    assert "row 6" in (message := refusal(capsys, "features", *consensus, "--icc"))
    assert "9.nrrd" in message


def test_the_acquisition_is_that_of_the_series_that_was_measured(cohort, tmp_path):
    _, *options = cohort(mask=SIDES)
    heights = -100 + 2.5 * np.arange(7)
    for series, kernel in (("1.1", "B30f"), ("1.2", ["I70f", "3"])):
        own = {"ConvolutionKernel": kernel, "Manufacturer": "SIEMENS", "SliceThickness": 3}
        write_series(tmp_path / "study", tissue(0), heights, series, **own)
    saved(tmp_path / "converted.nii.gz", volume(tissue(0)))
    (tmp_path / "converted.json").write_text(
        json.dumps({"Manufacturer": "GE", "SliceThickness": 5})
    )
    names, mask = (
        ["study", "converted.nii.gz", "scan.nrrd"],
        saved(tmp_path / "m.nrrd", volume(ball())),
    )
    table = table_file(
        tmp_path / "c.csv",
        patient=names,
        image=names,
        mask=[mask] * 3,
        series_uid=["1.2", "", ""],
        kernel=["", "", "LUNG"],
    )
    thoraxnet("features", table, *options)
    assert [[*row.values()][1:] for row in rows_of(tmp_path / "f.acquisition.csv")] == [
        ["0.7", "2.5", "3", "I70f 3", "SIEMENS"],
        ["0.7", "2.5", "5", "", "GE"],
        ["0.7", "2.5", "", "LUNG", ""],
    ]
