"""Whether a cohort holds pictures or CT scans, and whether they suit a network. No torch."""

from collections.abc import Iterable

import numpy as np

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.data.cohort import Cohort
from thoraxnet.data.errors import InputError
from thoraxnet.data.frames import Frames

PICTURES, CT = "pictures", "ct"
NAMES = {PICTURES: "an 8-bit picture", CT: "a CT volume in Hounsfield units"}
TELLING = 0.75
"""The AUC from which padding alone gives the class away."""
FEWEST = 20
"""With fewer cases of a class, chance reaches that too often."""


def refuse_telling_padding(cohort: Cohort, modes: Iterable[Frames], field_of_view: float) -> None:
    """Crops that were cut close to each mask show the network where their edge lies."""
    label_of = {case.name: case.label for case in cohort.cases}
    for frames in modes:
        if frames.padded is None or not frames.padded.any():
            continue
        labels = np.array([label_of[row.case] for row in frames.rows], float)  # NaN for none
        area = plain_auc(labels, frames.padded) or 0.5
        if (
            max(area, 1 - area) > TELLING
            and min((labels == 0).sum(), (labels == 1).sum()) >= FEWEST
        ):
            raise InputError(
                f"{cohort.path}: its volumes are smaller than the field of view of "
                f"{field_of_view:g} mm, and the padding alone tells the classes apart (AUC "
                f"{max(area, 1 - area):.2f}). A network can tell how they were cropped. Use "
                "wider crops, a smaller --data.field_of_view, or --data.allow_padding true"
            )


def refuse_telling_gaps(cohort: Cohort) -> None:
    """A model that reads masks also sees which cases have none."""
    labelled = [case for case in cohort.cases if case.label is not None]
    labels = np.array([case.label for case in labelled], int)
    masked = np.array([any(row.mask for row in case.rows) for case in labelled], float)
    area = plain_auc(labels, masked) or (0.5 if len(set(labels)) < 2 else 0)
    if abs(area - 0.5) > 0.1 and np.bincount(labels).min() >= FEWEST / 4:
        shares = " and ".join(
            f"{masked[labels == n].mean():.0%} of {cohort.classes[n]}" for n in (0, 1)
        )
        raise InputError(
            f"{cohort.path}: {shares} cases have a mask, which would give the class away. Outline "
            "the others too, or give --data.masks false"
        )
