"""A cohort's cached frames in the chosen modes, with the cases that have any. No torch."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from thoraxnet.common.loading.frame_index import FrameIndex, index_frames
from thoraxnet.common.loading.modes import Mode
from thoraxnet.data.cache import Frames, Recipe, UnreadableRows, cached_frames
from thoraxnet.data.cohort import Case, Cohort, Row
from thoraxnet.data.errors import Problem, stop_on


@dataclass(frozen=True)
class CohortPictures:
    cohort: Cohort
    cases: list[Case]
    """Those with a picture in at least one of the modes."""
    frames: dict[str, Frames]
    index: FrameIndex

    @property
    def channels(self) -> dict[str, int]:
        return {mode: frames.recipe.channels for mode, frames in self.frames.items()}

    @property
    def targets(self) -> np.ndarray:
        return np.array([-1 if case.label is None else case.label for case in self.cases])

    def without_pictures(self) -> list[Case]:
        used = {case.name for case in self.cases}
        return [case for case in self.cohort.cases if case.name not in used]

    def missing_modes(self, case: int) -> list[str]:
        counts = zip(self.frames, self.index.counts[case], strict=True)
        return [mode for mode, count in counts if not count]

    def all_frames(self) -> tuple[list[Row], np.ndarray]:
        """The row and the fingerprint of each frame, in all the modes."""
        rows = [row for frames in self.frames.values() for row in frames.rows]
        return rows, np.concatenate([frames.prints for frames in self.frames.values()])

    def signature(self, splits: Mapping[str, str]) -> str:
        """It changes with any case, label, picture or split."""
        digest = hashlib.sha256()
        for case, own in zip(self.cases, self.index.digests, strict=True):
            digest.update(
                repr((case.name, case.patient, case.label, splits[case.patient], own)).encode()
            )
        return digest.hexdigest()


def load_pictures(
    cohort: Cohort, modes: Sequence[Mode], recipe: Recipe, cache: Path
) -> CohortPictures:
    """Each mode has a cache of its own, so runs on different sets of modes share them."""
    frames = {}
    problems: list[Problem] = []
    for mode in modes:
        rows = [row for row in cohort.rows if row.mode == mode.in_cohort]
        try:
            frames[mode.name] = cached_frames(rows, replace(recipe, channels=mode.channels), cache)
        except UnreadableRows as error:
            problems += error.problems
    stop_on(problems, cohort.path)
    used = {row.case for of_mode in frames.values() for row in of_mode.rows}
    cases = [case for case in cohort.cases if case.name in used]
    return CohortPictures(cohort, cases, frames, index_frames(cases, list(frames.values())))
