"""Even out the classes of an epoch's training cases, by index and never by copies. No torch."""

from dataclasses import dataclass

import cv2
import numpy as np

from thoraxnet.common.loading.inputs import Inputs
from thoraxnet.data.errors import require

NEIGHBOURS, THUMBNAIL = 5, 16


@dataclass
class Balance:
    """What an epoch holds beside each training case once. Every case is augmented alike.

    Args:
        undersample: The share of the larger class that an epoch keeps, drawn anew each time.
        oversample: The share of the remaining gap that repeats of the smaller class fill.
        smote: The share of that gap that blends of two similar pictures of that class fill.
        hard: The share of the larger class's draws that go by how wrong the network has been.
    """

    undersample: float = 1.0
    oversample: float = 0.0
    smote: float = 0.0
    hard: float = 0.0

    def __post_init__(self) -> None:
        share = self.undersample
        require(0 < share <= 1, "data.balance.undersample", share, "above 0, and at most 1")
        for name in ("oversample", "smote", "hard"):
            share = getattr(self, name)
            require(0 <= share <= 1, f"data.balance.{name}", share, "0 to 1")


class Epochs:
    """Draws each epoch's cases from the training cases alone."""

    def __init__(
        self,
        inputs: Inputs,
        cases: np.ndarray,
        balance: Balance,
        hardness: np.ndarray | None = None,
    ) -> None:
        """`hardness` has a number for each of the cohort's cases, which training updates."""
        self.hard, self.hardness = balance.hard, hardness
        self.cases, labels = cases, inputs.targets[cases]
        self.smaller, self.larger = sorted((cases[labels == 1], cases[labels != 1]), key=len)
        self.kept = max(len(self.smaller), round(len(self.larger) * balance.undersample))
        gap = self.kept - len(self.smaller)
        self.repeats, self.blends = round(gap * balance.oversample), round(gap * balance.smote)
        self.neighbours = _neighbours(inputs, self.smaller) if self.blends else None

    def __len__(self) -> int:
        return len(self.smaller) + self.kept + self.repeats + self.blends

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Shuffled cases, and the case that each is blended with: as a rule, itself."""
        cases = self.cases
        if self.hard and self.hardness is not None:
            hardness = self.hardness[self.larger].astype(float) + 1e-12
            chances = self.hard * hardness / hardness.sum() + (1 - self.hard) / len(hardness)
            cases = np.append(self.smaller, rng.choice(self.larger, self.kept, p=chances))
        elif self.kept < len(self.larger):
            cases = np.append(self.smaller, rng.permutation(self.larger)[: self.kept])
        if self.repeats:  # none comes a third time before all have come twice
            cases = np.append(cases, np.resize(rng.permutation(self.smaller), self.repeats))
        partners = cases
        if self.neighbours is not None:
            own = np.resize(rng.permutation(len(self.smaller)), self.blends)
            near = self.neighbours[own, rng.integers(self.neighbours.shape[1], size=self.blends)]
            cases, partners = np.append(cases, self.smaller[own]), np.append(cases, near)
        order = rng.permutation(len(cases))
        return cases[order], partners[order]


def _neighbours(inputs: Inputs, cases: np.ndarray) -> np.ndarray:
    """For each case, the nearest others, by small copies of their first frames."""
    from sklearn.neighbors import NearestNeighbors

    if len(cases) < 2:
        return cases[:, None]
    slots = inputs.index.slots_of(cases, np.zeros_like(inputs.index.counts[cases]))
    small = []
    for frames, own in zip(inputs.frames.values(), slots.T, strict=True):
        pixels, size = frames.pixels(), (THUMBNAIL, THUMBNAIL)
        shrunk = [cv2.resize(pixels[slot], size, interpolation=cv2.INTER_AREA) for slot in own]
        small.append(np.reshape(shrunk, (len(cases), -1)).astype(np.float32))
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(cases) - 1)).fit(np.hstack(small))
    return cases[search.kneighbors(return_distance=False)]
