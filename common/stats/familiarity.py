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
LEAST_LIMIT = 1.7
HEADROOM = 1.3
"""The limit is at least this many times the distance within which 95% of training cases lie."""


@dataclass(frozen=True)
class Familiar:
    """Each measure's median and spread in the training cases, and how far a case may lie off."""

    medians: Sequence[float]
    spreads: Sequence[float]
    """0 for a measure that does not count, because it is missing or constant in training."""
    limit: float = LEAST_LIMIT
    covariance: Sequence[Sequence[float]] = ()
    """That of the measures, in units of their spreads. Without it, they count as independent."""

    @classmethod
    def fit(cls, measures: np.ndarray, allowances: Sequence[float] = ()) -> Self:
        """Summarise (cases, measures).

        `allowances` say how far another scanner may move each measure, and widen its spread. Only
        with them is the covariance kept: there can be more radiomic features than cases.
        """
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of all NaN
            low, medians, high = np.nanquantile(_finite(measures), CENTRAL, axis=0)
        spreads = np.hypot((high - low) / CENTRAL_WIDTH, allowances or 0)
        summary = cls(np.nan_to_num(medians).tolist(), np.nan_to_num(spreads).tolist())
        if allowances:
            offsets = summary._offsets(measures)
            covariance = offsets.T @ offsets / len(offsets) + np.diag((allowances / spreads) ** 2)
            summary = replace(summary, covariance=covariance.tolist())
        usual = float(np.quantile(summary.distances(measures), CENTRAL[-1]))
        return replace(summary, limit=max(LEAST_LIMIT, HEADROOM * usual))

    def distances(self, measures: np.ndarray) -> np.ndarray:
        """Give each case's Mahalanobis distance, scaled so that a typical one is about 1."""
        offsets = self._offsets(measures)
        weighted = np.linalg.solve(self.covariance, offsets.T).T if self.covariance else offsets
        counted = np.count_nonzero(~np.isnan(offsets), axis=1)
        return np.sqrt(np.nansum(offsets * weighted, axis=1) / counted.clip(1))

    def _offsets(self, measures: np.ndarray) -> np.ndarray:
        """Give the distances from the medians, in spreads. Those that do not count are NaN."""
        spreads = np.where(self.spreads, self.spreads, np.nan)
        return ((_finite(measures) - self.medians) / spreads).clip(-FARTHEST, FARTHEST)


Summaries = Mapping[str, Familiar]
"""By mode."""


def _finite(measures: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(measures), measures.astype(float), np.nan)
