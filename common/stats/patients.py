"""Results by patient, from the scores of each patient's cases."""

from dataclasses import replace

import numpy as np

from thoraxnet.common.stats.predictions import Predictions, numbered


def by_patient(table: Predictions) -> Predictions:
    """Make each patient one case, who is positive, and is called so, if any of their cases is.

    A patient's score is that of their most suspicious case. That ranks the patients, but is not
    the probability that the patient is positive.
    """
    scoring = numbered(table.passes)[1] * (table.patients.max() + 1) + table.patients
    order = np.lexsort((-table.score, ~table.called, scoring))
    rows = order[np.unique(scoring[order], return_index=True)[1]]
    positive = np.bincount(table.patients, table.label) > 0
    return replace(
        table.where(rows),
        case=table.patient[rows],
        label=positive[table.patients[rows]].astype(int),
        probabilities=False,
        columns={},
    )
