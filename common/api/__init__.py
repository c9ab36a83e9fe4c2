"""The functions that `import thoraxnet` offers. The commands call the same ones."""

from thoraxnet.common.api.cohorts import FeatureTable, extract_features, read_cohort
from thoraxnet.common.api.models import (
    TrainedModel,
    calibrate,
    detect,
    export,
    load_model,
    outline,
    predict,
)
from thoraxnet.common.api.results import Run, compare, load_run
from thoraxnet.common.api.training import crossval, fit, preview, study

__all__ = [
    "FeatureTable",
    "Run",
    "TrainedModel",
    "calibrate",
    "compare",
    "crossval",
    "detect",
    "export",
    "extract_features",
    "fit",
    "load_model",
    "load_run",
    "outline",
    "predict",
    "preview",
    "read_cohort",
    "study",
]
