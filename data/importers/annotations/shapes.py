"""What an annotation tool drew on an image, in one form for all the tools.

Coordinates are in pixels from the image's top left corner, so the first pixel spans 0 to 1.
"""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from xml.etree.ElementTree import ParseError

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from pycocotools import mask as coco_mask

from thoraxnet.data.errors import InputError
from thoraxnet.data.images.boxes import fits_image
from thoraxnet.data.images.pixels import Box, Mask, bounding_box
from thoraxnet.data.importers.folders.listing import Entry

Size = tuple[int, int]
"""An image's width and height."""


@dataclass(frozen=True)
class Shape:
    """A box, or an outline and the box around it."""

    box: Box
    png: bytes = b""
    """The outline, as a mask file. A mask in memory would be a thousand times as large."""


@dataclass(frozen=True)
class Drawn:
    """One object on an image."""

    category: str
    shape: Shape | None
    """None if it has no area, like a point, a line or a slip of the mouse."""
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Annotated:
    image: Entry
    objects: list[Drawn]
    attributes: dict[str, str] = field(default_factory=dict)
    """Those of the whole image. They apply to each of its objects."""


@contextmanager
def reading_part(where: object) -> Iterator[None]:
    """Turn a fault in a part of an export into a message that says where it is."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{where}: it lacks {error}") from error
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, ParseError) as error:
        raise InputError(f"{where} cannot be read: {error}") from error


def box_shape(corners: ArrayLike, size: Size) -> Shape | None:
    """Take the upright box around some points, which are pairs of x and y."""
    points = _on_image(corners, size)
    low, high = (np.rint(edge).clip(0, size) for edge in (points.min(axis=0), points.max(axis=0)))
    left, top, right, bottom = map(int, (*low, *high))
    return Shape((left, top, right, bottom)) if left < right and top < bottom else None


def turned_box_shape(edges: Sequence[float], degrees: float, size: Size) -> Shape | None:
    """Take the upright box around one that is turned about its centre, as CVAT turns it."""
    corners = corners_of(*edges)
    return box_shape(turned(corners, corners.mean(axis=0), degrees), size)


def polygon_shape(polygons: Sequence[ArrayLike], size: Size) -> Shape | None:
    """Fill the parts of an outline. Some tools write a box as a polygon, and it stays a box."""
    parts = [_on_image(polygon, size) for polygon in polygons]
    if len(parts) == 1 and _is_rectangle(parts[0]):
        return box_shape(parts[0], size)
    return mask_shape(filled(parts, size))


def filled(polygons: Sequence[ArrayLike], size: Size) -> Mask:
    """Mark the pixels inside any of the polygons, as COCO's own tools do."""
    parts = [_on_image(polygon, size) for polygon in polygons]
    if not (areas := [part.ravel().tolist() for part in parts if len(part) >= 3]):
        return np.zeros(size[::-1], bool)
    encoded = coco_mask.merge(coco_mask.frPyObjects(areas, size[1], size[0]))
    return np.asarray(coco_mask.decode([encoded])[..., 0] > 0)


def mask_shape(mask: Mask) -> Shape | None:
    if not mask.any():
        return None
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(mask) * np.uint8(255)).save(file, "PNG")
    return Shape(bounding_box(mask), file.getvalue())


def run_length_mask(runs: Sequence[int], count: int) -> Mask:
    """Expand the lengths of alternating runs, outside and inside, into `count` pixels."""
    if sum(runs) != count:
        raise InputError(f"its mask has {sum(runs):,} pixels in place of {count:,}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def turned(points: ArrayLike, pivot: ArrayLike, degrees: float) -> np.ndarray:
    """Turn points clockwise, as they are seen on the image."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.asarray(np.subtract(points, pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot)


def corners_of(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def ellipse(centre: ArrayLike, radii: ArrayLike, degrees: float) -> np.ndarray:
    """Give an ellipse as a polygon."""
    angles = np.radians(np.arange(0, 360, 3))
    rim = np.column_stack([np.cos(angles), np.sin(angles)]) * radii + centre
    return turned(rim, centre, degrees)


def _on_image(coordinates: ArrayLike, size: Size) -> np.ndarray:
    points = np.array(coordinates, float).reshape(-1, 2)
    edges = (*points.min(axis=0), *points.max(axis=0))
    if not (np.isfinite(points).all() and fits_image(edges, size)):
        raise InputError(
            f"a shape spans {', '.join(f'{edge:g}' for edge in edges)} (left, top, right, bottom), "
            f"which is not within the image's {size[0]}×{size[1]} pixels"
        )
    return points


def _is_rectangle(points: np.ndarray) -> bool:
    """Tell whether a polygon has four corners, and equal diagonals that cross in their middles."""
    corners = points[:-1] if np.allclose(points[0], points[-1]) else points
    if len(corners) != 4:
        return False
    from_centre = np.linalg.norm(corners - corners.mean(axis=0), axis=1)
    return bool(np.ptp(from_centre) <= 0.005 * from_centre.max())
