import os

import numpy as np
import pytest

from tests.support import save, speckle
from thoraxnet.data import cropping
from thoraxnet.data.cache import UnreadableRows, cached_frames
from thoraxnet.data.cohort_table import read_cohort
from thoraxnet.data.cropping import Recipe
from thoraxnet.data.geometry import Geometry


@pytest.fixture
def load(tmp_path):
    for number in range(3):
        save(tmp_path / f"{number}.bmp", speckle(number, 32, 32))
    (tmp_path / "c.csv").write_text("patient,image\n" + "".join(f"{n},{n}.bmp\n" for n in range(3)))

    def load(size=32):
        recipe = Recipe(Geometry(size, "none"), frames_per_clip=3, masks=False, channels=1)
        return cached_frames(read_cohort(tmp_path / "c.csv").rows, recipe, tmp_path / "cache")

    return load


def test_files_are_decoded_once(load, monkeypatch):
    load()
    monkeypatch.setattr(cropping, "numbered_frames", None)
    expected = [np.zeros((32, 32)), *(speckle(number, 32, 32) for number in range(3))]
    np.testing.assert_array_equal(load().pixels()[..., 0], expected)


def test_a_changed_file_or_setting_is_never_stale(load, tmp_path):
    load()
    before = (tmp_path / "1.bmp").stat()
    save(tmp_path / "1.bmp", speckle(9, 32, 32))
    os.utime(tmp_path / "1.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(load().pixels()[2, ..., 0], speckle(9, 32, 32))
    assert load(size=16).pixels().shape == (4, 16, 16, 1)


def test_a_failed_build_names_its_rows_and_leaves_nothing(load, tmp_path):
    (tmp_path / "0.bmp").unlink()
    (tmp_path / "2.bmp").write_text("damaged")
    with pytest.raises(UnreadableRows) as error:
        load()
    assert [problem.row for problem in error.value.problems] == [2, 4]
    assert not [path for path in (tmp_path / "cache" / "frames").iterdir() if path.is_dir()]


def test_an_interrupted_build_goes_on_where_it_stopped(load, tmp_path, monkeypatch):
    read, opened = cropping.numbered_frames, []

    def until_the_last(path, *options):
        if path.name == "2.bmp":
            raise KeyboardInterrupt
        return read(path, *options)

    monkeypatch.setattr(cropping, "numbered_frames", until_the_last)
    with pytest.raises(KeyboardInterrupt):
        load()
    for part in (tmp_path / "cache").glob("frames/*.partial/*"):
        part.write_bytes(part.read_bytes() + b"torn")
    monkeypatch.setattr(
        cropping, "numbered_frames", lambda *a: opened.append(a[0].name) or read(*a)
    )
    frames = load()
    assert opened == ["2.bmp"]
    assert [row.patient for row in frames.rows] == ["0", "1", "2"]
    np.testing.assert_array_equal(
        frames.pixels()[1:, ..., 0], [speckle(n, 32, 32) for n in range(3)]
    )
