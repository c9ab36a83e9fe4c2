"""Network parts that several papers use."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "backbone": "Backbone MapBackbone",
        "freezing": "freeze",
    },
)
