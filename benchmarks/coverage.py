"""How often the 95% intervals cover the truth, and the paired test errs. All is synthetic."""

import argparse
import json
from collections import defaultdict
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.learners import Design
from thoraxnet.common.stats.delong import auc, logit_interval
from thoraxnet.common.stats.estimate import Estimate
from thoraxnet.common.stats.pairs import compare_pairs
from thoraxnet.common.stats.predictions import Predictions, texts
from thoraxnet.common.stats.rates import rates

CORRELATION = 0.6
"""Between the scores of one patient's cases."""
BEST_AUCS = (0.5, 0.75, 0.9)
MAIN = [Design(best, n, n, r) for best in BEST_AUCS for n, r in ((40, 1), (125, 1), (125, 5))]
"""The designs that the allowance for cross-validation was set on."""
OTHERS = [
    Design(best, **settings)
    for settings in (
        {"positives": 60, "negatives": 60, "learner": "neighbours"},
        {"positives": 60, "negatives": 60, "learner": "neighbours", "repeats": 3},
        {"positives": 60, "negatives": 60, "learner": "ridge", "features": 50},
        {"positives": 60, "negatives": 60, "learner": "selection", "features": 50},
        {"positives": 100, "negatives": 100, "features": 500},
        {"positives": 60, "negatives": 60, "features": 2},
        {"positives": 60, "negatives": 60, "folds": 2},
        {"positives": 60, "negatives": 60, "folds": 10},
        {"positives": 20, "negatives": 20},
        {"positives": 30, "negatives": 120},
        {"positives": 400, "negatives": 400},
    )
    for best in BEST_AUCS
] + [Design(0.99, 100, 100, features=500)]
RIVALS = ("learner on other features", "learner on the same signal", "fixed scorer")


def covers(figure: Estimate, truth: float) -> bool:
    low, high = figure.get("low"), figure.get("high")
    return bool(low is not None and high is not None and low <= truth <= high)


def fixed_model(area: float, patients: int, cases_each: int, trials: int) -> dict[str, float]:
    """Measure coverage with `patients` a class, normal scores, and the threshold midway."""
    rng, gap = np.random.default_rng(0), 2**0.5 * ndtri(area)
    owner = np.repeat(np.arange(2 * patients), cases_each)
    blank = replace(Predictions.plain(owner % 2, owner * 0.0, gap / 2), patient=texts(owner))
    truths = {"auc": area} | dict.fromkeys(("accuracy", "sensitivity"), ndtr(gap / 2))
    covered = dict.fromkeys(truths, 0)
    for _ in range(trials):
        shared, separate = rng.normal(size=2 * patients)[owner], rng.normal(size=len(owner))
        noise = CORRELATION**0.5 * shared + (1 - CORRELATION) ** 0.5 * separate
        table = replace(blank, score=noise + gap * blank.label)
        figures = rates(table) | {"auc": logit_interval(auc(table))}
        for name, truth in truths.items():
            covered[name] += covers(figures[name], truth)
    return {name: count / trials for name, count in covered.items()}


def cross_validated(design: Design, trials: int) -> dict[str, float]:
    """Measure coverage of two truths: the metric of these very models, and of the method.

    `unwidened` takes the models as fixed, and `width` is the AUC's interval over that one.
    """
    rng, intervals, truths = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for _ in range(trials):
        table, truth = design.cross_validate(rng, design.draw(rng, design.labels))
        area, at_threshold = auc(table), rates(table)
        areas = {
            "auc": area,
            "unwidened": replace(area, cross_validated=False),
            "auc_pooled": auc(table, pooled=True),
            "subgroup": auc(table.where(table.cases % 2 == 0), pooled=True),
        }
        for name, found in areas.items():
            intervals[name].append(logit_interval(found))
            truths[name].append(truth["auc"])
        for name in ("accuracy", "sensitivity"):
            intervals[name].append(at_threshold[name])
            truths[name].append(truth[name])
    widths = [sum(i["high"] - i["low"] for i in intervals[name]) for name in ("auc", "unwidened")]
    result = {"true_auc": np.mean(truths["auc"]), "width": widths[0] / widths[1]}
    for name, found in intervals.items():
        method = np.mean(truths[name])
        result[f"{name}_of_these_models"] = np.mean([*map(covers, found, truths[name])])
        result[f"{name}_of_the_method"] = np.mean([covers(one, method) for one in found])
    return {name: round(float(value), 4) for name, value in result.items()}


def false_differences(design: Design, rival: str, trials: int) -> dict[str, float]:
    """Measure how often the tests tell a learner from an equally good rival, at the 5% level.

    A learner on the same signal shares the first ten features, and has its own noise in the rest.
    The fixed scorer reads the same features, and is blurred down to the learner's mean AUC.
    """
    rng, labels = np.random.default_rng(0), design.labels
    drawn = [design.draw(rng, labels) for _ in range(trials)]
    tables, truths = zip(*(design.cross_validate(rng, each) for each in drawn), strict=True)
    mean_gap = 2**0.5 * ndtri(np.mean([truth["auc"] for truth in truths]))
    best_gap = np.linalg.norm(design.shift)
    kept = mean_gap / best_gap if best_gap else 0
    rejected = defaultdict(list)
    for features, table in zip(drawn, tables, strict=True):
        if rival == "fixed scorer":
            ideal, blur = features @ design.shift / (best_gap or 1), rng.normal(size=len(labels))
            other = Predictions.plain(labels, kept * ideal + (1 - kept**2) ** 0.5 * blur)
        else:
            others = design.draw(rng, labels)
            if rival == "learner on the same signal":
                others[:, :10] = features[:, :10]
            other = design.cross_validate(rng, others)[0]
        (pair,) = compare_pairs([(table, other)])
        for test in ("p", "p_corrected_t", "p_wilcoxon"):
            if pair.get(test) is not None:
                rejected[test].append(pair[test] < 0.05)
    return {test: round(float(np.mean(found)), 4) for test, found in rejected.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the JSON file to write")
    parser.add_argument("--trials", type=int, default=4000)
    args = parser.parse_args()
    fewer, result = args.trials // 4, defaultdict(list)

    def note(part: str, row: dict[str, object]) -> None:
        result[part].append(row)
        print(row, flush=True)

    sizes = ((40, 1), (40, 3), (150, 1), (14, 3), (20, 2))
    for area, (patients, each) in product((0.6, 0.75, 0.9), sizes):
        row = {"true_auc": area, "patients_a_class": patients, "cases_each": each}
        note("fixed_model", row | fixed_model(area, patients, each, args.trials))
    for design in MAIN:
        note("cross_validation", asdict(design) | cross_validated(design, args.trials))
    for design in OTHERS:
        note("other_designs", asdict(design) | cross_validated(design, fewer))
    for rival, best, (patients, repeats) in product(RIVALS, BEST_AUCS, ((40, 1), (125, 3))):
        design = Design(best, patients, patients, repeats, features=20)
        row = asdict(design) | {"rival": rival}
        note("paired_test", row | false_differences(design, rival, fewer))
    trials = {"trials": args.trials, "trials_of_other_designs_and_tests": fewer}
    args.out.write_text(json.dumps(trials | result, indent=2) + "\n")


if __name__ == "__main__":
    main()
