"""Find the panes of each file, from its DICOM regions or its pixels, and keep them in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from thoraxnet import __version__
from thoraxnet.data.errors import InputError
from thoraxnet.data.images.gutters import find_panes, has_colour, shows_two_panes
from thoraxnet.data.images.panes import Pane
from thoraxnet.data.images.pixels import Box, Pixels
from thoraxnet.data.images.reading import read_frames
from thoraxnet.data.parallel import in_parallel
from thoraxnet.data.storage.files import (
    is_dicom,
    is_volume,
    needs_itk,
    reading,
    stamp,
    volume_suffix,
)
from thoraxnet.data.storage.records import Records, key_of

VERSION = 1
"""Part of the cache's key. Raise it whenever panes are found in another way."""


@dataclass(frozen=True)
class Screen:
    """The panes of one file. A file with a single scan has none."""

    shape: Sequence[int] = ()
    boxes: Sequence[Sequence[int]] = ()
    modes: Sequence[str] = ()
    """As a DICOM file's regions and colours tell them, if they do."""
    is_certain: bool = False
    """Whether it would count as a dual screen even if the user had not said so."""

    def pane(self, index: int) -> Pane:
        boxes = tuple((left, top, right, bottom) for left, top, right, bottom in self.boxes)
        return Pane(boxes, index, (self.shape[0], self.shape[1]))


def find_screens(images: set[Path], count: int, cache: Path | None) -> dict[Path, Screen]:
    """Find the panes of each 2D image. With no `count`, only a DICOM file can have any."""
    may_be_dicom = [image for image in images if needs_itk(image) and not volume_suffix(image)]
    opened = sorted(image for image in (images if count else may_be_dicom) if image.is_file())
    if not opened:
        return {}
    with Records(cache) as records:
        keys = {image: key_of(__version__, VERSION, count, stamp(image)) for image in opened}
        found = {image: records[key] for image, key in keys.items() if key in records}
        unread = [image for image in opened if image not in found]
        read = in_parallel(partial(_screen, count), unread, "Finding panes")
        for image, screen in zip(unread, read, strict=True):
            if screen:
                found[image] = records[keys[image]] = vars(screen)
    single = {image: Screen() for image in images if image not in keys and image.is_file()}
    return single | {image: Screen(**record) for image, record in found.items()}


def _screen(count: int, image: Path) -> Screen | None:
    """Open one file. Whatever reads it next names its fault, if it has one."""
    try:
        if is_volume(image):
            return Screen()
        boxes: list[Box] = []
        flow: list[bool] = []
        if is_dicom(image):
            from thoraxnet.data.images.regions import scan_regions  # pydicom is slow to import

            with reading(image, "image"):
                regions = scan_regions(image)
            boxes, flow = [r.box for r in regions], [r.shows_flow for r in regions]
        if not count and len(boxes) != 2:
            return Screen()
        frame = read_frames(image, limit=1, choice="even")[0]
    except InputError:
        return None
    if count and len(boxes) != count:
        is_certain = count == 2 and shows_two_panes(frame)
        return Screen(frame.shape[:2], find_panes(frame, count), is_certain=is_certain)
    modes = [] if count else _modes_by_colour(frame, boxes, flow)
    return Screen(frame.shape[:2], boxes, modes, is_certain=True)


def _modes_by_colour(frame: Pixels, boxes: list[Box], flow: list[bool]) -> list[str]:
    """Name a grey pane and one in colour. DICOM has no code for elastography.

    Scanners mark an elastogram as tissue or as colour flow, but its scale passes through green,
    and that of Doppler does not.
    """
    panes = [frame[top:bottom, left:right] for left, top, right, bottom in boxes]
    shares = [has_colour(pane).mean() for pane in panes]
    coloured = int(np.argmax(shares))
    if shares[coloured] > 0.02 and min(shares) < shares[coloured] / 5:
        hues = cv2.cvtColor(panes[coloured], cv2.COLOR_RGB2HSV)[has_colour(panes[coloured]), 0]
        has_green = np.mean((hues > 40) & (hues < 80)) > 0.02  # OpenCV halves the degrees
        mode = "doppler" if flow[coloured] and not has_green else "elastography"
    elif sum(flow) == 1:
        coloured, mode = flow.index(True), "doppler"
    else:
        return []
    return [mode if index == coloured else "gray" for index in range(2)]
