"""The page of `preview`: rows of small images, by mode and class."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from thoraxnet.common.report.gallery import SIDE, shrunk
from thoraxnet.common.report.page import write_html
from thoraxnet.data.images.pixels import Box, Mask, Pixels

OUTLINE, CROP = (255, 214, 0), (80, 200, 255)
JPEG = (
    cv2.IMWRITE_JPEG_QUALITY,
    88,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


@dataclass(frozen=True)
class Tile:
    title: str
    pixels: Pixels
    mask: Mask | None = None
    crop: Box | None = None

    @property
    def address(self) -> str:
        """Draw the tile, with its outline and its crop, as the address of a JPEG image."""
        # A small input keeps its coarse pixels, since they are all that the network gets.
        drawn = shrunk(np.ascontiguousarray(self.pixels), cv2.INTER_NEAREST_EXACT)
        scale, size = SIDE / max(self.pixels.shape[:2]), drawn.shape[1::-1]
        if self.crop:
            edges = np.rint(np.multiply(self.crop, scale)).clip(0, np.tile(size, 2) - 1)
            left, top, right, bottom = map(int, edges)
            cv2.rectangle(drawn, (left, top), (right, bottom), CROP, 2)
        if self.mask is not None:
            inside = shrunk(self.mask * np.uint8(255), cv2.INTER_NEAREST_EXACT)[..., 0] > 0
            contours = cv2.findContours(inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(drawn, contours[0], -1, OUTLINE, 2)
        encoded = cv2.imencode(".jpg", drawn[..., ::-1], JPEG)[1]
        return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


@dataclass(frozen=True)
class Strip:
    """One image of a case, from its file to its augmented copies."""

    caption: str
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Group:
    """The examples of one mode and class."""

    title: str
    cases: int
    """How many the cohort has."""
    strips: Sequence[Strip]


def write_contact_sheet(
    path: Path, summary: Sequence[str], warnings: Sequence[str], groups: Sequence[Group]
) -> None:
    write_html(path, "contact_sheet.html", summary=summary, warnings=warnings, groups=groups)
