"""From logits to probabilities and calls, by choices made on validation cases."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from thoraxnet.common.stats.logistic import fit_logistic
from thoraxnet.common.stats.roc import roc, threshold_for
from thoraxnet.data.errors import require

FLATTEST = 0.05
"""The least slope, in log-odds for each standard deviation. Above 0, so that ranks stay."""
LINEAR_TO = 12
"""Past this logit the map rises ever more slowly, or float64 would tie scores at 1."""


@dataclass(frozen=True)
class OperatingPoint:
    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        mapped = self.slope * logits.astype(np.float64) + self.intercept
        linear = mapped.clip(-LINEAR_TO, LINEAR_TO)
        return expit(linear + np.sign(mapped) * np.log1p(np.abs(mapped - linear)))


@dataclass(frozen=True)
class Policy:
    """How to choose an operating point."""

    threshold: str | float = "youden"
    calibrate: bool = True

    def __post_init__(self) -> None:
        known = re.fullmatch(r"youden|((sensitivity|specificity)=)?(0?\.\d+|1(\.0*)?)", self._rule)
        allowed = "youden, sensitivity=0.9, specificity=0.9 or a probability"
        require(bool(known), "threshold", self.threshold, allowed)

    @property
    def _rule(self) -> str:
        return str(self.threshold).lower().replace(" ", "")

    def choose(self, labels: np.ndarray, logits: np.ndarray) -> OperatingPoint:
        slope, intercept = platt(labels, logits) if self.calibrate else (1.0, 0.0)
        aim, _, amount = self._rule.rpartition("=")
        curve = roc(labels, OperatingPoint(slope, intercept).probabilities(logits))
        if amount == "youden":
            threshold = threshold_for(curve) if curve else 0.5
        else:
            threshold = threshold_for(curve, aim, float(amount)) if aim and curve else float(amount)
        return OperatingPoint(slope, intercept, threshold)


def platt(labels: np.ndarray, logits: np.ndarray) -> tuple[float, float]:
    """Platt's map, with his softened targets, which keep it finite when the classes separate."""
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre, spread = float(logits.mean()), float(logits.std()) or 1.0
    (slope,), intercept = fit_logistic((logits[:, None] - centre) / spread, targets, least=FLATTEST)
    return float(slope / spread), float(intercept - slope * centre / spread)
