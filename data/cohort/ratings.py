"""Other targets than `label`, made from a column of readers' ratings such as `4|5|5`."""

import math
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from thoraxnet.data.cohort.cases import Case, Cohort
from thoraxnet.data.cohort.labels import Classes, label_word
from thoraxnet.data.errors import InputError, Problem, listing, stop_on

NO_CALCIFICATION = 6
WORTH = {1: 0.0, 2: 0.125, 3: 0.25, 4: 0.875, 5: 1.0}
"""Of a rating of malignancy: half is its place on the scale, and half its vote."""
GRADED = {
    "Sph1": "sphericity=1,2,3:4,5",
    **{
        f"{name[:3].title()}{number}": f"{name}={sides}"
        for name in ("lobulation", "spiculation", "margin")
        for number, sides in enumerate(("3:1,2", "4,5:1,2", "4,5:3"), start=1)
    },
    "Tex1": "texture=1:5",
    "Tex2": "texture=1:2,3",
    "Tex3": "texture=2,3:5",
    "Tex4": "texture=4:5",
    "Mal1": "malignancy=4,5:1,2,3",
}
"""On LIDC-IDRI's ratings: the positive grades, and then the negative ones."""


@dataclass(frozen=True)
class Task:
    """A rule that turns the readers' ratings in one column into a label."""

    column: str
    classes: Classes
    label: Callable[[Sequence[int]], int | None]
    """None for a case in neither class."""
    grades: tuple[Sequence[int], Sequence[int]]
    """Those of the negative class, and those of the positive one."""


def majority_malignant(ratings: Sequence[int]) -> int | None:
    """Label a nodule malignant if at least half of the readers rated it above 3."""
    return int(2 * sum(rating > 3 for rating in ratings) >= len(ratings))


def median_malignant(ratings: Sequence[int]) -> int | None:
    """Label a nodule by its median rating. A median of exactly 3 is in neither class."""
    median = statistics.median(ratings)
    return None if median == 3 else int(median > 3)


def _calcified(ratings: Sequence[int]) -> int:
    return int(2 * sum(rating != NO_CALCIFICATION for rating in ratings) > len(ratings))


OTHERS = {
    "Cal1": Task(
        "calcification",
        ("not calcified", "calcified"),
        _calcified,
        ([NO_CALCIFICATION], range(1, 6)),
    ),
    "Drop3": Task("malignancy", ("benign", "malignant"), median_malignant, ([1, 2], [4, 5])),
}


def find_task(name: str) -> Task:
    """Find a task by name, or as `column=4,5:1,2`. A grade is the readers' median, rounded up."""
    if name.title() in OTHERS:
        return OTHERS[name.title()]
    rule = re.fullmatch(r"(.+)=(\d+(?:,\d+)*):(\d+(?:,\d+)*)", GRADED.get(name.title(), name))
    if not rule or set(rule[2].split(",")) & set(rule[3].split(",")):
        raise InputError(
            f"--data.task is {name!r}, but must be one of {', '.join([*GRADED, *OTHERS])}, or a "
            "column with its positive and its negative grades, as in spiculation=4,5:1,2"
        )
    column, sides = rule[1].strip().lower(), (rule[3], rule[2])
    negative, positive = ([*map(int, side.split(","))] for side in sides)
    labels = dict.fromkeys(negative, 0) | dict.fromkeys(positive, 1)
    classes = (f"{column} {sides[0]}", f"{column} {sides[1]}")

    def label(ratings: Sequence[int]) -> int | None:
        return labels.get(math.ceil(statistics.median(ratings)))

    return Task(column, classes, label, (negative, positive))


def with_task(cohort: Cohort, task: Task, keep_all: bool) -> Cohort:
    """Relabel a cohort. Cases in neither class are left out, or with `keep_all` have no label."""
    if task.column not in cohort.other_columns and not keep_all:
        raise InputError(
            f"--data.task needs the column {task.column!r}, but the other columns of "
            f"{cohort.path} are {listing(cohort.other_columns) or 'none'}. To use its `label`, "
            "give --data.task label"
        )
    cases, problems = [], []
    for case in cohort.cases:
        try:
            ratings = _ratings(case, task.column)
        except ValueError:
            message = f"{task.column} is {case.cell(task.column)!r}; write whole grades, as 4|5|5"
            problems.append(Problem(case.rows[0].number, message))
            continue
        cases.append(replace(case, label=task.label(ratings) if ratings else None))
    stop_on(problems, cohort.path)
    relabelled = replace(cohort, cases=cases, classes=task.classes)
    others = [case for case in cases if case.label is None and not keep_all]
    return relabelled.without(others, f"their {task.column} is in neither class of the task")


def soft_labels(cases: Sequence[Case]) -> list[float] | None:
    """Give each case's mean malignancy rating, from 0 to 1, if the labels come from those.

    A label from pathology, or of another task, must not be overruled by the readers' opinion.
    """
    try:
        ratings = [_ratings(case, "malignancy") for case in cases]
        values = [statistics.mean(WORTH[rating] for rating in given) for given in ratings]
    except KeyError, ValueError:
        return None
    rules = (majority_malignant, median_malignant, find_task("Mal1").label)
    labels = [case.label for case in cases]
    return values if any([*map(rule, ratings)] == labels for rule in rules) else None


def by_reader(cell: str) -> list[str]:
    return [part for part in re.split(r"[|;]", cell) if part.strip()]


def read_ratings(cell: str) -> list[int]:
    return [int(label_word(part)) for part in by_reader(cell)]


def _ratings(case: Case, column: str) -> list[int]:
    return read_ratings(case.cell(column) if column in case.rows[0].cells else "")
