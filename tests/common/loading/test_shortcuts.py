from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from thoraxnet.common.formats.model_info import InputSpec
from thoraxnet.common.loading.input_audit import audit_inputs
from thoraxnet.common.loading.inputs import gather_inputs
from thoraxnet.common.loading.shortcuts import audit, refuse_shortcuts
from thoraxnet.data.cohort.cases import Case, Cohort, Row
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.traits import file_traits
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.storage.files import is_volume

RNG = np.random.default_rng(0)
LABELS = np.repeat([0, 1], 50)
NINE_IN_TEN = LABELS ^ (np.arange(100) % 10 == 0)


def cohort_of(labels=LABELS, doppler=(), masked=(), patients=None):
    """Case `n` has the grey row `n`. `doppler` and `masked` list the cases that have those."""
    cases = []
    for n, label in enumerate(labels):
        patient, mask = f"p{patients[n] if patients else n}", Path("m") if n in masked else None
        grey = Row(n, patient, f"c{n}", "gray", Path("a"), mask, label, "", {})
        colour = [replace(grey, number=1000 + n, mode="doppler")] if n in doppler else []
        cases.append(Case(f"c{n}", patient, label, "", (grey, *colour)))
    return Cohort(Path("cohort.csv"), cases, ("benign", "malignant"), [])


def traits_of(**columns):
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    return {n: dict(zip(columns, row, strict=True)) for n, row in enumerate(rows)}


def noise(count, rng=RNG):
    names = ("height", "width", "pixel_mm", "marks", "jpeg_step", "border")
    return {name: rng.normal(size=count) for name in names}


@pytest.mark.parametrize(
    ("telling", "cause"),
    [
        ({"marks": 30.0 * LABELS}, "burnt-in marks"),
        ({"format": np.where(LABELS, "JPEG", "PNG")}, "file format"),
        ({"width": np.where(LABELS, 500, RNG.uniform(300, 700, 100))}, "frame size"),
        ({"scanner": np.where(LABELS, "B", RNG.choice(["A", "C"], 100))}, "the scanner"),
        ({"colour": 1.0 * NINE_IN_TEN}, "colour"),
    ],
)
def test_a_telling_trait_stops_training_with_its_cause(telling, cause):
    found = audit(cohort_of(), traits_of(**noise(100) | telling))
    with pytest.raises(InputError, match=f"The cause is {cause}.*--data.allow_shortcuts true"):
        refuse_shortcuts(found)
    assert cause in found.describe()
    refuse_shortcuts(found, training=False)


def test_a_missing_mode_counts_only_if_the_model_reads_it():
    cohort = cohort_of(doppler=np.flatnonzero(NINE_IN_TEN))
    traits = {1000 + n: found for n, found in traits_of(**noise(100)).items()}
    found = audit(cohort, traits)
    assert list(found.causes) == ["which cases have a doppler image"]
    assert found.causes["which cases have a doppler image"]["value"] == pytest.approx(0.9)
    assert found.objection()
    assert audit(cohort, traits, modes=["gray"]).auc["value"] == 0.5


def test_colour_in_doppler_is_the_lesion():
    traits = {1000 + n: {"colour": float(label)} for n, label in enumerate(LABELS)}
    assert audit(cohort_of(doppler=range(100)), traits).auc["value"] == 0.5


def test_blank_masks_stop_a_model_that_reads_them():
    cohort, traits = cohort_of(masked=range(100)), traits_of(blank_mask=1.0 - LABELS)
    assert "blank masks" in audit(cohort, traits).objection()
    assert not audit(cohort, traits, uses_masks=False).objection()
    some = traits_of(blank_mask=np.arange(100) < 15)
    assert not audit(cohort, some).objection()
    assert "70% of benign and 100% of malignant" in audit(cohort, some, sees_masks=True).objection()


@pytest.mark.parametrize(("padded", "stops"), [(24, False), (26, True)])
def test_padding_stops_even_scoring_above_its_limit(padded, stops):
    found = audit(cohort_of(), {}, padding=0.3 * (np.arange(100) < padded))
    assert ("the padding alone" in found.objection(training=False)) == stops


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("n", np.arange(100), "numbers the rows"),
        ("n", np.r_[1000 + RNG.permutation(50), 2000 + RNG.permutation(50)], "numbers the rows"),
        ("dx", np.where(LABELS, RNG.choice([12, 34], 100), RNG.choice([7, 20], 100)), "restates"),
        ("dx", LABELS + RNG.normal(0, 0.01, 100), "restates"),
        ("dx", 100 * LABELS + RNG.integers(0, 90, 100), "restates"),
        ("ICD_code", NINE_IN_TEN, "restates"),
        ("stage", np.where(LABELS, RNG.normal(size=100), np.nan), "gaps"),
        ("volume", 3 * LABELS + RNG.normal(size=100), None),
        ("voxels", (np.exp(3 * LABELS + RNG.normal(5, 1, 100))).round(), None),
        ("grade", (2 * LABELS + RNG.normal(2, 1, 100)).round().clip(1, 5), None),
        ("original_firstorder_Maximum", 100 * LABELS, None),
    ],
)
def test_a_tables_columns(name, values, cause):
    features = {name: values.astype(float), "other": RNG.normal(size=100)}
    objection = audit(cohort_of(), {}, features=features).objection()
    assert (cause in objection and repr(name) in objection) if cause else not objection


