"""Record which patients and images a model has met, and find them in another cohort."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from thoraxnet.common.formats.model_info import ModelInfo, Seen
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.data.cohort.cases import SPLITS
from thoraxnet.data.cohort.copies_search import find_copies
from thoraxnet.data.cohort.survey import SurveyedFrame
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.images.fingerprints import matching_sketches, sketches
from thoraxnet.data.images.landmarks import Landmarks

USED = ("train", "val")
"""The splits whose cases shape a model, and so cannot test it."""


def record_seen(inputs: Inputs, splits: Mapping[str, str], signature: str) -> Seen:
    """Record the split of each patient in `splits`, and of their images."""
    seen = Seen(secrets.token_hex(16), signature=signature)
    rows, prints = inputs.all_prints()
    for row, digest, sketch in zip(
        rows, prints["digest"], sketches(prints, seen.salt), strict=True
    ):
        if not (split := splits.get(row.patient)):
            continue
        seen.patients[seen.key(row.patient)] = seen.pictures[seen.key(digest.decode())] = split
        if sketch:
            seen.sketches[sketch] = split
    files = {row.image: splits[row.patient] for row in rows if row.patient in splits}
    for frame in sorted(inputs.surveyed.frames, key=lambda frame: frame.digest):
        if frame.landmarks and frame.row.image in files:
            seen.landmarks[frame.landmarks.sampled().to_text()] = files[frame.row.image]
    return seen


def earlier_splits(
    inputs: Inputs,
    models: Sequence[ModelInfo],
    same_patients: bool | None,
    *,
    allow_similar: bool,
    own_cohort: bool = False,
) -> dict[str, str]:
    """Return the earliest split of each patient whom these models, or earlier ones, have met.

    A shared image settles it. A shared name does not: two hospitals each have a patient 1.
    Whoever shares an image with such a patient, by the cohort's `copy_groups`, counts as met.
    In the models' `own_cohort`, their names are certain, but not those of earlier models.
    """
    cohort, patients = inputs.cohort, dict.fromkeys(case.patient for case in inputs.cases)
    evidence: dict[str, set[str | None]] = defaultdict(set)
    named_in_training = set()
    records = [(info.seen, own_cohort or same_patients) for info in models]
    records += [(record, same_patients) for info in models for record in info.seen.earlier]
    for record, names_match in records:
        for patient, split in _by_image(inputs, record, allow_similar=allow_similar):
            evidence[cohort.group_of(patient)].add(split)
        for patient in patients:
            by_name = record.patients.get(record.key(patient))
            if names_match:
                evidence[cohort.group_of(patient)].add(by_name)
            elif by_name in USED:
                named_in_training.add(patient)

    earliest = {patient: _earliest(evidence[cohort.group_of(patient)]) for patient in patients}
    doubtful = sorted(name for name in named_in_training if earliest[name] not in USED)
    if doubtful and same_patients is None:
        raise InputError(
            f"{cohort.path}: the model was trained on patients named {listing(doubtful)}, "
            "but on other images. Give --same_patients true to leave them out, or "
            "--same_patients false if they are other people"
        )
    return {patient: split for patient, split in earliest.items() if split}


def scored_parts(inputs: Inputs, earlier: Mapping[str, str]) -> dict[str, str]:
    """Assign the patients of a trained model's cohort: those that it has not met are the test."""
    return {case.patient: earlier.get(case.patient, "test") for case in inputs.cases}


def _earliest(splits: set[str | None]) -> str | None:
    return next((split for split in SPLITS if split in splits), None)


def _by_image(
    inputs: Inputs, seen: Seen, *, allow_similar: bool
) -> Iterator[tuple[str, str | None]]:
    """Yield a patient and a split for each of the cohort's images that the record knows."""
    (rows, prints), surveyed = inputs.all_prints(), inputs.surveyed.frames
    for row, digest in zip(rows, prints["digest"], strict=True):
        yield row.patient, seen.pictures.get(seen.key(digest.decode()))
    for surveyed_frame in surveyed:  # they include the images of cases that were left out
        yield surveyed_frame.row.patient, seen.pictures.get(seen.key(surveyed_frame.digest))
    if allow_similar:
        return
    known = list(seen.sketches)
    for frame, match in matching_sketches(sketches(prints, seen.salt), known):
        yield rows[frame].patient, seen.sketches[known[match]]
    yield from _by_landmarks(seen, (f for f in surveyed if seen.key(f.digest) not in seen.pictures))


def _by_landmarks(
    seen: Seen, surveyed: Iterable[SurveyedFrame]
) -> Iterator[tuple[str, str | None]]:
    frames = list(surveyed)
    new = {frame.digest: frame.landmarks for frame in frames if frame.landmarks}
    if not (new and seen.landmarks):
        return
    known = [Landmarks.from_text(text) for text in seen.landmarks]
    firsts = find_copies([*known, *new.values()], [0] * len(known) + [1] * len(new))
    splits: dict[int, set[str | None]] = defaultdict(set)
    for first, split in zip(firsts, seen.landmarks.values(), strict=False):
        splits[first].add(split)
    first_of = dict(zip(new, firsts[len(known) :], strict=True))
    for frame in frames:
        if frame.digest in first_of:
            yield frame.row.patient, _earliest(splits[first_of[frame.digest]])
