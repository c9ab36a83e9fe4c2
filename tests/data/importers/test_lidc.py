import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from tests.ct import square, tissue, write_reading, write_series
from tests.support import refusal, rows_of, thoraxnet
from thoraxnet.data.importers.lidc.annotations import read_reading, series_of
from thoraxnet.data.importers.lidc.importer import _readings
from thoraxnet.data.importers.lidc.nodules import cluster, consensus

HEIGHTS = -100 + 2.5 * np.arange(12)


@pytest.fixture
def download(tmp_path):
    """A nodule of four readers, of which two reach further, and one of a single reader."""
    folder = tmp_path / "download"
    write_series(folder / "deep" / "down", tissue(0, (12, 40, 48)), HEIGHTS)
    write_series(folder, tissue(1), HEIGHTS[:7], series="1.2.4", patient="P-2")
    small = [(z, True, square(20, 8, 4)) for z in HEIGHTS[4:6]]
    large = [(z, True, square(20, 8, 6)) for z in HEIGHTS[4:7]]
    hole = (HEIGHTS[6], False, square(22, 10, 1))
    alone = (2, [(HEIGHTS[1], True, square(3, 30, 3))])
    readers = [[(2, small), alone], [(2, small)], [(4, [hole, *large])], [(4, large)]]
    write_reading(folder / "xml" / "a-resubmitted.xml", "1.2.3", readers)
    write_reading(folder / "a.xml", "1.2.3", readers[:1])
    write_reading(folder / "b.xml", "9.9", readers)
    (folder / "broken.xml").write_text("<LidcReadMessage")
    return folder


def test_a_download_becomes_a_cohort(download, tmp_path):
    thoraxnet("prepare", "lidc", download, "--out", tmp_path / "out", "--margin", 4)
    (row,) = rows_of(tmp_path / "out/cohort.csv")
    assert (row["patient"], row["malignancy"], row["label"]) == ("P-1", "2|2|4|4", "malignant")
    image, mask = (sitk.ReadImage(tmp_path / "out" / row[name]) for name in ("image", "mask"))
    expected = np.zeros((12, 40, 48), np.uint8)
    expected[4:7, 9:15, 21:27] = 1
    expected[6, 10:13, 22:25] = 0
    box = np.s_[2:9, 4:20, 15:33]
    assert np.array_equal(sitk.GetArrayFromImage(mask), expected[box])
    assert np.array_equal(sitk.GetArrayFromImage(image), tissue(0, (12, 40, 48))[box])
    assert image.GetOrigin() == pytest.approx((-31 + 15 * 0.7, 12.5 + 4 * 0.8, -95))
    reasons = " ".join(row["reason"] for row in rows_of(tmp_path / "out/skipped.csv"))
    for why in ("correction", "cannot be read", "no annotation", "not in the", "fewer than 3"):
        assert why in reasons


def test_it_resumes_and_follows_its_options(download, tmp_path, capsys):
    command = ("prepare", "lidc", download, "--out", tmp_path / "out")
    thoraxnet(*command)
    (crop,) = (tmp_path / "out/images").iterdir()
    written = crop.stat().st_mtime_ns
    thoraxnet(*command)
    assert crop.stat().st_mtime_ns == written
    crop.unlink()
    thoraxnet(*command)
    assert crop.exists()
    thoraxnet(*command, "--min_readers", 1, "--rating_3", "dropped")
    assert [row["malignancy"] for row in rows_of(tmp_path / "out/cohort.csv")] == ["2"]
    assert len(rows_of(tmp_path / "out/cohort-earlier-1.csv")) == 1
    (download / "deep/down/1.2.3-994.dcm").unlink()
    assert "gave no nodule" in refusal(capsys, *command)
    assert "slices are not in the download" in (tmp_path / "out/skipped.csv").read_text()


def test_a_repaired_slice_is_tried_again(download, tmp_path, capsys):
    command, path = (
        ("prepare", "lidc", download, "--out", tmp_path / "out"),
        download / "deep/down/1.2.3-994.dcm",
    )
    whole = shutil.copy2(path, tmp_path)
    path.write_bytes(path.read_bytes()[:-99])
    assert "gave no nodule" in refusal(capsys, *command)
    shutil.copy2(whole, path)
    thoraxnet(*command)
    assert len(rows_of(tmp_path / "out/cohort.csv")) == 1


def test_the_real_case(real_data, tmp_path):
    thoraxnet("prepare", "lidc", real_data / "lidc/raw_case", "--out", tmp_path)
    (row,) = rows_of(tmp_path / "cohort.csv")
    image, mask = (
        sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / row[n])) for n in ("image", "mask")
    )
    assert (row["malignancy"], mask.sum()) == ("5|5|5|4", 5030)
    assert image[mask > 0].mean() == pytest.approx(-115.416, abs=1e-3)


def test_the_odd_files_give_what_pylidc_gave(real_data):
    folder = real_data / "lidc"
    scans = {row["series_uid"]: row for row in rows_of(folder / "reference/scans.csv")}
    nodules = rows_of(folder / "reference/nodules.csv")
    chosen, _ = _readings(sorted((folder / "xml").glob("*.xml")))
    for row in rows_of(folder / "xml/manifest.csv"):
        path = folder / "xml" / row["file"]
        if row["root"] != "LidcReadMessage":
            assert series_of(path) is None
            continue
        own = read_reading(path)
        large = sum(bool(mark.contours) for mark in own.marks)
        assert (large, len(own.marks) - large) == (int(row["large"]), int(row["small"]))

        marks, scan = read_reading(chosen[own.series]).annotations, scans[own.series]
        heights = np.linspace(
            float(scan["z_first"]), float(scan["z_last"]), int(scan["n_unique_z"])
        )
        groups = cluster(marks, heights, float(scan["slice_thickness_mm"]))
        assert len(marks) == int(row["pylidc_annotations"])
        assert ";".join(str(len(group)) for group in groups) == row["pylidc_readers_per_nodule"]
        voxels = [int(n["consensus_voxels"]) for n in nodules if n["series_uid"] == own.series]
        assert [consensus(group, heights).inside.sum() for group in groups] == voxels, row["file"]
