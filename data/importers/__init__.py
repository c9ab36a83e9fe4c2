"""Make a cohort table from folders, annotation tools, LIDC-IDRI, LUNA16 or annotated scans."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "annotations.importer": "import_annotations",
        "candidates": "import_candidates",
        "folders.importer": "import_folder",
        "lidc.importer": "import_lidc",
        "luna16.importer": "import_luna16",
    },
)
