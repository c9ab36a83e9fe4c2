"""Tables as people save them: CSV in any dialect, and Excel workbooks."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "table": "Table read_table write_table",
    },
)
