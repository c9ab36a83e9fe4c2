"""Imported once, by the process that each job's is a copy of."""

import atexit
import gc
import importlib
import os

gc.set_threshold(100_000)
# Asked the usual way whether there is a GPU, CUDA would no longer work in a copy.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
for name in (
    "thoraxnet.common.runs.fold_jobs",
    "thoraxnet.common.report.single",
    "thoraxnet.common.training.fast.winograd",
    "torch._dynamo",
    "timm",
):
    importlib.import_module(name)
gc.freeze()  # so that the collector does not make each copy's pages its own
atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks
