"""A classifier's outputs for some cases, gathered from the draws of their frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thoraxnet.data.errors import InputError


@dataclass(frozen=True)
class Scores:
    cases: np.ndarray
    """Their places in `Inputs.cases`, in order."""
    labels: np.ndarray
    draws: np.ndarray
    """Logits, (cases, draws). A case with no frames to choose from repeats its only one."""
    parts: np.ndarray
    """(cases, parts): the logits of the model's parts."""
    features: np.ndarray
    """(cases, features): what the model's head reads, if that was asked for."""

    @classmethod
    def gather(cls, rows: np.ndarray, parts: int) -> Self:
        """Collect rows of case, draw, label, logit, parts and features. A repeat counts once."""
        if not np.isfinite(rows).all():
            raise not_finite("scores are")
        cases, first, place = np.unique(rows[:, 0], return_index=True, return_inverse=True)
        draw = rows[:, 1].astype(int)
        outputs = np.repeat(rows[first, None, 3:], draw.max() + 1, axis=1).astype(np.float64)
        outputs[place, draw] = rows[:, 3:]
        others = np.split(outputs[..., 1:].mean(axis=1), [parts], axis=1)
        return cls(cases.astype(int), rows[first, 2].astype(int), outputs[..., 0], *others)

    @property
    def logits(self) -> np.ndarray:
        return self.draws.mean(axis=1)

    def cross_entropy(self, logits: np.ndarray) -> np.ndarray:
        """Give the loss of each column of logits against these cases' labels."""
        return np.logaddexp(0, (1 - 2 * self.labels[:, None]) * logits).mean(axis=0)


def class_counts(labels: np.ndarray) -> tuple[int, int]:
    return int(np.sum(labels == 0)), int(np.sum(labels == 1))


def not_finite(what: str) -> InputError:
    return InputError(
        f"the model's {what} not finite; train with a lower --model.lr, or with "
        "--trainer.precision 32-true"
    )
