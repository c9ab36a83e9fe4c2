"""Prediction tables to `metrics.json` and `report.html`. No torch."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "single": "write_report",
        "comparison": "write_comparison",
        "segmentation": "write_segmentation",
        "options": "Options",
    },
)
