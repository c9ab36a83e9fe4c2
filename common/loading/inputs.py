"""What a model reads of a cohort: frames by mode, and the cases that have any. No torch."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thoraxnet.common.loading.frame_index import FrameIndex, index_frames
from thoraxnet.data.cohort import Case, Cohort, Row
from thoraxnet.data.frames import Frames


@dataclass(frozen=True)
class Inputs:
    cohort: Cohort
    cases: list[Case]
    """Those with a picture in at least one of the modes."""
    frames: dict[str, Frames]
    index: FrameIndex
    about: dict[str, Any]
    """Their `kind`, and what else a checkpoint needs to read another cohort the same way."""

    @property
    def channels(self) -> dict[str, int]:
        return {mode: frames.channels for mode, frames in self.frames.items()}

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([-1 if case.label is None else case.label for case in self.cases])

    def left_out(self) -> list[tuple[Case, str]]:
        """The table's other cases, each with the reason."""
        used = {case.name for case in self.cases}
        lacking = [case for case in self.cohort.cases if case.name not in used]
        reason = "the model's modes have no picture"
        return [*self.cohort.left_out, *((case, reason) for case in lacking)]

    def missing_modes(self) -> list[str]:
        """Those of each case, joined by `|`."""
        patterns, places = np.unique(self.index.counts == 0, axis=0, return_inverse=True)
        names = ["|".join(itertools.compress(self.frames, pattern)) for pattern in patterns]
        return [names[place] for place in places.tolist()]

    def frames_used(self) -> list[str]:
        """For each case, such as `a.mp4: 12|48|90`, counted from 0. Empty if there is no clip."""
        used: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for frames in self.frames.values():
            for place in np.flatnonzero(frames.numbers >= 0):
                row = frames.rows[place]
                used[row.case][row.image.name].append(str(frames.numbers[place]))
        return [
            "; ".join(f"{name}: {'|'.join(own)}" for name, own in used.get(case.name, {}).items())
            for case in (self.cases if used else ())
        ]

    def all_prints(self) -> tuple[list[Row], np.ndarray]:
        """A row and the fingerprint of each picture or scan, in all the modes."""
        rows = [row for frames in self.frames.values() for row in frames.print_rows]
        return rows, np.concatenate([frames.prints for frames in self.frames.values()])

    def signature(self, splits: Mapping[str, str]) -> str:
        """It changes with any case, label, picture or split."""
        digest = hashlib.sha256()
        for case, own in zip(self.cases, self.index.digests, strict=True):
            digest.update(
                repr((case.name, case.patient, case.label, splits[case.patient], own)).encode()
            )
        return digest.hexdigest()


def gather_inputs(cohort: Cohort, frames: dict[str, Frames], about: dict[str, Any]) -> Inputs:
    used = {row.case for of_mode in frames.values() for row in of_mode.rows}
    cases = [case for case in cohort.cases if case.name in used]
    return Inputs(cohort, cases, frames, index_frames(cases, list(frames.values())), about)
