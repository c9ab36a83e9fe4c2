"""2D images and clips: read them, crop them and keep the results in a cache."""

from thoraxnet.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "reading": "read_frames",
        "geometry": "Geometry",
        "cropping": "Recipe crop_file",
        "cache": "cached_frames",
        "frames": "Frames",
    },
)
