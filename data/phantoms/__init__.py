"""Synthetic cohorts, for a first run and for tests. They say nothing of accuracy."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "ultrasound": "write_phantoms",
        "nodules": "write_ct_phantoms",
        "candidates": "write_candidate_phantoms",
    },
)
