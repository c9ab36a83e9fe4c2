"""Files on disk: their kinds, writing them whole, and what a command may replace."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "atomic": "replacing",
        "files": "cache_root",
        "outputs": "staged",
    },
)
