"""How steady the calibration and the threshold are on few validation cases. All is synthetic.

A network's logits are a known distortion of normal scores, so that every rule can be scored on
endless new cases. The baseline is Platt's method with the empirical cut.
"""

import argparse
import json
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import logit, ndtri

from thoraxnet.common.stats.operating_point import OperatingPoint, Policy

NETWORKS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "calibrated": (lambda log_odds: log_odds, 1),
    "overconfident and shifted": (lambda log_odds: 4 * log_odds - 4, 1),
    "skewed": (lambda log_odds: np.exp(log_odds / 3), 1),
    "unequal spreads": (lambda log_odds: log_odds, 1.8),
}
"""How each distorts the log-odds, and its positives' standard deviation over its negatives'."""
PREVALENCE = 0.35
QUANTILES = ndtri((np.arange(500) + 0.5) / 500)
"""Evenly spread normal values, which stand for the new cases of one class."""

Chooser = Callable[[np.ndarray, np.ndarray], OperatingPoint]


def with_training_counts(labels: np.ndarray, logits: np.ndarray) -> OperatingPoint:
    """Choose as a run does, which has five training cases for each validation case."""
    positives = round(5 * len(labels) * PREVALENCE)
    return Policy().choose(labels, logits, (5 * len(labels) - positives, positives))


def simulate(
    choose: Chooser, network: str, area: float, cases: int, trials: int
) -> dict[str, float]:
    """Score one way of choosing on new cases. Validation is stratified, as near as it can be."""
    rng, (distort, ratio) = np.random.default_rng(0), NETWORKS[network]
    gap = ndtri(area) * np.hypot(1, ratio)

    def logits(labels: np.ndarray | int, noise: np.ndarray) -> np.ndarray:
        values = np.where(labels == 1, gap + ratio * noise, noise)
        slope = max(gap, 0.5) * 2 / (1 + ratio**2)  # a network that learned noise still varies
        return distort(slope * (values - gap / 2) + logit(PREVALENCE))

    results = []
    for _ in range(trials):
        labels = (np.arange(cases) < int(cases * PREVALENCE + rng.random())).astype(int)
        point = choose(labels, logits(labels, rng.normal(size=cases)))
        negatives, positives = (point.probabilities(logits(c, QUANTILES)) for c in (0, 1))
        errors = np.square(negatives).mean(), np.square(1 - positives).mean()
        rates = np.mean(positives >= point.threshold), np.mean(negatives < point.threshold)
        results.append((point.threshold, *rates, np.dot([1 - PREVALENCE, PREVALENCE], errors)))
    threshold, sensitivity, specificity, brier = np.array(results).T
    found = {
        "threshold_sd": threshold.std(),
        "sensitivity_sd": sensitivity.std(),
        "sensitivity": sensitivity.mean(),
        "specificity": specificity.mean(),
        "balanced_accuracy": (sensitivity + specificity).mean() / 2,
        "brier": brier.mean(),
    }
    return {name: round(float(value), 4) for name, value in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--trials", type=int, default=500)
    args = parser.parse_args()
    choosers: dict[str, Chooser] = {
        "empirical": Policy(steadied=False).choose,
        "steadied": with_training_counts,
        "without_training_counts": Policy().choose,
    }
    designs = [
        *product(NETWORKS, (0.5, 0.75, 0.9, 0.98), [10]),
        *product(NETWORKS, [0.9], (40, 1000)),
    ]
    youden, targets = [], []
    for network, area, cases in designs:
        found = {n: simulate(f, network, area, cases, args.trials) for n, f in choosers.items()}
        youden.append({"network": network, "auc": area, "validation_cases": cases, **found})
        print(youden[-1], flush=True)
    for rule, cases in product(("sensitivity=0.9", "specificity=0.984"), (10, 40, 1000)):
        reached = simulate(Policy(rule).choose, "calibrated", 0.9, cases, args.trials)
        targets.append({"rule": rule, "validation_cases": cases, **reached})
        print(targets[-1], flush=True)
    result = {"trials": args.trials, "youden": youden, "targets": targets}
    args.out.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
