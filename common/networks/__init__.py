"""Network parts that several papers use."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "adaptive_pooling": "AdaptiveAveragePool adaptive_average",
        "backbone": "Backbone MapBackbone",
        "boosting": "import_xgboost",
        "freezing": "freeze",
    },
)