def test_a_baseline_owes_nothing_to_other_cases_than_its_training_cases():
    training, tested = np.arange(0, 100, 2), np.arange(1, 100, 2)
    columns, other_labels = noise(100) | {"marks": LABELS + RNG.normal(size=100)}, LABELS.copy()
    features = {"dx": 1.0 * LABELS}
    first = audit(cohort_of(), traits_of(**columns), features=features).baseline(training)
    other_labels[tested] = 1 - LABELS[tested]
    columns["marks"][tested[1:]] += 5
    second = audit(cohort_of(other_labels), traits_of(**columns), features=features)
    assert second.baseline(training)[tested[0]] == first[tested[0]] < 0.5
    assert (second.baseline(training)[training] == first[training]).all()
    assert second.baseline(np.zeros(0, int)) == pytest.approx(second.scores, abs=1e-6)


def test_patients_and_copies_are_not_recognised_across_folds():
    person = np.repeat(np.arange(20), 8)
    labels, traits = RNG.permutation(20)[person] % 2, traits_of(width=1.0 * person)
    apart = cohort_of(labels)
    assert audit(apart, traits).auc["value"] > 0.95
    copies = replace(apart, copy_groups={f"p{n}": f"g{who}" for n, who in enumerate(person)})
    for cohort in (cohort_of(labels, patients=person.tolist()), copies):
        assert not audit(cohort, traits).objection()


def test_a_run_is_audited_on_its_own_cases_and_frames():
    cohort = cohort_of(masked=range(100))
    pixels = np.zeros((101, 2, 2, 2), np.uint8)
    pixels[1:, 0, 0, 1] = LABELS  # only the malignant cases' masks reach the network
    digests, padding = np.arange(100).astype("S16"), np.arange(100) / 100
    frames = Frames(
        stored=pixels,
        size=2,
        channels=1,
        masks=True,
        rows=cohort.rows,
        digests=digests,
        print_rows=[],
        prints=np.zeros(0),
        padded=padding,
    )
    inputs = gather_inputs(cohort, {"gray": frames}, InputSpec({"gray": 1}, kind="ct"))
    found = audit_inputs(replace(inputs, cases=inputs.cases[10:]))
    assert "0% of benign and 100% of malignant" in found.objection()
    assert found.strict[-1].values == pytest.approx(padding[10:])


def test_small_clean_cohorts_train():
    rng = np.random.default_rng(1)
    for count in [*range(1, 41), *range(12, 41)]:
        found = audit(cohort_of(np.arange(count) % 2), traits_of(**noise(count, rng)))
        assert not found.objection()
        assert found.describe().startswith("Shortcuts: ")


@pytest.mark.parametrize("labels", [[None] * 30, [1] * 30, [None] * 29 + [1]])
def test_a_cohort_without_both_classes_has_no_shortcuts(labels):
    found = audit(cohort_of(labels, masked=range(9)), traits_of(**noise(30)), sees_masks=True)
    assert not found.objection()
    assert "not audited" in found.describe()
    assert (found.baseline(np.arange(10)) == 0.5).all()


@pytest.mark.parametrize("name", ["breast_usg", "bus_uclm_two_modes", "lidc/nodules3d"])
def test_real_cohorts_train(real_data, name):
    cohort = read_cohort(real_data / name / "cohort.csv")
    frames = {
        r.number: None if is_volume(r.image) else read_frames(r.image)[0] for r in cohort.rows
    }
    traits = {row.number: file_traits(row.image, frames[row.number]) for row in cohort.rows}
    assert not audit(cohort, traits).objection()
    if name == "breast_usg":
        for row in (row for row in cohort.rows if row.label):
            marked = cv2.drawMarker(frames[row.number].copy(), (150, 150), (255,) * 3, markerSize=9)
            traits[row.number] = file_traits(row.image, marked)
        assert "The cause is burnt-in marks" in audit(cohort, traits).objection()
