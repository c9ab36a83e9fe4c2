"""Papers on lung nodules and lymph nodes, ready to run on your own cohort."""

import os
from typing import TYPE_CHECKING

from thoraxnet.lazy import lazy_exports

__version__ = "0.3.0"

# onnxruntime reads it once, at its import, which several libraries can set off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# A checkout made without symbolic links (git's default on Windows) has the
# subpackages one level up.
if not os.path.isdir(os.path.join(__path__[0], "common")):
    __path__.append(os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from thoraxnet.common.api import FeatureTable as FeatureTable
    from thoraxnet.common.api import Run as Run
    from thoraxnet.common.api import TrainedModel as TrainedModel
    from thoraxnet.common.api import calibrate as calibrate
    from thoraxnet.common.api import compare as compare
    from thoraxnet.common.api import crossval as crossval
    from thoraxnet.common.api import detect as detect
    from thoraxnet.common.api import export as export
    from thoraxnet.common.api import extract_features as extract_features
    from thoraxnet.common.api import fit as fit
    from thoraxnet.common.api import load_model as load_model
    from thoraxnet.common.api import load_run as load_run
    from thoraxnet.common.api import outline as outline
    from thoraxnet.common.api import predict as predict
    from thoraxnet.common.api import preview as preview
    from thoraxnet.common.api import read_cohort as read_cohort
    from thoraxnet.common.api import study as study
    from thoraxnet.common.loading.batch import Batch as Batch
    from thoraxnet.common.loading.datamodule import CohortData as CohortData
    from thoraxnet.common.loading.features import FeatureData as FeatureData
    from thoraxnet.common.tasks.reporting import report as report
    from thoraxnet.data.cohort.cases import Cohort as Cohort
    from thoraxnet.data.errors import InputError as InputError
else:
    __getattr__, __all__ = lazy_exports(
        __name__,
        {
            "common.api": "FeatureTable Run TrainedModel calibrate compare crossval detect export "
            "extract_features fit load_model load_run outline predict preview read_cohort study",
            "common.loading.datamodule": "CohortData",
            "common.loading.features": "FeatureData",
            "common.loading.batch": "Batch",
            "common.tasks.reporting": "report",
            "data.cohort": "Cohort",
            "data.errors": "InputError",
        },
    )
