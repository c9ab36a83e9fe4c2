"""A cohort: its table, columns, labels and copies, and the check of its files."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "cases": "Case Cohort Row",
        "reading": "read_cohort",
        "columns": "Layout",
        "check": "check_cohort",
        "copies": "group_copies",
    },
)
