"""Tell whether a case is like the training cases, from a summary that holds none of them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

CENTRAL = (0.05, 0.5, 0.95)
CENTRAL_WIDTH = 3.29
"""The standard deviations between the 5th and the 95th percentile of a normal distribution."""
FARTHEST = 6.0
"""No single measure counts for more standard deviations than this."""
LEAST_LIMIT = 1.8
HEADROOM = 1.3
"""The limit is at least this many times the distance within which 95% of training cases lie."""


@dataclass(frozen=True)
class Familiar:
    """Each measure's median and spread in the training cases, and how far a case may lie off."""

    medians: Sequence[float]
    spreads: Sequence[float]
    """0 for a measure that does not count, because it is missing or constant in training."""
    limit: float

    @classmethod
    def fit(cls, measures: np.ndarray, allowances: Sequence[float] | float = 0) -> Self:
        """Summarise (cases, measures). `allowances` widen the spreads, for other scanners."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of all NaN
            low, medians, high = np.nanquantile(_finite(measures), CENTRAL, axis=0)
        spreads = np.hypot((high - low) / CENTRAL_WIDTH, allowances)
        summary = cls(np.nan_to_num(medians).tolist(), np.nan_to_num(spreads).tolist(), 0)
        usual = float(np.quantile(summary.distances(measures), CENTRAL[-1]))
        return replace(summary, limit=max(LEAST_LIMIT, HEADROOM * usual))

    def distances(self, measures: np.ndarray) -> np.ndarray:
        """Give each case's root mean square distance from the medians, in standard deviations."""
        spreads = np.where(self.spreads, self.spreads, np.nan)
        offsets = ((_finite(measures) - self.medians) / spreads).clip(-FARTHEST, FARTHEST)
        counted = np.count_nonzero(~np.isnan(offsets), axis=1)
        return np.sqrt(np.nansum(offsets**2, axis=1) / counted.clip(1))


Summaries = Mapping[str, Familiar]
"""By mode."""


def _finite(measures: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(measures), measures.astype(float), np.nan)
