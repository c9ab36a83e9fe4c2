"""Open every file of a cohort, and say what is wrong with it."""

from collections import Counter

import numpy as np

from thoraxnet.data.cohort import Case, Cohort, Row, by_image, unlabelled
from thoraxnet.data.errors import InputError, Problem, counted, listing
from thoraxnet.data.files import is_volume, needs_itk
from thoraxnet.data.fingerprints import FINGERPRINT, fingerprint, shared_pictures
from thoraxnet.data.masks import read_mask
from thoraxnet.data.parallel import over_files
from thoraxnet.data.pictures import read_frames

Opened = tuple[list[np.ndarray], list[Problem]]
"""A row's fingerprints and its problems."""


def check_cohort(cohort: Cohort, allow_similar: bool = False) -> list[Problem]:
    """The faults in the files, and the gaps. Those in the table come from `parse_cohort`."""
    rows = cohort.rows
    problems, frame_rows, prints = [], [], []
    files = by_image(rows)
    mapped = over_files(
        any(map(needs_itk, {p for row in rows for p in (row.image, row.mask) if p}))
    )
    for own, opened in zip(files, mapped(_open, files, "Reading"), strict=True):
        for row, (row_prints, found) in zip(own, opened, strict=True):
            problems += found
            frame_rows += [row] * len(row_prints)
            prints += row_prints
    problems += shared_pictures(frame_rows, np.array(prints, FINGERPRINT), allow_similar)

    no_label = unlabelled(cohort.cases)
    if no_label and len(no_label) == len(cohort.cases):
        no_label = [
            Problem(0, "no case has a label, so only `predict` or a segmenter can use it", False)
        ]
    if any(row.mask for row in rows):
        message = "no mask, so radiomics or --data.roi true would stop here"
        problems += [Problem(row.number, message, False) for row in rows if not row.mask]
    modes = set(cohort.modes)
    for case in cohort.cases:
        if lacking := sorted(modes - {row.mode for row in case.rows}):
            message = f"case {case.name!r} lacks {listing(lacking)}; its other modes will serve"
            problems.append(Problem(case.rows[0].number, message, False))
    return problems + no_label


def describe(cases: list[Case], classes: tuple[str, str]) -> str:
    """Such as `30 cases of 28 patients (18 benign, 12 malignant)`."""
    labels = Counter(case.label for case in cases)
    names = {0: classes[0], 1: classes[1], None: "with no label"}
    counts = ", ".join(
        f"{labels[label]} {'of class ' * name[:1].isdigit()}{name}"
        for label, name in names.items()
        if labels[label]
    )
    whole = (
        f"{counted(len(cases), 'case')} of {counted(len({c.patient for c in cases}), 'patient')}"
    )
    return whole if labels[None] == len(cases) else f"{whole} ({counts})"


def _open(rows: list[Row]) -> list[Opened]:
    """The rows of one file."""
    try:
        if is_volume(rows[0].image):
            from thoraxnet.data.volume_check import check_volume

            return check_volume(rows)
    except InputError as error:
        return [([], [Problem(row.number, str(error))]) for row in rows]
    return [_open_picture(row) for row in rows]


def _open_picture(row: Row) -> Opened:
    prints, problems = [], []
    try:
        frames = read_frames(row.image)
        prints = [fingerprint(frame) for frame in frames]
        if any(frame.min() == frame.max() for frame in frames):
            problems.append(Problem(row.number, f"image {row.image} is blank", False))
        if row.mask and not read_mask(row.mask, frames[0].shape, row.image).any():
            message = f"mask {row.mask} is empty, so --data.roi true would stop here"
            problems.append(Problem(row.number, message, False))
    except InputError as error:
        problems.append(Problem(row.number, str(error)))
    return prints, problems
