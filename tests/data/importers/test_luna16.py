import shutil

import pytest

from tests.ct import saved, tissue, volume
from tests.support import refusal, rows_of, table_file, thoraxnet
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.images.cache import cached_frames
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.volumes import scans
from thoraxnet.data.volumes import volume as volumes


@pytest.fixture
def download(tmp_path):
    folder = tmp_path / "download"
    for number, name in enumerate(("1.1", "1.2", "1.3")):
        saved(folder / f"subset{number}" / f"{name}.mhd", volume(tissue(number)))
        saved(folder / "seg-lungs-LUNA16" / f"{name}.mhd", volume(tissue(9)))
    volumes.sitk.WriteImage(volume(tissue(1)), folder / "subset1/1.2.mhd", useCompression=True)
    (folder / "subset1/1.2.raw").unlink()
    (folder / "subset2/1.3.raw").unlink()
    scans = {"seriesuid": ["1.1", "1.2", "1.1", "1.3", "1.4"], "coordX": [-25, -25, -20, 0, 0]}
    others = {"coordY": [20] * 5, "coordZ": [-95] * 5, "class": [0, 1, 0, 0, 0]}
    table_file(folder / "candidates.csv", **scans, **others)
    return folder


def test_the_download_becomes_a_cohort_whose_scans_are_read_once(
    download, tmp_path, capsys, monkeypatch
):
    thoraxnet("prepare", "luna16", download, "--out", tmp_path / "out")
    assert "1.3.mhd is left out: its data file 1.3.raw does not exist" in capsys.readouterr().out
    table = tmp_path / "out/cohort.csv"
    found = [
        [row[name] for name in ("patient", "case", "label", "subset")] for row in rows_of(table)
    ]
    assert found == [["1.1", "0", "0", "0"], ["1.2", "1", "1", "1"], ["1.1", "2", "0", "0"]]
    read, opened = volumes.read_volume, []
    monkeypatch.setattr(scans, "read_volume", lambda path: opened.append(path.name) or read(path))
    recipe = Recipe(Geometry(16), 1, masks=False, channels=1, ct=True)
    frames = cached_frames(read_cohort(table).rows, recipe, tmp_path / "cache")
    assert sorted(opened) == ["1.1.mhd", "1.2.mhd"]
    assert (len(set(frames.digests)), len(frames.prints)) == (3, 2)


def test_real_headers_without_their_data_are_named(real_data, tmp_path, capsys):
    shutil.copytree(real_data / "luna16/headers/ct", tmp_path / "subset0")
    shutil.copy(real_data / "luna16/tables/candidates_sample.csv", tmp_path / "candidates_V2.csv")
    message = refusal(capsys, "prepare", "luna16", tmp_path, "--out", tmp_path / "out")
    assert "741492.raw does not exist" in message


def test_a_real_candidate_falls_on_its_voxel(real_data):
    (path,) = (real_data / "luna16/headers/seg-lungs").glob("*741492.mhd")
    rows = rows_of(real_data / "luna16/tables/candidates_sample.csv")
    (row,) = (r for r in rows if r["seriesuid"] == path.stem and r["class"] == "1")
    world = tuple(float(row[f"coord{axis}"]) for axis in "XYZ")
    assert volumes.locate(volumes.read_volume(path), world, 0).round().tolist() == [111, 348, 33]
