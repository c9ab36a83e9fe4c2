"""Tell which of a cohort's patients a model has already met. No torch."""

from collections import defaultdict

from thoraxnet.common.formats.model_info import Card, Seen
from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.common.loading.kinds import CT
from thoraxnet.data.cohort import SPLITS, Cohort
from thoraxnet.data.errors import InputError, Problem, listing, stop_on
from thoraxnet.data.fingerprints import matching_sketches, sketches

USED = ("train", "val")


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


def refuse_phantom_model(card: Card, cohort: Cohort, allowed: bool) -> None:
    if card.synthetic and not (cohort.synthetic or allowed):
        raise InputError(
            f"the model was trained on synthetic phantoms, and {cohort.path} is not marked as "
            "synthetic. Its scores would mean nothing. Train on real cases, or to try the pipeline "
            "give --allow_synthetic true"
        )


def as_trained(cohort: Cohort, card: Card, task: str, predicting: bool) -> Cohort:
    """A classifier that reads masks scores differently without one, or with one it never had."""
    if task == "segment":
        return cohort.without_masks() if predicting else cohort
    masked = card.inputs.get("masked")
    if masked == [True]:
        message = (
            "it has no mask, and the model was trained with one for every picture; give masks "
            "(for one image, --data.mask), or train with --data.roi false --data.masks false"
        )
        modes = {*card.channels, *(cohort.modes if len(cohort.modes) == 1 else ())}
        read = [row for row in cohort.rows if row.mode in modes]
        stop_on([Problem(row.number, message) for row in read if not row.mask], cohort.path)
    return cohort.without_masks() if masked == [False] and card.inputs["kind"] != CT else cohort
