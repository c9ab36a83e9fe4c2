"""Tell which of a cohort's patients a model has already learned from. No torch."""

from collections import defaultdict

from thoraxnet.common.loading.pictures import CohortPictures
from thoraxnet.common.training.card import Seen
from thoraxnet.data.cohort import SPLITS
from thoraxnet.data.errors import InputError, listing

USED = ("train", "val")


def earlier_splits(
    pictures: CohortPictures, seen: Seen, same_patients: bool | None
) -> dict[str, str]:
    """The split of each patient who was in the model's cohort.

    A shared picture settles it. A shared name does not: two hospitals each have a patient 1.
    """
    by_picture: dict[str, set[str | None]] = defaultdict(set)
    for case, digests in zip(pictures.cases, pictures.index.digests, strict=True):
        by_picture[case.patient] |= {seen.pictures.get(seen.key(digest)) for digest in digests}
    splits, doubtful = {}, []
    for patient, found in by_picture.items():
        by_name = seen.patients.get(seen.key(patient))
        if same_patients:
            found = found | {by_name}
        if earliest := next((split for split in SPLITS if split in found), None):
            splits[patient] = earliest
        if same_patients is None and by_name in USED and earliest not in USED:
            doubtful.append(patient)
    if doubtful:
        raise InputError(
            f"{pictures.cohort.path}: the model was trained on patients named {listing(doubtful)}, "
            "but on other pictures. Give --same_patients true to leave them out, or "
            "--same_patients false if they are other people"
        )
    return splits
