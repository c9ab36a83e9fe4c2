"""How well masks agree with the true ones: by frame, and as means over cases."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from thoraxnet.common.stats.delong import plain_auc
from thoraxnet.common.stats.estimate import Estimate, between, undefined
from thoraxnet.common.stats.pairs import holm
from thoraxnet.common.stats.predictions import COPY_GROUP, ROW_FIELDS, Predictions, texts
from thoraxnet.common.stats.reading import read_copy_groups
from thoraxnet.common.stats.scores import numbers
from thoraxnet.data.errors import Problem, stop_on
from thoraxnet.data.tables.table import read_table

MEASURES = {"dice": "Dice", "pixel_accuracy": "Pixel accuracy", "pixel_auc": "Pixel AUC"}


def overlap(mask: np.ndarray, probability: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Measure one frame. Its AUC is NaN if the true mask is empty or full."""
    sizes = np.count_nonzero(mask) + np.count_nonzero(truth)
    dice = 2 * np.count_nonzero(mask & truth) / sizes if sizes else 1.0
    area = plain_auc(truth.ravel(), probability.ravel())
    return np.array([dice, np.mean(mask == truth), np.nan if area is None else area])


def read_overlaps(path: Path, name: str) -> Predictions:
    """Read a segmenter's table. Each row's score is its Dice, and all have the label 0."""
    table = read_table(path, ("case", "patient", "dice"))
    cells = {column: texts(row[column] for row in table.rows.values()) for column in table.columns}
    dice, rows = numbers(cells["dice"]), [*table.rows]
    odd = np.flatnonzero(~((dice >= 0) & (dice <= 1)))
    stop_on([Problem(rows[n], f"dice {cells['dice'][n]!r} is not from 0 to 1") for n in odd], path)
    fields: dict[str, np.ndarray] = {
        column: cells[column] for column in ("case", "patient", "fold", "repeat") if column in cells
    }
    fields[COPY_GROUP] = read_copy_groups(cells["patient"], cells)
    others = {column: values for column, values in cells.items() if column not in ROW_FIELDS}
    plain = Predictions.plain(np.zeros(len(rows), int), dice)
    return replace(plain, name=name, probabilities=False, columns=others, **fields)  # type: ignore[arg-type]


def mean_metrics(table: Predictions) -> dict[str, Any]:
    """Average each measure over the cases, with its interval by patient."""
    metrics: dict[str, Any] = {}
    for name in MEASURES:
        values = numbers(table.columns.get(name, table.case * 0))
        known = np.isfinite(values)
        metrics[name] = (
            _mean(table.where(known), values[known])
            if known.any()
            else undefined("no case has one")
        )
    counts = {"cases": table.cases, "patients": table.patients}
    return metrics | {name: {"value": table.count(of)} for name, of in counts.items()}


def _mean(table: Predictions, values: np.ndarray) -> Estimate:
    value, influence = _influence(table, values)
    if len(influence) < 2:
        return undefined("one patient", value)
    half = scipy.special.stdtrit(len(influence) - 1, 0.975) * math.sqrt(influence @ influence)
    return between(value, max(0, value - half), min(1, value + half))


def _influence(table: Predictions, values: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean over cases, and each cluster's influence on it, scaled for the variance."""
    mean = float(np.average(values, weights=table.weights))
    pulls = table.by_cluster(table.weights * (values - mean)) / table.weights.sum()
    return mean, pulls * math.sqrt(len(pulls) / max(1, len(pulls) - 1))


def compare_dice(pairs: Sequence[tuple[Predictions, Predictions]]) -> list[dict[str, Any]]:
    """Compare each pair by a paired t-test with the patient as the unit, and Holm's correction."""
    results: list[dict[str, Any]] = []
    for a, b in pairs:
        (first, ours), (second, theirs) = (_influence(table, table.score) for table in (a, b))
        gap, error = first - second, float(np.linalg.norm(ours - theirs))
        freedom = max(1, len(ours) - 1)
        half = float(scipy.special.stdtrit(freedom, 0.975) * error)
        p = float(2 * scipy.special.stdtr(freedom, -abs(gap) / error)) if error > 1e-12 else 1.0
        interval = {"low": gap - half, "high": gap + half}
        results.append({"a": a.name, "b": b.name, "dice_difference": gap, **interval, "p": p})
    adjusted = holm([result["p"] for result in results])
    return [result | {"p_holm": p} for result, p in zip(results, adjusted, strict=True)]
