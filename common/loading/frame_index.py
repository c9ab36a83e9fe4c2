"""Where each case's frames lie in the cache. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thoraxnet.data.cohort import Case
from thoraxnet.data.frames import Frames


@dataclass(frozen=True)
class FrameIndex:
    counts: np.ndarray
    """(cases, modes): how many frames there are."""
    starts: np.ndarray
    """(cases, modes): where in `slots` they begin."""
    slots: np.ndarray
    digests: list[list[str]]
    """Those of each case's pictures."""

    def slots_of(self, cases: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """The slot of each case's chosen frame in each mode; the blank one, 0, if it has none."""
        return np.where(self.counts[cases] > 0, self.slots[self.starts[cases] + choices], 0)


def index_frames(cases: Sequence[Case], by_mode: Sequence[Frames]) -> FrameIndex:
    """A case's frames are ordered by their pixels, so file names and row order do not matter."""
    place = {case.name: number for number, case in enumerate(cases)}
    entries = sorted(
        (place[row.case], mode, digest.decode(), slot)
        for mode, frames in enumerate(by_mode)
        for slot, (row, digest) in enumerate(zip(frames.rows, frames.digests, strict=True), start=1)
    )
    counts = np.zeros((len(cases), len(by_mode)), int)
    digests: list[list[str]] = [[] for _ in cases]
    for case, mode, digest, _ in entries:
        counts[case, mode] += 1
        digests[case].append(digest)
    starts = counts.cumsum().reshape(counts.shape) - counts
    return FrameIndex(counts, starts, np.array([*(entry[3] for entry in entries), 0]), digests)
