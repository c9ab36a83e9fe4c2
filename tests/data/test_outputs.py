import pytest

from tests.support import table_file
from thoraxnet.data.errors import InputError
from thoraxnet.data.storage.outputs import in_place, staged, write_beside


def publish(out, files, command="prepare test", **options):
    with staged(out, command, **options) as stage:
        for name, text in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            (stage / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_run_replaces_its_own_files_and_removes_the_stale_ones(tmp_path):
    publish(tmp_path, {"a.json": "1", "old/b.svg": "1", "edited.svg": "1"})
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "edited.svg").write_text("mine")
    publish(tmp_path, {"a.json": "2"})
    assert contents(tmp_path) == {"a.json": "2", "notes.txt": "mine", "edited.svg": "mine"}
    assert not (tmp_path / "old").exists()


@pytest.mark.parametrize("cause", ["no earlier run", "was changed", "is an input", "a folder must"])
def test_a_refusal_writes_nothing(tmp_path, cause):
    publish(tmp_path, {"a.json": "1", "b.csv": "1"})
    if cause == "no earlier run":
        publish(tmp_path, {"c/d.svg": "1"}, command="another")
    elif cause == "was changed":
        (tmp_path / "b.csv").write_text("mine")
    elif cause == "a folder must":
        (tmp_path / "c").write_text("mine")
    inputs = [tmp_path / "b.csv"] if cause == "is an input" else []
    before, names = contents(tmp_path), sorted(tmp_path.iterdir())
    with pytest.raises(InputError, match=cause):
        publish(tmp_path, {"a.json": "2", "b.csv": "2", "c/d.svg": "2"}, inputs=inputs)
    assert (contents(tmp_path), sorted(tmp_path.iterdir())) == (before, names)


def test_a_users_file_with_the_same_content_stays_the_users(tmp_path):
    (tmp_path / "a.json").write_text("1")
    publish(tmp_path, {"a.json": "1"})
    publish(tmp_path, {"b.json": "1"})
    assert contents(tmp_path) == {"a.json": "1", "b.json": "1"}


@pytest.mark.parametrize("kept", ["out/copy.csv", "out/old/copy.csv", "copy.csv", "moved away"])
def test_what_a_kept_table_names_stays(tmp_path, kept):
    out = tmp_path / "out"
    publish(out, {"cohort.csv": "image\nmasks/a.png\n", "masks/a.png": "1"})
    if kept == "moved away":
        (out / "cohort.csv").unlink()
    else:
        (tmp_path / kept).parent.mkdir(exist_ok=True)
        table_file(tmp_path / kept, outline=["out\\masks\\a.png"])
    with pytest.raises(InputError, match=r"a\.png is named by"):
        publish(out, {"cohort.csv": "2", "masks/a.png": "2"})
    for text in "23":
        publish(out, {"cohort.csv": text})
    assert (out / "masks/a.png").read_text() == "1"


def test_a_failure_leaves_no_folder(tmp_path):
    with pytest.raises(KeyError), staged(tmp_path / "a" / "b", "report"):
        raise KeyError
    assert not [*tmp_path.iterdir()]


def test_in_place_follows_the_same_rule(tmp_path):
    for written in (["a.csv", "b.csv"], ["a.csv"]):
        with in_place(tmp_path, "features", ["a.csv", "b.csv"]):
            for name in written:
                table_file(tmp_path / name, case=["1"])
    assert [*contents(tmp_path)] == ["a.csv"]
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match="was changed"), in_place(tmp_path, "features", ["a.csv"]):
        pytest.fail("the work began")


def test_write_beside_numbers_only_what_differs(tmp_path):
    paths = [write_beside(tmp_path / "a.nii.gz", lambda p, t=t: p.write_text(t)) for t in "1212"]
    assert [path.name for path in paths] == ["a.nii.gz", "a-2.nii.gz"] * 2
    assert contents(tmp_path) == {"a.nii.gz": "1", "a-2.nii.gz": "2"}
