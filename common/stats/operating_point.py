"""From logits to probabilities and calls, by choices made on validation cases."""

import re
from dataclasses import dataclass

import numpy as np
import scipy

from thoraxnet.common.stats.logistic import LogisticFit, expit, fit_logistic
from thoraxnet.common.stats.roc import roc, threshold_for
from thoraxnet.data.errors import require

LINEAR_TO = 12
"""Past this logit the map rises ever more slowly, or float64 would tie scores at 1."""
FLATTEST = 0.05
"""The least slope, in log-odds for each standard deviation. Above 0, so that ranks stay."""
SLOPE_PRIORS = ((0.2, 0.3), (0.7, 0.5), (1.0, 2.0))
"""Means and standard deviations of that slope, for a weak, a fair and a strong model."""
ENOUGH_CASES = 50
"""With this many of the rarer class, the validation cases' own prevalence and cut count half."""


@dataclass(frozen=True)
class OperatingPoint:
    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        mapped = self.slope * logits.astype(np.float64) + self.intercept
        linear = mapped.clip(-LINEAR_TO, LINEAR_TO)
        return expit(linear + np.sign(mapped) * np.log1p(np.abs(mapped - linear)))


def calibrated_logits(probabilities: np.ndarray) -> np.ndarray:
    """Invert the last step of `OperatingPoint.probabilities`, with its slow tails."""
    slowed = np.log(probabilities) - np.log1p(-probabilities)
    linear = slowed.clip(-LINEAR_TO, LINEAR_TO)
    return linear + np.sign(slowed) * np.expm1(np.abs(slowed - linear))


@dataclass(frozen=True)
class Policy:
    """How to choose an operating point."""

    threshold: str | float = "youden"
    calibrate: bool = True
    steadied: bool = True
    """False gives Platt's own map and Youden's empirical cut, however few the cases are.

    A run from before version 0.3 resumes that way, so that all its folds have one method.
    """

    def __post_init__(self) -> None:
        known = re.fullmatch(r"youden|((sensitivity|specificity)=)?(0?\.\d+|1(\.0*)?)", self._rule)
        allowed = "youden, sensitivity=0.9, specificity=0.9 or a probability"
        require(bool(known), "threshold", self.threshold, allowed)

    @property
    def _rule(self) -> str:
        return str(self.threshold).lower().replace(" ", "")

    @property
    def goal(self) -> tuple[str, str]:
        """The threshold's aim, if any, and its amount, such as `specificity` and `0.9`."""
        aim, _, amount = self._rule.rpartition("=")
        return aim, amount

    def choose(
        self, labels: np.ndarray, logits: np.ndarray, training_counts: tuple[int, int] | None = None
    ) -> OperatingPoint:
        """Choose the calibration and the threshold on the validation cases.

        `training_counts` are the negative and the positive training cases, before any resampling.
        They steady the prevalence, which ten validation cases can only give in tenths.
        """
        logits = logits.astype(np.float64)
        counts = np.bincount(labels.astype(int), minlength=2)
        trust = counts.min() ** 2 / (counts.min() ** 2 + ENOUGH_CASES**2) if self.steadied else 1
        slope, intercept = platt(labels, logits, steadied=self.steadied)
        # Where probabilities are calibrated, Youden's index peaks at the prevalence.
        smooth_cut = (_prevalence_log_odds(counts) - intercept) / slope
        if training_counts is not None:
            overall = _prevalence_log_odds(counts + training_counts)
            intercept += float((1 - trust) * (overall - _prevalence_log_odds(counts)))
        if not self.calibrate:
            slope, intercept = 1.0, 0.0
        probabilities = OperatingPoint(slope, intercept).probabilities

        aim, amount = self.goal
        if amount != "youden":
            curve = roc(labels, probabilities(logits))
            threshold = threshold_for(curve, aim, float(amount)) if aim and curve else float(amount)
        elif self.steadied and (curve := roc(labels, logits)):
            cut = trust * threshold_for(curve) + (1 - trust) * smooth_cut
            threshold = float(probabilities(np.array(cut)))
        else:
            curve = roc(labels, probabilities(logits))
            threshold = threshold_for(curve) if curve else 0.5
        return OperatingPoint(slope, intercept, threshold)


def platt(labels: np.ndarray, logits: np.ndarray, *, steadied: bool) -> tuple[float, float]:
    """Fit the slope and intercept of Platt's map, whatever the network's scale and offset.

    When the classes separate, either a prior on the slope keeps it finite (`steadied`) or Platt's
    softened targets do. With many cases both give the maximum-likelihood fit.
    """
    centre, spread = float(logits.mean()), float(logits.std())
    if spread < 1e-9:
        spread = 1.0
    standardised = (logits - centre) / spread
    negatives, positives = counts = np.bincount(labels.astype(int), minlength=2)
    softened = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    targets = labels if steadied else softened

    def fit(slope: float, deviation: float) -> LogisticFit:
        """Fit under a normal prior on the slope, with the intercept all but free."""
        mean = np.array([slope, _prevalence_log_odds(counts)])
        precision = np.diag([deviation**-2, 0.01 if steadied else 0])
        return fit_logistic(standardised, targets, mean, precision)

    # Each prior counts by how well it foretold the labels: its evidence, by Laplace's method.
    slopes, log_evidence = [], []
    for mean, deviation in SLOPE_PRIORS if steadied else [(0, 1e6)]:
        found = fit(mean, deviation)
        slopes.append(found.coefficients[0])
        log_evidence.append(-found.loss - np.log(deviation**2 * np.linalg.det(found.curvature)) / 2)
    slope = max(float(scipy.special.softmax(log_evidence) @ slopes), FLATTEST)
    intercept = float(fit(slope, deviation=1e-6).coefficients[1])
    if steadied and negatives and positives:
        cut = (_prevalence_log_odds(counts) - intercept) / slope
        intercept += slope * (cut - _between_classes(cut, labels, standardised))
    return slope / spread, intercept - slope * centre / spread


def _between_classes(cut: float, labels: np.ndarray, logits: np.ndarray) -> float:
    """Move the cut into the gap between the classes, if they separate, and clear of its edges.

    The prior flattens the map, which would otherwise draw the cut of skewed logits out of the gap.
    """
    low, high = logits[labels == 0].max(), logits[labels == 1].min()
    margin = (high - low) / 10
    return float(np.clip(cut, low + margin, high - margin)) if margin > 0 else cut


def _prevalence_log_odds(counts: np.ndarray) -> float:
    """Return the log-odds of the positives. A class with no case counts as half a case."""
    negatives, positives = np.maximum(counts, 0.5)
    return float(np.log(positives / negatives))
