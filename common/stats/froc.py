"""LUNA16's free-response scoring, with intervals that resample the scans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thoraxnet.common.stats.estimate import Estimate
from thoraxnet.common.stats.predictions import Predictions, groups
from thoraxnet.common.stats.resampling import percentile_interval, resamples
from thoraxnet.common.stats.scores import numbers
from thoraxnet.data.cohort.cases import POSITION
from thoraxnet.data.importers.luna16.tables import Points, points_of

RATES = (0.125, 0.25, 0.5, 1, 2, 4, 8)
"""False positives a scan."""
MOST_MARKS = 100


@dataclass(frozen=True)
class Froc:
    """Each nodule that was hit and each false positive, from the highest score down."""

    scans: np.ndarray
    hits: np.ndarray
    ends: np.ndarray
    """The last place of each run of equal scores."""
    nodules: np.ndarray
    """How many each scan has."""
    counts: dict[str, int]

    def sensitivity(self, rates: Sequence[float] | np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return the sensitivity at each rate, with each scan counted as often as `draws` says."""
        weights = draws[self.scans]
        found, false = ((weights * kind).cumsum()[self.ends] for kind in (self.hits, ~self.hits))
        curve = (
            np.append(0, false) / draws.sum(),
            np.append(0, found) / (draws @ self.nodules or np.nan),
        )
        return np.interp(rates, *curve)


def match(marks: Points, nodules: Points, excluded: Points, scans: Sequence[str]) -> Froc:
    """Match marks to nodules. A mark hits one if it is nearer to its centre than the radius."""
    rows = [dict(groups(points.scans)) for points in (marks, nodules, excluded)]
    scores, owners, hits, none = [], [], [], np.zeros(0, int)
    counts = dict.fromkeys(("marks", "ignored"), 0)
    for number, scan in enumerate(scans):
        marked, true, doubtful = (found.get(scan, none) for found in rows)
        if len(marked) > MOST_MARKS:
            marked = marked[marks.values[marked] > np.sort(marks.values[marked])[-MOST_MARKS - 1]]
        values, places = marks.values[marked], marks.places[marked]
        on_nodule, on_excluded = (
            Points(found.scans[some], found.places[some], found.values[some]).hit_by(places)
            for found, some in ((nodules, true), (excluded, doubtful))
        )
        best = np.where(on_nodule, values, -np.inf).max(axis=1, initial=-np.inf)[
            on_nodule.any(axis=1)
        ]
        missed = ~on_nodule.any(axis=0)
        false = values[missed & ~on_excluded.any(axis=0)]
        scores += [*best, *false]
        hits += [True] * len(best) + [False] * len(false)
        owners += [number] * (len(best) + len(false))
        counts["marks"] += len(marked)
        counts["ignored"] += int(missed.sum()) - len(false)
    order = np.argsort(scores)[::-1]
    ends = np.flatnonzero(np.diff(np.array(scores)[order], append=-np.inf))
    each = np.array([len(rows[1].get(scan, none)) for scan in scans])
    counts |= {"scans": len(scans), "nodules": int(each.sum()), "true_positives": sum(hits)}
    counts["false_positives"] = len(hits) - sum(hits)
    return Froc(np.array(owners, int)[order], np.array(hits, bool)[order], ends, each, counts)


def sensitivities(
    froc: Froc, rates: np.ndarray, clusters: np.ndarray | None = None
) -> tuple[list[Estimate], Estimate]:
    """Estimate the sensitivity at each rate, and the CPM: its mean at the challenge's seven.

    `clusters` numbers each scan's cluster, where some scans must be resampled together.
    """
    if clusters is None:
        clusters = np.arange(len(froc.nodules))
    both, count = np.append(rates, RATES), int(clusters.max()) + 1
    curves = np.array(
        [froc.sensitivity(both, draws[clusters]) for draws in (np.ones(count), *resamples(count))]
    )
    columns = np.column_stack([curves[:, : len(rates)], curves[:, len(rates) :].mean(axis=1)])
    *at_rates, cpm = (percentile_interval(column[0], column[1:]) for column in columns.T)
    return at_rates, cpm


def marks_of(table: Predictions) -> Points | None:
    """Make a mark of each case that has a position, with its mean score in the first repeat."""
    if not all(name in table.columns for name in POSITION):
        return None
    once = table.where(table.repeat == table.repeat[0])
    first, scores = once.first_rows, np.bincount(once.cases, once.score * once.weights)
    values = np.column_stack([*(numbers(once.columns[name][first]) for name in POSITION), scores])
    placed = np.isfinite(values).all(axis=1)
    return points_of(once.patient[first][placed], values[placed]) if placed.any() else None
