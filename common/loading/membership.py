"""Tell which of a cohort's patients a model has already met."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping

from thoraxnet.common.formats.model_info import ModelInfo, Seen
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.data.cohort import SPLITS
from thoraxnet.data.errors import InputError, listing
from thoraxnet.data.fingerprints import matching_sketches, sketches

USED = ("train", "val")


def earlier_roles(
    inputs: Inputs, models: Iterable[ModelInfo], same_patients: bool | None, allow_similar: bool
) -> dict[str, str]:
    """Give the earliest split in which any of the models, or one before them, met each patient."""
    roles: dict[str, str] = {}
    for seen in [seen for info in models for seen in (info.seen, *info.inherited)]:
        for patient, split in earlier_splits(inputs, seen, same_patients, allow_similar).items():
            roles[patient] = min(split, roles.get(patient, split), key=SPLITS.index)
    return roles


def scored_parts(inputs: Inputs, earlier: Mapping[str, str]) -> dict[str, str]:
    """Assign the patients of a trained model's cohort: those that it has not met are the test."""
    return {case.patient: earlier.get(case.patient, "test") for case in inputs.cases}


def record_seen(inputs: Inputs, splits: Mapping[str, str], signature: str) -> Seen:
    seen = Seen(secrets.token_hex(16), signature=signature)
    rows, prints = inputs.all_prints()
    for row, digest, sketch in zip(
        rows, prints["digest"], sketches(prints, seen.salt), strict=True
    ):
        if split := splits.get(row.patient):
            seen.patients[seen.key(row.patient)] = seen.pictures[seen.key(digest.decode())] = split
            seen.sketches |= {sketch: split} if sketch else {}
    return seen


def earlier_splits(
    inputs: Inputs, seen: Seen, same_patients: bool | None, allow_similar: bool
) -> dict[str, str]:
    """The split of each patient who was in the model's cohort.

    A shared picture settles it. A shared name does not: two hospitals each have a patient 1.
    """
    found: dict[str, set[str | None]] = defaultdict(set)
    rows, prints = inputs.all_prints()
    for row, digest in zip(rows, prints["digest"], strict=True):
        found[row.patient].add(seen.pictures.get(seen.key(digest.decode())))
    if not allow_similar:
        known = list(seen.sketches)
        for frame, match in matching_sketches(sketches(prints, seen.salt), known):
            found[rows[frame].patient].add(seen.sketches[known[match]])

    splits, doubtful = {}, []
    for patient, by_picture in found.items():
        by_name = seen.patients.get(seen.key(patient))
        evidence = by_picture | {by_name} if same_patients else by_picture
        if earliest := next((split for split in SPLITS if split in evidence), None):
            splits[patient] = earliest
        if same_patients is None and by_name in USED and earliest not in USED:
            doubtful.append(patient)
    if doubtful:
        raise InputError(
            f"{inputs.cohort.path}: the model was trained on patients named {listing(doubtful)}, "
            "but on other pictures. Give --same_patients true to leave them out, or "
            "--same_patients false if they are other people"
        )
    return splits
