"""Even out the classes of an epoch's training cases, by index and never by copies."""

import cv2
import numpy as np

from thoraxnet.common.formats.augmentation import Balance
from thoraxnet.common.loading.inputs import Inputs

NEIGHBOURS, THUMBNAIL = 5, 16


class BalancedEpochs:
    """Draws each epoch's cases from the training cases alone."""

    def __init__(
        self,
        inputs: Inputs,
        cases: np.ndarray,
        balance: Balance | None,
        hardness: np.ndarray | None = None,
    ) -> None:
        """`hardness` has a number for each of the cohort's cases, which training updates."""
        balance = balance or Balance()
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
        """Draw shuffled cases, and the case that each is blended with: as a rule, itself."""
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
            chosen = np.resize(rng.permutation(len(self.smaller)), self.blends)
            near = self.neighbours[chosen, rng.integers(self.neighbours.shape[1], size=self.blends)]
            cases, partners = np.append(cases, self.smaller[chosen]), np.append(cases, near)
        order = rng.permutation(len(cases))
        return cases[order], partners[order]


def _neighbours(inputs: Inputs, cases: np.ndarray) -> np.ndarray:
    """Find each case's nearest others, by small copies of their first frames."""
    from sklearn.neighbors import NearestNeighbors

    if len(cases) < 2:
        return cases[:, None]
    slots = inputs.index.slots_of(cases, np.zeros_like(inputs.index.counts[cases]))
    small = []
    for frames, chosen in zip(inputs.frames.values(), slots.T, strict=True):
        pixels, size = frames.pixels(), (THUMBNAIL, THUMBNAIL)
        shrunk = [cv2.resize(pixels[slot], size, interpolation=cv2.INTER_AREA) for slot in chosen]
        small.append(np.reshape(shrunk, (len(cases), -1)).astype(np.float32))
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(cases) - 1)).fit(np.hstack(small))
    return cases[search.kneighbors(return_distance=False)]
