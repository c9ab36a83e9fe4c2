"""CT volumes and DICOM series, and the planes and cubes that are cut from them."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "volume": "read_volume write_volume",
        "scans": "read_scans",
        "studies": "list_series",
        "planes": "Scan",
        "lungs": "find_lungs",
        "candidates": "Candidates find_candidates",
    },
)
