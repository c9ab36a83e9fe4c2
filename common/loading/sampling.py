"""Which frames of which cases go into each batch. Samplers yield indices, never pixels."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thoraxnet.common.loading.balance import BalancedEpochs
from thoraxnet.common.loading.inputs import FrameIndex


@dataclass(frozen=True)
class BatchIndices:
    """One batch, as indices."""

    cases: np.ndarray
    slots: np.ndarray
    """(cases, modes): each frame's slot in its mode's cache."""
    draws: np.ndarray
    seed: tuple[int, ...] = ()
    blend: tuple[np.ndarray, np.ndarray] | None = None
    """For SMOTE: other slots, and how much of each to mix in."""


@dataclass
class TrainingSampler:
    """Draws an epoch's batches, with one of each case's frames for each mode.

    An epoch depends on the seed and its number alone, so a resumed run sees the same batches.
    """

    index: FrameIndex
    epochs: BalancedEpochs
    batch_size: int
    seed: int
    epoch: int = 0
    rank: int = 0
    processes: int = 1
    even: bool = False
    """Whether the batches share the cases equally, so that the last is not a small one."""

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        """Count the batches. A last case joins the batch before, since batch norm needs two."""
        mine = math.ceil(len(self.epochs) / self.processes)
        return max(1, math.ceil((mine - (self.batch_size > 1)) / self.batch_size))

    def __iter__(self) -> Iterator[BatchIndices]:
        rng = np.random.default_rng([self.seed, self.epoch])
        cases, partners = self.epochs.draw(rng)
        counts = self.index.counts[cases]
        slots = self.index.slots_of(cases, rng.integers(counts.clip(1)))
        # A missing mode is filled from another training case. It gets no weight and no loss,
        # but a blank image would distort the statistics of batch normalisation.
        for mode_slots, has in zip(slots.T, counts.T > 0, strict=True):
            mode_slots[~has] = rng.choice(mode_slots[has], np.count_nonzero(~has))
        others = self.index.slots_of(partners, np.zeros_like(counts))
        # Up to a half, so that a blend stays nearer to the case whose mask it keeps.
        amounts = rng.uniform(0, 0.5, others.shape) * (partners != cases)[:, None] * (others > 0)
        mine = _share(len(cases), self.rank, self.processes)
        cuts = len(self) if self.even else self.batch_size * np.arange(1, len(self))
        for step, some in enumerate(np.array_split(mine, cuts)):
            seed = (self.seed, self.epoch, self.rank, step)
            blend = (others[some], amounts[some].astype(np.float32)) if self.epochs.blends else None
            yield BatchIndices(cases[some], slots[some], np.zeros_like(some), seed, blend)


def evaluation_batches(
    index: FrameIndex,
    cases: np.ndarray,
    draws: int,
    batch_size: int,
    rank: int = 0,
    processes: int = 1,
) -> list[BatchIndices]:
    """Batch every case `draws` times, or once if it has no frames to choose from.

    Processes share out whole batches, so each batch is the one that a single process would get.
    A batch may come twice, to keep them in step; the metrics count it once.
    """
    first, several = np.zeros((1, index.counts.shape[1]), int), index.counts.max(axis=1) > 1
    choices = [_draws(index, case, draws) if several[case] else first for case in cases.tolist()]
    repeated = np.repeat(cases, [len(choice) for choice in choices])
    slots = index.slots_of(repeated, np.concatenate(choices))
    numbers = np.concatenate([np.arange(len(choice)) for choice in choices])
    batches = [slice(start, start + batch_size) for start in range(0, len(repeated), batch_size)]
    picks = [BatchIndices(repeated[some], slots[some], numbers[some]) for some in batches]
    return [picks[place] for place in _share(len(picks), rank, processes)]


def _share(count: int, rank: int, processes: int) -> np.ndarray:
    """Give this process its places among `count`. All get as many, so some may come twice."""
    return np.arange(rank, math.ceil(count / processes) * processes, processes) % count


def _draws(index: FrameIndex, case: int, draws: int) -> np.ndarray:
    """Choose the frame of each draw and mode. None comes again before all have come.

    The seed is the case's own pixels, so it scores the same in any cohort and under any name.
    """
    counts = index.counts[case].clip(1)
    digest = hashlib.sha256("".join(index.digests[case]).encode()).digest()
    columns = []
    for mode, count in enumerate(counts):
        rng = np.random.default_rng([mode, *digest])
        rounds = [rng.permutation(count) for _ in range(math.ceil(draws / count))]
        columns.append(np.concatenate(rounds)[:draws])
    return np.stack(columns, axis=1)
