"""Write what a model thought of a cohort: the prediction table and its figures."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from thoraxnet.common.loading.pictures import CohortPictures
from thoraxnet.common.runs.folder import METRICS, write_json
from thoraxnet.common.stats.figures import Figure, auc_figure, figures
from thoraxnet.common.training.card import Card
from thoraxnet.common.training.scoring import Scores
from thoraxnet.data.table import write_table

OWN_COLUMNS = ("case", "patient", "label", "score", "threshold", "missing_modes", "synthetic")
RESERVED = {*OWN_COLUMNS, "fold", "repeat", "reader", "group"}
"""These mean something in a prediction table, so a cohort's column of that name is renamed."""


def write_predictions(path: Path, pictures: CohortPictures, scores: Scores, card: Card) -> None:
    others = {
        f"cohort_{name}" if name in RESERVED else name: name
        for name in pictures.cohort.other_columns
        if name != "synthetic"
    }
    synthetic = "true" if is_synthetic(pictures, card) else None
    rows = []
    for place, score in zip(scores.cases, scores.probabilities.tolist(), strict=True):
        case, missing = pictures.cases[place], "|".join(pictures.missing_modes(place)) or None
        own = (case.name, case.patient, case.label, score, card.threshold, missing, synthetic)
        row = dict(zip(OWN_COLUMNS, own, strict=True))
        rows.append(row | {name: case.cell(column) for name, column in others.items()})
    used = [name for name in OWN_COLUMNS if any(row[name] is not None for row in rows)]
    write_table(path, [*used, *others], rows)


def write_metrics(
    folder: Path, pictures: CohortPictures, scores: Scores, card: Card
) -> dict[str, Figure]:
    found = figures(scores.labels, scores.probabilities, card.threshold)
    if scores.draws.shape[1] > 1 and found["auc"]["value"] is not None:
        by_draw = [auc_figure(scores.labels, draw)["value"] or 0 for draw in scores.draws.T]
        found["auc_single_draw"] = {"value": float(np.mean(by_draw))}
    about = {
        "threshold": {"value": card.threshold},
        "cases": {"value": len(scores.cases)},
        "patients": {"value": len({pictures.cases[place].patient for place in scores.cases})},
        "synthetic": is_synthetic(pictures, card),
    }
    write_json(folder / METRICS, found | about)
    return found


def write_excluded(
    folder: Path, pictures: CohortPictures, patients: Mapping[str, str] = {}
) -> None:
    """The cases with no picture to score, and those of `patients`, each with the reason."""
    reasons = {case.name: "no picture in the model's modes" for case in pictures.without_pictures()}
    rows = [
        {"case": case.name, "patient": case.patient, "label": case.label, "reason": reason}
        for case in pictures.cohort.cases
        if (reason := reasons.get(case.name) or patients.get(case.patient))
    ]
    if rows:
        write_table(folder / "excluded.csv", list(rows[0]), rows)


def is_synthetic(pictures: CohortPictures, card: Card) -> bool:
    return card.synthetic or pictures.cohort.synthetic
