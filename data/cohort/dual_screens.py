"""Give each pane of a dual-screen frame a row of its own, under the pane's mode."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from thoraxnet import __version__
from thoraxnet.data.cohort.cases import MODE_SPELLINGS, UNNAMED_MODE, Case, Cohort, Row, mode_name
from thoraxnet.data.errors import InputError, Problem, counted, require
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
WHOLE = "none"
"""The value of `--data.panes` under which no frame is divided."""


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


def pane_names(setting: Sequence[str] | str | None) -> list[str]:
    """Read `--data.panes`: two or more modes, or `none`, or nothing to leave it to the files."""
    names = [*map(mode_name, setting.split(",") if isinstance(setting, str) else setting or ())]
    several = len(names) == len(set(names) - {"", WHOLE}) != 1
    allowed = f"different modes from the left, such as gray,elastography, or {WHOLE}"
    require(several or names == [WHOLE], "data.panes", setting, allowed)
    return names


def split_panes(
    cohort: Cohort, names: Sequence[str], cache: Path | None
) -> tuple[Cohort, list[Problem]]:
    """Divide the dual-screen frames into the panes `names`, or else by their DICOM regions.

    A row that names its mode gets that pane, and stays as it is if its frame has only one.
    """
    if [*names] == [WHOLE]:
        return cohort, []
    screens = _screens({row.image for row in cohort.rows}, len(names), cache)
    if not screens:
        return cohort, []
    cases = [replace(case, rows=tuple(_rows_of(case, screens, names))) for case in cohort.cases]
    cohort = replace(cohort, cases=cases)
    if not (names or any(row.pane for row in cohort.rows)):
        return cohort, []
    fault = f"does not show {len(names)} panes side by side" if names else "is no dual screen"
    way_out = (
        "If only some images are dual screens, give every row its `mode`; if none is, give "
        f"--data.panes {WHOLE}"
    )
    return cohort, [
        Problem(row.number, f"image {row.image} {fault}, so its mode is unknown. {way_out}")
        for row in cohort.rows
        if row.mode == UNNAMED_MODE and row.image in screens
    ]


def describe_panes(rows: Sequence[Row]) -> list[str]:
    """Tell the user how the dual-screen frames among these rows were divided, if there are any."""
    divided = sorted((row.pane.index, row.mode, row.image) for row in rows if row.pane)
    if not divided:
        return []
    files = counted(len({image for *_, image in divided}), "dual-screen file")
    modes = ", ".join(dict.fromkeys(mode for _, mode, _ in divided))
    return [f"Panes of {files}, from the left: {modes}. --data.panes names others."]


def undivided(row: Row, *, stops_run: bool = True) -> Problem:
    """Describe the fault of a row whose frame shows two panes, and is taken as one image."""
    message = (
        f"image {row.image} shows two panes. Name their modes from the left, such as --data.panes "
        f"gray,elastography, or give --data.panes {WHOLE} to take each frame as one image"
    )
    return Problem(row.number, message, stops_run)


def pane_warnings(rows: Sequence[Row], noticed: Sequence[Row]) -> list[Problem]:
    """Warn of the rows `noticed` to show two panes, and of others whose file serves two modes."""
    twice = listed_in_several_modes(rows) - {row.image for row in noticed}
    message = "is listed in several modes, and each gets all of it; for a dual screen, give"
    return [undivided(row, stops_run=False) for row in noticed] + [
        Problem(row.number, f"image {row.image} {message} --data.panes", stops_run=False)
        for row in rows
        if row.image in twice and not row.pane
    ]


def listed_in_several_modes(rows: Sequence[Row]) -> set[Path]:
    """Find the files that one case names under more than one mode."""
    uses = {(row.case, row.image, row.mode) for row in rows}
    modes = Counter((case, image) for case, image, _ in uses)
    return {image for (_, image), count in modes.items() if count > 1}


def _rows_of(case: Case, screens: dict[Path, Screen], names: Sequence[str]) -> Iterator[Row]:
    """Yield each row as its own pane, and as any other pane whose mode the case would lack."""
    named, twice = {row.mode for row in case.rows}, listed_in_several_modes(case.rows)
    for row in case.rows:
        screen = screens.get(row.image, Screen())
        may_be_single = row.mode != UNNAMED_MODE and not (screen.is_certain or row.image in twice)
        modes = [] if may_be_single else _pane_modes(row.mode, screen, names)
        if not modes:
            yield row
        for index, mode in enumerate(modes):
            is_lacking = mode not in named and (mode in names or row.mode == UNNAMED_MODE)
            if mode == row.mode or is_lacking:
                cells = row.cells | {"mode": mode}
                yield replace(row, mode=mode, cells=cells, pane=screen.pane(index))


def _pane_modes(of_row: str, screen: Screen, names: Sequence[str]) -> list[str]:
    """Name a screen's panes. A row in another mode, such as Doppler, renames the one in colour."""
    modes = [*names] if len(screen.boxes) == len(names) else [*screen.modes]
    names_the_screen = of_row not in MODE_SPELLINGS.values() and modes == [*names]  # as `dual`
    if of_row in (UNNAMED_MODE, *modes) or names_the_screen:
        return modes
    if len(modes) == 2 and "gray" in modes:
        return [mode if mode == "gray" else of_row for mode in modes]
    return []


def _screens(images: set[Path], count: int, cache: Path | None) -> dict[Path, Screen]:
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
