"""How often the 95% intervals cover the truth, on simulated scores. All of it is synthetic."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from thoraxnet.common.stats.dealing import deal
from thoraxnet.common.stats.delong import auc, logit_interval
from thoraxnet.common.stats.figure import Figure
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.rates import rates

CORRELATION = 0.6
"""Between the scores of one patient's cases."""
FEATURES, FOLDS = 10, 5


def covers(figure: Figure, truth: float) -> bool:
    low, high = figure.get("low"), figure.get("high")
    return bool(low is not None and high is not None and low <= truth <= high)


def fixed_model(area: float, patients: int, cases_each: int, trials: int) -> dict[str, float]:
    """`patients` in each class. Scores are normal, and the threshold is midway between."""
    rng, gap = np.random.default_rng(0), 2**0.5 * ndtri(area)
    owner = np.repeat(np.arange(2 * patients), cases_each)
    blank = replace(Predictions.plain(owner % 2, owner * 0.0, gap / 2), patient=texts(owner))
    truths = {"auc": area} | dict.fromkeys(("accuracy", "sensitivity"), ndtr(gap / 2))
    covered = dict.fromkeys(truths, 0)
    for _ in range(trials):
        shared, own = rng.normal(size=2 * patients)[owner], rng.normal(size=len(owner))
        noise = CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * own
        table = replace(blank, score=noise + gap * blank.label)
        figures = rates(table) | {"auc": logit_interval(auc(table))}
        for name, truth in truths.items():
            covered[name] += covers(figures[name], truth)
    return {name: count / trials for name, count in covered.items()}


def cross_validated(best: float, patients: int, repeats: int, trials: int) -> dict[str, float]:
    """A linear model, learned in each fold from ten normal features whose best AUC is `best`.

    The truth is the AUC on endless new cases: of these very models, or of the method on average.
    """
    rng = np.random.default_rng(0)
    shift = np.full(FEATURES, 2**0.5 * ndtri(best) / FEATURES**0.5)
    names, labels = texts(range(2 * patients)), np.arange(2 * patients) % 2
    dealt = [deal(names, labels, [1] * FOLDS, repeat) for repeat in range(repeats)]
    folds = np.array([[parts[name] for name in names] for parts in dealt])
    blank = Predictions.plain(labels, labels * 0.0).where(np.tile(np.arange(len(labels)), repeats))
    blank = replace(
        blank, fold=texts(folds.ravel()), repeat=texts(np.repeat(range(repeats), len(labels)))
    )
    intervals, truths = [], []
    for _ in range(trials):
        features = rng.normal(size=(len(labels), FEATURES)) + labels[:, None] * shift
        scores, areas = np.empty(folds.shape), []
        for repeat, fold in np.ndindex(repeats, FOLDS):
            held = folds[repeat] == fold
            means = [features[~held & (labels == label)].mean(axis=0) for label in (0, 1)]
            weights = means[1] - means[0]
            scores[repeat, held] = features[held] @ weights
            areas.append(ndtr(weights @ shift / np.linalg.norm(weights) / 2**0.5))
        intervals.append(logit_interval(auc(replace(blank, score=scores.ravel()))))
        truths.append(float(np.mean(areas)))
    average = float(np.mean(truths))
    return {
        "these_models": float(np.mean(list(map(covers, intervals, truths)))),
        "the_method": float(np.mean([covers(interval, average) for interval in intervals])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--trials", type=int, default=4000)
    args = parser.parse_args()
    fixed = [
        {
            "true_auc": area,
            "patients_a_class": n,
            "cases_each": each,
            **fixed_model(area, n, each, args.trials),
        }
        for area in (0.6, 0.75, 0.9)
        for n, each in ((40, 1), (40, 3), (150, 1), (14, 3), (20, 2))
    ]
    folded = [
        {
            "best_auc": best,
            "patients_a_class": n,
            "repeats": r,
            **cross_validated(best, n, r, args.trials),
        }
        for best in (0.5, 0.75, 0.9)
        for n, r in ((40, 1), (125, 1), (125, 5))
    ]
    result = {"trials": args.trials, "fixed_model": fixed, "cross_validation": folded}
    args.out.write_text(json.dumps(result, indent=2) + "\n")
    print(*fixed, *folded, sep="\n")


if __name__ == "__main__":
    main()
