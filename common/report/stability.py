"""The section on how far radiomic features keep their values when the mask changes."""

from collections import defaultdict

import numpy as np

from thoraxnet.common.formats.run_folder import ICC, RunFolder
from thoraxnet.common.report.page import Section, Table
from thoraxnet.common.report.radiomics import CLASS_TITLES, compared_masks
from thoraxnet.common.report.wording import number, sentence_case
from thoraxnet.common.stats.icc import EXCELLENT, FEWEST_CASES, GOOD, MODERATE
from thoraxnet.data.radiomics.names import FEATURE

TITLE = "Feature stability"
GRADES = (
    f"Poor: under {MODERATE}",
    f"Moderate: from {MODERATE}",
    f"Good: from {GOOD}",
    f"Excellent: from {EXCELLENT}",
)


def feature_iccs(run: RunFolder) -> dict[str, float]:
    """Give each feature's ICC among the training cases, as the mean over any folds."""
    found = defaultdict(list)
    for training in run.trainings:
        for row in training.rows(ICC, "feature", "icc"):
            if row["icc"]:
                found[row["feature"]].append(float(row["icc"]))
    return {name: float(np.mean(values)) for name, values in found.items()}


def stability_section(run: RunFolder | None) -> Section | None:
    if not run or not (measured := [fold for fold in run.trainings if (fold / ICC).is_file()]):
        return None
    if not (iccs := feature_iccs(run)):
        why = f"No ICC is given, because fewer than {FEWEST_CASES} training cases have two masks."
        return Section(TITLE, [why], folded=True)
    groups = defaultdict(list)
    for name, value in iccs.items():
        groups["All features"].append(value)
        if feature := FEATURE.fullmatch(name):
            groups[sentence_case(CLASS_TITLES[feature[1].lower()])].append(value)
    rows = [
        [
            title,
            f"{len(values):,}",
            number(float(np.median(values))),
            *_by_grade(values),
        ]
        for title, values in groups.items()
    ]
    cases = [max(int(row["cases"]) for row in fold.rows(ICC, "cases")) for fold in measured]
    among = f"{cases[0]:,} training cases"
    if len(cases) > 1:
        among = f"each fold's training cases ({np.mean(cases):,.0f} on average), and then averaged"
    good = sum(value >= GOOD for value in iccs.values())
    text = (
        f"{good:,} of {len(iccs):,} features have an intraclass correlation (ICC) of {GOOD} or "
        f"more between {compared_masks(run.about.icc_masks)}. The ICCs were computed on {among}. "
        f"The grades are those of Koo and Li [@koo]. The file {ICC} lists every feature."
    )
    caption = "Stability by feature class. Each grade of the ICC is given as a number of features."
    header = ["Features", "Count", "Median ICC", *GRADES]
    return Section(TITLE, [text], tables=[Table("stability", caption, header, rows)], folded=True)


def _by_grade(values: list[float]) -> list[str]:
    grades = np.searchsorted([MODERATE, GOOD, EXCELLENT], values, "right")
    return [f"{count:,}" for count in np.bincount(grades, minlength=len(GRADES))]
