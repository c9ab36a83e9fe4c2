"""A few images for a report. A run keeps them in its folder, with no name in them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from thoraxnet.common.formats.run_folder import GALLERY, RunFolder
from thoraxnet.common.report.page import Picture
from thoraxnet.data.storage.atomic import replacing
from thoraxnet.data.tables.table import write_table

SIDE = 256
OVERLAYS = {"worst": "The worst", "typical": "Typical", "best": "The best"}
OUTCOMES = {
    "false_positive": "The most confident false positives",
    "false_negative": "The most confident false negatives",
    "right": "The most confident correct predictions",
}
SHOWN = 4
"""Of each group."""
TOWARDS = ((60, 150, 255), (255, 70, 50))
"""A map's colours, for the negative and for the positive class."""
FAINTEST = 0.05
"""In log-odds. A map that stays below this is drawn faintly, and not at full strength."""


@dataclass(frozen=True)
class Exhibit:
    case: str
    group: str
    rank: float
    """The lowest come first."""
    caption: str
    pixels: np.ndarray
    """RGB."""


def shrunk(pixels: np.ndarray, enlarging: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Scale an image to RGB, with `SIDE` as its long side. A smaller one grows by `enlarging`."""
    scale = SIDE / max(pixels.shape[:2])
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else enlarging)
    return small if small.ndim == 3 else cv2.merge([small] * 3)


def full_strength(maps: Iterable[np.ndarray]) -> float:
    """Give the evidence that is drawn in full colour, on one scale for all of a case's maps."""
    return max(FAINTEST, *(float(np.abs(evidence).max()) for evidence in maps))


def under_map(pixels: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Tint an image by a map from -1 to 1. It turns grey first, since Doppler is red and blue."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    colours = np.array(TOWARDS, np.float32)[(evidence > 0).astype(int)]
    opacity = 0.65 * np.abs(evidence)[..., None]
    return ((1 - opacity) * grey[..., None] + opacity * colours).round().astype(np.uint8)


def write_gallery(folder: Path, exhibits: Iterable[Exhibit]) -> None:
    """Write the images, and a table that says which case each one shows."""
    rows = []
    for number, exhibit in enumerate(exhibits):
        (folder / GALLERY).mkdir(exist_ok=True)
        with replacing(folder / GALLERY / f"{number}.png") as partial:
            partial.write_bytes(cv2.imencode(".png", exhibit.pixels[..., ::-1])[1].tobytes())
        cells = {
            "case": exhibit.case,
            "group": exhibit.group,
            "rank": exhibit.rank,
            "caption": exhibit.caption,
        }
        rows.append({"file": f"{number}.png", **cells})
    if rows:
        write_table(folder / GALLERY / "index.csv", list(rows[0]), rows)


def exhibited(run: RunFolder, group: str, most: int) -> list[Picture]:
    """Find the first images of a group, over all the folds."""
    found = [
        (float(row["rank"]), row["caption"], training.path / GALLERY / Path(row["file"]).name)
        for training in run.trainings
        for row in training.rows(f"{GALLERY}/index.csv", "file")
        if row["group"] == group
    ]
    return [Picture(caption, path.read_bytes()) for _, caption, path in sorted(found)[:most]]
