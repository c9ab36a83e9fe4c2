"""The absolute distance error of a task on readers' ratings: the radiomics paper's table 11."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thoraxnet.common.report.page import Table
from thoraxnet.common.report.wording import number
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.data.cohort.ratings import find_task, read_ratings

KEY = "absolute_distance_error"
CAPTION = (
    "The absolute distance error, in grades. It is the mean distance between a case's mean rating "
    "and the middle grade of its predicted class. Each task holds only the cases of its two "
    "classes, so this is not the error of a model that predicts every grade."
)


def distance_errors(table: Predictions, task_name: str | None) -> dict[str, Any]:
    """Measure a scorer's error, and that of right calls. A task on no ratings gives nothing."""
    if not task_name:
        return {}
    task = find_task(task_name)
    if task.column not in table.columns:
        return {}
    rated = np.array([np.mean(read_ratings(cell)) for cell in table.columns[task.column]])
    middles = np.array([np.mean(grades) for grades in task.grades])
    value, if_right = (
        float(np.average(np.abs(middles[calls] - rated), weights=table.weights))
        for calls in (table.called.astype(int), table.label)
    )
    return {KEY: {"value": value, "if_all_right": if_right, "rating": task.column}}


def distance_tables(
    pairs: Sequence[Mapping[str, Any]], metrics: Mapping[str, Mapping[str, Any]], other: str
) -> list[Table]:
    """Tabulate each task's error, and the mean over the tasks of each rating."""
    by_rating: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for pair in pairs:
        model, rival = (metrics[pair[side]].get(KEY) for side in "ab")
        if model and rival:
            errors = [model["value"], rival["value"], model["if_all_right"]]
            by_rating[model["rating"]][pair["a"]] = errors
    rows = []
    for rating, by_task in by_rating.items():
        if len(by_task) > 1:
            by_task["Mean"] = np.mean([*by_task.values()], axis=0).tolist()
        rows += [[rating, task, *map(number, errors)] for task, errors in by_task.items()]
    header = ["Rating", "Task", "Model", other, "A perfect classifier"]
    return [Table("tasks_distance", CAPTION, header, rows, 2)] if rows else []
