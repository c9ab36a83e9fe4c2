"""All the metrics of one scorer, as `metrics.json` holds them."""

from typing import Any

from thoraxnet.common.stats.calibration import brier, calibration_line, hosmer_lemeshow
from thoraxnet.common.stats.delong import auc, logit_interval, wald_interval
from thoraxnet.common.stats.predictions import Predictions
from thoraxnet.common.stats.rates import likelihood_ratios, rates


def summarise(table: Predictions) -> dict[str, Any]:
    area = auc(table)
    return {
        "auc": logit_interval(area),
        "auc_wald": wald_interval(area),
        "auc_pooled": logit_interval(auc(table, pooled=True) if any(table.fold) else area),
        **rates(table),
        **likelihood_ratios(table),
        **calibration_line(table),
        "brier": brier(table),
        "hosmer_lemeshow": hosmer_lemeshow(table),
        "cases": {"value": table.count(table.cases)},
        "positives": {"value": table.count(table.cases, table.label == 1)},
        "patients": {"value": table.count(table.patients)},
    }
