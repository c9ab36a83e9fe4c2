"""The Lightning modules that papers build on, their callbacks and the fast path."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "model": "Model",
        "classifier": "Classifier",
        "segmenter": "Segmenter",
        "estimator": "EstimatorModule",
    },
)
