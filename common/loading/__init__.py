"""From a cohort to checked, split batches on the device."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "datamodule": "CohortData",
        "features": "FeatureData",
        "batch": "Batch",
    },
)
