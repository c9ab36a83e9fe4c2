"""Measure how often the audit of shortcuts stops small cohorts that are drawn from a real one."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from thoraxnet.common.loading.shortcuts import audit
from thoraxnet.data.cohort.cases import Case
from thoraxnet.data.cohort.reading import read_cohort
from thoraxnet.data.cohort.survey import survey
from thoraxnet.data.storage.files import cache_root

SIZES = (12, 20, 40, 80, 160)
KINDS = ("random labels", "real labels", "Doppler in 90% against 10%")


def altered(cases: list[Case], kind: str, rng: np.random.Generator) -> list[Case]:
    """Give the cases the labels and modes of one kind of cohort."""
    if kind == "real labels":
        return cases
    result = []
    for case, label in zip(cases, rng.permutation(len(cases)) % 2, strict=True):
        rows = case.rows
        if kind != "random labels" and rng.random() < (0.1, 0.9)[label]:
            rows += (replace(rows[0], mode="doppler"),)
        result.append(replace(case, label=int(label), rows=rows))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--cache_dir")
    args = parser.parse_args()
    cohort, rng = read_cohort(args.cohort), np.random.default_rng(0)
    traits = survey(cohort, cache_root(args.cache_dir)).traits
    print(audit(cohort, traits).describe())
    for kind in KINDS:
        for size in SIZES:
            stops = 0
            for _ in range(args.draws):
                drawn = [cohort.cases[n] for n in rng.permutation(len(cohort.cases))[:size]]
                sample = replace(cohort, cases=altered(drawn, kind, rng))
                stops += bool(audit(sample, traits).objection())
            print(f"{kind}, {size} cases: {stops} of {args.draws} stop")


if __name__ == "__main__":
    main()
