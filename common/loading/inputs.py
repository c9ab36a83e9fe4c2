"""What a model reads of a cohort: frames by mode, and the cases that have any."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from thoraxnet.common.formats.model_info import InputSpec
from thoraxnet.data.cohort.cases import Case, Cohort, Row
from thoraxnet.data.cohort.check import describe
from thoraxnet.data.cohort.dual_screens import describe_panes, undivided
from thoraxnet.data.cohort.survey import Survey
from thoraxnet.data.errors import MAX_LISTED, listing, summarised
from thoraxnet.data.images.frames import Frames
from thoraxnet.data.radiomics.repeats import Repeats


@dataclass(frozen=True)
class FrameIndex:
    """Where each case's frames lie in the cache."""

    counts: np.ndarray
    """(cases, modes): how many frames there are."""
    starts: np.ndarray
    """(cases, modes): where in `slots` they begin."""
    slots: np.ndarray
    digests: list[list[str]]
    """Those of each case's images."""

    def slots_of(self, cases: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """Give the slot of each case's chosen frame in each mode, or the blank slot 0."""
        return np.where(self.counts[cases] > 0, self.slots[self.starts[cases] + choices], 0)

    def all_slots(self, case: int, mode: int) -> np.ndarray:
        """Give the slots of all of a case's frames in the mode at this place."""
        return self.slots[self.starts[case, mode] :][: self.counts[case, mode]]


def index_frames(cases: Sequence[Case], by_mode: Sequence[Frames]) -> FrameIndex:
    """Order each case's frames by their pixels, so that file names and row order do not matter."""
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
    by_case = [names[start:stop] for start, stop in itertools.pairwise(ends)]
    return FrameIndex(counts, starts, np.append(slots[order], 0), by_case)


@dataclass(frozen=True)
class Inputs:
    cohort: Cohort
    cases: list[Case]
    """Those with an image in at least one of the modes."""
    frames: dict[str, Frames]
    index: FrameIndex
    spec: InputSpec
    surveyed: Survey = field(default_factory=Survey)
    """What the files hold beside the frames, once copies have been looked for."""
    acquisition: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For features: each case's cells of `ACQUISITION`. Only the run's tables get them."""
    repeats: Repeats | None = None
    """For training on features: their values under other masks."""

    @cached_property
    def targets(self) -> np.ndarray:
        return np.array([-1 if case.label is None else case.label for case in self.cases])

    def repeats_of(self, places: Iterable[int]) -> np.ndarray | None:
        """Give these cases' features under each mask, as (cases, masks, features), if measured."""
        if self.repeats is None:
            return None
        return self.repeats.of_cases([self.cases[place].name for place in places])

    def left_out(self) -> list[tuple[Case, str]]:
        """List the table's other cases, each with the reason."""
        used = {case.name for case in self.cases}
        lacking = [case for case in self.cohort.cases if case.name not in used]
        reason = "the model's modes have no image"
        return [*self.cohort.left_out, *((case, reason) for case in lacking)]

    def gaps(self) -> list[str]:
        """Tell the user of dual screens, of missing modes, and of the cases that are left out."""
        classes, lines = self.cohort.classes, describe_panes(self.cohort.rows)
        noticed = (row for frames in self.frames.values() for row in frames.undivided_rows())
        lines += [
            f"warning: {line}" for line in summarised(map(undivided, noticed), self.cohort.path)
        ]
        for mode, counts in zip(self.frames, self.index.counts.T, strict=True):
            if lacking := [self.cases[place] for place in np.flatnonzero(counts == 0)]:
                lines.append(
                    f"No {mode} in {describe(lacking, classes)}: their other modes are used."
                )
        by_reason = defaultdict(list)
        for case, reason in self.left_out():
            by_reason[reason].append(case)
        for reason, cases in by_reason.items():
            few = f": {listing([case.name for case in cases])}" if len(cases) <= MAX_LISTED else ""
            which = describe(cases, classes)
            lines.append(f"Left out, because {reason}: {which}. excluded.csv names them{few}.")
        return lines

    def missing_modes(self) -> list[str]:
        """Name the modes that each case lacks, joined by `|`."""
        patterns, places = np.unique(self.index.counts == 0, axis=0, return_inverse=True)
        names = ["|".join(itertools.compress(self.frames, pattern)) for pattern in patterns]
        return [names[place] for place in places.tolist()]

    def frames_used(self) -> list[str]:
        """Name each case's frames of clips, such as `a.mp4: 12|48|90`, counted from 0."""
        used: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for frames in self.frames.values():
            for place in np.flatnonzero(frames.numbers >= 0):
                row = frames.rows[place]
                used[row.case][row.image.name].append(str(frames.numbers[place]))
        return [
            "; ".join(f"{name}: {'|'.join(n)}" for name, n in used.get(case.name, {}).items())
            for case in (self.cases if used else ())
        ]

    def all_prints(self) -> tuple[list[Row], np.ndarray]:
        """Give the row and the fingerprint of each image or scan, in all the modes."""
        rows = [row for frames in self.frames.values() for row in frames.print_rows]
        return rows, np.concatenate([frames.prints for frames in self.frames.values()])

    def signature(self, splits: Mapping[str, str]) -> str:
        """Make a digest that changes with any case, label, image or split."""
        digest = hashlib.sha256()
        for case, pixels in zip(self.cases, self.index.digests, strict=True):
            digest.update(
                repr((case.name, case.patient, case.label, splits[case.patient], pixels)).encode()
            )
        return digest.hexdigest()


def gather_inputs(cohort: Cohort, frames: dict[str, Frames], spec: InputSpec) -> Inputs:
    used = {row.case for of_mode in frames.values() for row in of_mode.rows}
    cases = [case for case in cohort.cases if case.name in used]
    return Inputs(cohort, cases, frames, index_frames(cases, list(frames.values())), spec)


def parameter_label(spec: InputSpec) -> int | None:
    """Give the mask value that a radiomics model's parameter file picks, if it picks one."""
    if not spec.extractor:
        return None
    from thoraxnet.data.radiomics.extractor import Extractor  # it is slow to import

    return Extractor(spec.extractor["params"]).label
