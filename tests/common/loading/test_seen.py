import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import save, speckle, table_file
from thoraxnet.common.formats.data_settings import ImageSettings
from thoraxnet.common.formats.model_info import InputSpec, Seen
from thoraxnet.common.loading.copies import with_copies_grouped
from thoraxnet.common.loading.inputs import gather_inputs
from thoraxnet.common.loading.seen import earlier_splits, record_seen
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.cache import cached_frames
from thoraxnet.data.images.cropping import Recipe
from thoraxnet.data.images.geometry import Geometry


def loaded(folder, frames, labels=None):
    """The inputs of a cohort with one frame for each patient."""
    names = [save(folder / f"{patient}.bmp", frame).name for patient, frame in frames.items()]
    labels = labels or "0" * len(names)
    cohort = read_cohort(table_file(folder / "c.csv", patient=frames, image=names, label=labels))
    cached = cached_frames(cohort.rows, Recipe(Geometry(image_size=16), 1, False), folder)
    inputs = gather_inputs(cohort, {"image": cached}, InputSpec({"image": 1}))
    return with_copies_grouped(inputs, ImageSettings(cohort=cohort.path), by_label=True)[0]


def met(inputs, seen, same_patients=None, allow_similar=False):
    models = [SimpleNamespace(seen=seen)]
    return earlier_splits(inputs, models, same_patients, allow_similar=allow_similar)


def seen_of(folder, frames, splits):
    inputs = loaded(folder, frames)
    return record_seen(inputs, dict(zip(frames, splits, strict=True)), signature="")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    frames = {"a": speckle(0), "b": speckle(1), "c": speckle(2)}
    return seen_of(tmp_path_factory.mktemp("seen"), frames, ["train", "val", "test"])


def test_changed_copies_are_known_from_the_record_alone(seen, tmp_path):
    stored = json.dumps(seen.to_stored())
    assert len(stored) < 3 * 1400
    frames = {
        "w": speckle(0)[8:, ::-1],
        "x": np.rot90(speckle(1)),
        "y": speckle(2),
        "z": speckle(3),
    }
    inputs = loaded(tmp_path, frames)
    again = Seen.from_stored(json.loads(stored))
    found = met(inputs, again)
    assert found == {"w": "train", "x": "val", "y": "test"}
    assert met(inputs, again, allow_similar=True) == {"y": "test"}


def test_a_record_with_no_landmarks_knows_a_brightened_copy(seen, tmp_path):
    stored = {k: v for k, v in seen.to_stored().items() if k not in ("landmarks", "earlier")}
    inputs = loaded(tmp_path, {"x": speckle(0) // 2 + 9, "y": speckle(3)})
    assert met(inputs, Seen.from_stored(stored)) == {"x": "train"}


def test_a_model_has_met_what_its_start_had(seen, tmp_path):
    later = seen_of(tmp_path / "later", {"d": speckle(0), "e": speckle(4)}, ["test", "train"])
    merged = Seen.from_stored(json.loads(json.dumps(Seen().after(later.after(seen)).to_stored())))
    inputs = loaded(tmp_path, {"x": speckle(0)[8:], "y": speckle(4)[8:], "b": speckle(5)})
    assert met(inputs, merged, same_patients=False) == {"x": "train", "y": "train"}
    with pytest.raises(InputError, match="trained on patients named 'b'"):
        met(inputs, merged)


def test_a_whole_group_counts_as_met(seen, tmp_path):
    inputs = loaded(tmp_path, {"x": speckle(0), "y": speckle(7)})
    inputs = replace(inputs, cohort=replace(inputs.cohort, copy_groups={"x": "x", "y": "x"}))
    assert met(inputs, seen) == {"x": "train", "y": "train"}


def test_leaving_copies_out_equals_never_listing_them(tmp_path):
    others = {"b": speckle(1), "d": speckle(2)}
    inputs = loaded(tmp_path / "all", {"a": speckle(0), "c": speckle(0)[8:], **others}, "0101")
    clean = loaded(tmp_path / "clean", others, "01")
    splits = dict.fromkeys(others, "train")
    assert inputs.signature(splits) == clean.signature(splits)
    assert [row.patient for row in inputs.all_prints()[0]] == ["b", "d"]
    slots = [one.index.slots_of(np.arange(2), np.zeros((2, 1), int)) for one in (inputs, clean)]
    assert (
        inputs.frames["image"].pixels()[slots[0]] == clean.frames["image"].pixels()[slots[1]]
    ).all()
