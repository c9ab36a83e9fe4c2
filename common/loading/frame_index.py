"""Where each case's frames lie in the cache. No torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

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
    owners = np.array([place[row.case] for frames in by_mode for row in frames.rows], int)
    modes = np.repeat(np.arange(len(by_mode)), [len(frames.rows) for frames in by_mode])
    slots = np.concatenate([1 + np.arange(len(frames.rows)) for frames in by_mode])
    digests = np.concatenate([frames.digests for frames in by_mode])
    order = np.lexsort((digests, modes, owners))
    counts = np.zeros((len(cases), len(by_mode)), int)
    np.add.at(counts, (owners, modes), 1)
    starts = counts.cumsum().reshape(counts.shape) - counts
    names, ends = digests[order].astype(str).tolist(), [0, *counts.sum(axis=1).cumsum().tolist()]
    own = [names[start:stop] for start, stop in pairwise(ends)]
    return FrameIndex(counts, starts, np.append(slots[order], 0), own)
