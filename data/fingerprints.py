"""Recognise one picture in two files, which would leak across a split by patient."""

import hashlib
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from thoraxnet.data.cohort import Row
from thoraxnet.data.errors import Problem
from thoraxnet.data.pixels import Pixels

SIDE = 32
ALIKE = 0.8
"""The cosine between textures from which two pictures are one. docs/cohorts.md has its basis."""
FEWEST_DETAILS = 200
"""A picture with less texture than this is matched by its digest alone."""
BLOCK = 2048

FINGERPRINT = np.dtype([("digest", "S32"), ("texture", np.int8, SIDE * SIDE)])


def fingerprint(frame: Pixels) -> np.ndarray:
    """A digest of the pixels, and their texture, which survives compression and resizing.

    The texture says only whether each cell is brighter than its neighbours. Every cell thus
    counts the same, and the edges that all of a scanner's pictures share do not dominate.
    """
    grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    digest = hashlib.sha256(repr(grey.shape).encode() + grey.tobytes()).hexdigest()[:32]
    cells = cv2.resize(grey.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = (cells - cv2.blur(cells, (3, 3))).ravel()
    return np.array((digest, np.sign(detail) * (np.abs(detail) > 0.5)), FINGERPRINT)


def shared_pictures(rows: Sequence[Row], prints: np.ndarray) -> list[Problem]:
    """Each row that shows the picture of another patient's row. There is one row per print."""
    order = np.argsort([row.number for row in rows], kind="stable")
    rows, prints = [rows[index] for index in order], prints[order]
    patients = np.unique([row.patient for row in rows], return_inverse=True)[1]
    found = dict.fromkeys(_near_copies(prints["texture"], patients), "a re-saved copy of")
    found |= dict.fromkeys(_exact_copies(prints["digest"], patients), "the same picture as")
    return [
        Problem(
            rows[copy].number,
            f"{rows[copy].cells['image']!r} of patient {rows[copy].patient!r} is {kind} "
            f"{rows[first].cells['image']!r} of patient {rows[first].patient!r} in row "
            f"{rows[first].number}; remove one, or give both the same patient",
        )
        for (copy, first), kind in found.items()
        if rows[copy].image != rows[first].image or rows[copy].case != rows[first].case
    ]


def _exact_copies(digests: np.ndarray, patients: np.ndarray) -> Iterator[tuple[int, int]]:
    _, first_of_kind, kind = np.unique(digests, return_index=True, return_inverse=True)
    first = first_of_kind[kind]
    for copy in np.flatnonzero(patients != patients[first]):
        yield int(copy), int(first[copy])


def _near_copies(textures: np.ndarray, patients: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each picture with the first earlier one of another patient that is alike."""
    details = np.count_nonzero(textures, axis=1)
    scale = np.where(details >= FEWEST_DETAILS, details.clip(1) ** -0.5, 0).astype(np.float32)
    unmatched = np.ones(len(textures), bool)
    for early in range(0, len(textures), BLOCK):
        firsts = slice(early, early + BLOCK)
        unit = textures[firsts] * scale[firsts, None]
        for late in range(early, len(textures), BLOCK):
            copies = slice(late, late + BLOCK)
            alike = (textures[copies] * scale[copies, None]) @ unit.T >= ALIKE
            alike &= (patients[copies, None] != patients[firsts]) & unmatched[copies, None]
            alike = np.tril(alike, -1) if late == early else alike
            for copy in np.flatnonzero(alike.any(axis=1)):
                unmatched[late + copy] = False
                yield late + int(copy), early + int(alike[copy].argmax())
