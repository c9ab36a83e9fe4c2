"""Make a cohort table from class folders, LIDC-IDRI, LUNA16 or annotated scans."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "candidates": "import_candidates",
        "folders.importer": "import_folder",
        "lidc.importer": "import_lidc",
        "luna16.importer": "import_luna16",
    },
)
