"""Give each pane of a dual-screen frame a row of its own, under the pane's mode."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from thoraxnet.data.cohort.cases import MODE_SPELLINGS, UNNAMED_MODE, Case, Cohort, Row, mode_name
from thoraxnet.data.errors import Problem, counted, require
from thoraxnet.data.images.screens import Screen, find_screens

WHOLE = "none"
"""The value of `--data.panes` under which no frame is divided."""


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
    screens = find_screens({row.image for row in cohort.rows}, len(names), cache)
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
