"""Make a cohort table from class folders, LIDC-IDRI or LUNA16."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "folders.importer": "import_folder",
        "lidc.importer": "import_lidc",
        "luna16.importer": "import_luna16",
    },
)
