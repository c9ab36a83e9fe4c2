"""Masks and points, in 2D and 3D, from every tool that draws them."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "image_masks": "read_mask",
        "volume_masks": "read_outline",
        "segments": "Segment",
        "points": "read_points",
    },
)
