"""Import Lightning in half the time, in a process that scores with a checkpoint and never trains.

Lightning imports torch's compiler and all of torchmetrics, but until a Trainer runs it only names
a few of their classes. So empty classes stand in for those. Whatever imports either library later
gets the real one.
"""

import importlib
import sys
from importlib.metadata import version
from types import ModuleType

ONLY_FOR_TRAINING = (
    *("torch._dynamo", "torch.utils.flop_counter"),
    *("torchmetrics", "torchmetrics.utilities"),
)
BASE_MODULES = ("thoraxnet.common.training.classifier", "thoraxnet.common.training.segmenter")


class StandIn(ModuleType):
    """A module that has an empty class of any name."""

    def __getattr__(self, name: str) -> object:
        if name == "__version__":
            return version(self.__name__)
        if name == "disable":  # the decorator that keeps a function from being compiled
            return lambda function, *_, **__: function
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def import_for_scoring() -> None:
    """Import the base modules with the stand-ins. No Trainer may run in this process afterwards."""
    importlib.import_module("torch")
    if any(name in sys.modules for name in ONLY_FOR_TRAINING):
        return
    sys.modules.update({name: StandIn(name) for name in ONLY_FOR_TRAINING})
    try:
        for name in BASE_MODULES:
            importlib.import_module(name)
    finally:
        for name in ONLY_FOR_TRAINING:
            del sys.modules[name]
