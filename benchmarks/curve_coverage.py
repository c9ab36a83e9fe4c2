"""How often the intervals of likelihood ratios, calibration and the ROC curve cover the truth.

The scores are synthetic: normal in each class, and calibrated perfectly.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, ndtr, ndtri

from benchmarks.coverage import CORRELATION, covers
from thoraxnet.common.stats.calibration import calibration_curve, calibration_line
from thoraxnet.common.stats.curves import roc_band
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.rates import likelihood_ratios

PATIENTS, AUC = 80, 0.83
POINTS = (5, 25, 50, 75, 95)
"""The places that are checked, among a curve's 101."""


def coverage(cases_each: int, trials: int) -> dict[str, float]:
    rng, gap = np.random.default_rng(0), 2**0.5 * ndtri(AUC)
    owner, odds = np.repeat(np.arange(PATIENTS), cases_each), ndtr(gap / 2) / ndtr(-gap / 2)
    truths = {"calibration_intercept": 0, "calibration_slope": 1}
    truths |= {"lr_positive": odds, "lr_negative": 1 / odds}
    covered = Counter[str]()
    for _ in range(trials):
        labels = rng.integers(2, size=PATIENTS)[owner]
        shared, separate = rng.normal(size=PATIENTS)[owner], rng.normal(size=len(owner))
        noise = CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * separate
        scores = expit(gap * (noise + gap * (labels - 0.5)))
        table = replace(Predictions.plain(labels, scores, 0.5), patient=texts(owner))
        found = calibration_line(table) | likelihood_ratios(table)
        covered.update({name: int(covers(found[name], truth)) for name, truth in truths.items()})
        roc, calibration = roc_band(table), calibration_curve(table)
        assert roc and calibration
        curves = {
            "roc": (roc, ndtr(gap + ndtri(roc.x))),
            "calibration": (calibration, calibration.x),
        }
        for name, (band, truth) in curves.items():
            inside = (band.low <= truth) & (truth <= band.high)
            covered.update({f"{name}_at_{point}": int(inside[point]) for point in POINTS})
    return {name: count / trials for name, count in covered.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    rows = [{"cases_each": each} | coverage(each, args.trials) for each in (1, 3)]
    result = {"trials": args.trials, "patients": PATIENTS, "true_auc": AUC, "designs": rows}
    args.out.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
