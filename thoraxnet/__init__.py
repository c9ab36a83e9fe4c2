"""Papers on lung nodules and lymph nodes, ready to run on your own cohort."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thoraxnet.common.api import (
        Cohort,
        FeatureTable,
        InputError,
        Run,
        compare,
        extract_features,
        load_run,
        predict,
        read_cohort,
    )

__all__ = ["Cohort", "FeatureTable", "InputError", "Run"]
__all__ += ["compare", "extract_features", "load_run", "predict", "read_cohort"]
__version__ = "0.2.0"

# onnxruntime reads it once, at its import, which several libraries can set off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A checkout made without symbolic links (git's default on Windows) has the
# subpackages one level up.
if not os.path.isdir(os.path.join(__path__[0], "common")):
    __path__.append(os.path.dirname(__path__[0]))


def __getattr__(name: str) -> Any:
    """The functions for notebooks are imported at first use, so that commands start fast."""
    if name not in __all__:
        raise AttributeError(f"module 'thoraxnet' has no attribute {name!r}")
    return getattr(importlib.import_module("thoraxnet.common.api"), name)
