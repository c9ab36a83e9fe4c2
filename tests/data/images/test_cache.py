import json
import os
from contextlib import nullcontext

import numpy as np
import pytest

from tests.support import save, speckle
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.images import cropping
from thoraxnet.data.images.cache import UnreadableRows, cached_frames
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import Geometry
from thoraxnet.data.images.source_sizes import refuse_unlike_sizes, summarise_sizes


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


def frames_of(folder, table, crop="none", masks=False):
    (folder / "t.csv").write_text(table)
    recipe = Recipe(Geometry(16, crop), frames_per_clip=3, masks=masks, channels=1)
    return cached_frames(read_cohort(folder / "t.csv").rows, recipe, folder / "cache")


def test_each_segment_has_frames_of_its_own(tmp_path):
    labels = np.zeros((16, 16), np.uint8)
    labels[2:6, 2:6], labels[8:14, 8:14] = 1, 2
    save(tmp_path / "m.png", labels), save(tmp_path / "a.png", speckle(0, 16, 16))
    for segment in (1, 2):
        table = f"patient,image,mask,mask_segment\np,a.png,m.png,{segment}"
        cached = frames_of(tmp_path, table, masks=True).pixels()[1, ..., -1]
        np.testing.assert_array_equal(cached, labels == segment)


@pytest.mark.parametrize(
    ("trained", "given", "crop", "message"),
    [
        ((50, 50), (512, 512), "none", r"512×512 pixels.*has 50 pixels.*--data\.crop"),
        ((50, 50), (512, 512), (100, 100, 160, 160), None),
        ((400, 500), (50, 50), "none", "Give the whole image"),
        ((224, 224), (1080, 1920), "none", None),
        ((1080, 1920), (240, 320), "none", None),
    ],
)
def test_images_far_from_the_training_size_are_refused(tmp_path, trained, given, crop, message):
    save(tmp_path / "a.png", np.full(trained, 90, np.uint8))
    save(tmp_path / "b.png", np.full(given, 90, np.uint8))
    sizes = summarise_sizes([frames_of(tmp_path, "patient,image\np,a.png")])
    assert json.loads(json.dumps(sizes)) == {"smallest": trained[0], "largest": trained[0]}
    frames = frames_of(tmp_path, "patient,image\np,b.png", crop)
    with pytest.raises(InputError, match=message) if message else nullcontext():
        refuse_unlike_sizes([frames], sizes, tmp_path / "t.csv")


def test_a_cache_that_cannot_be_written_is_named(load, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    with pytest.raises(InputError, match=r"cache folder .* cannot be written to.*cache_dir"):
        load()
