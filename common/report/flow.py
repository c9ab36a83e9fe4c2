"""The flow diagram: who was in the cohort, who was excluded, and how the others were used."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from thoraxnet.common.report.page import Plot
from thoraxnet.common.report.plots import Drawing, printable
from thoraxnet.data.errors import counted

WIDTH, LINE, PADDING, GAP = 5.6, 0.165, 0.08, 0.3
"""In inches."""
LETTERS_AN_INCH = 15
MOST_REASONS = 6
WITHOUT_OPTION = ("--data.filter keeps only", "they did not meet the criterion")
ARROW: dict[str, Any] = {"arrowstyle": "-|>", "lw": 0.8, "color": "k", "shrinkA": 0, "shrinkB": 0}

Box = Sequence[str]
"""A title, and the lines below it."""


def flow_diagram(
    patients: np.ndarray,
    diagnoses: np.ndarray,
    parts: Mapping[str, np.ndarray],
    excluded: Sequence[Mapping[str, str]] | None,
    included: str,
) -> Plot:
    """Draw the flow of these cases, under the title `included`, into `parts`.

    Only a run knows which cases were `excluded`.
    """

    def box(title: str, members: np.ndarray, *, by_diagnosis: bool = True) -> Box:
        counts = sorted(Counter(diagnoses[members]).items()) if by_diagnosis else []
        named = [f"{name}: {n:,}" for name, n in counts if name and name != title.lower()]
        return [title, _size(patients[members]), *named]

    everyone = np.ones(len(patients), bool)
    rows, aside = [[box(included, everyone, by_diagnosis=len(parts) < 2)]], None
    caption = "Flow of patients. A case is one lesion."
    if len(set(patients)) < len(patients):
        caption += " A patient can have cases with different diagnoses."
    if excluded is not None:
        listed = [*patients, *(row["patient"] for row in excluded)]
        rows.insert(0, [["In the cohort table", _size(listed)]])
        aside = _exclusions(excluded, lost=len(set(listed)) - len(set(patients)))
        caption += " For a paper, add any patients who were excluded before the table was made."
    if len(parts) > 1:
        rows.append([box(title, members) for title, members in parts.items()])
    return Plot("flow", caption, _chart(rows, aside), wide=True)


def _size(patients: Sequence[str] | np.ndarray) -> str:
    return f"{counted(len(set(patients)), 'patient')}, {counted(len(patients), 'case')}"


def _exclusions(excluded: Sequence[Mapping[str, str]], lost: int) -> Box:
    if not excluded:
        return ["Excluded: none"]
    reasons = Counter(row["reason"].replace(*WITHOUT_OPTION) for row in excluded).most_common()
    lines = [f"{counted(n, 'case')}, because {why}" for why, n in reasons[:MOST_REASONS]]
    if others := sum(n for _, n in reasons[MOST_REASONS:]):
        lines.append(f"{counted(others, 'case')} for other reasons")
    return [f"Excluded: {counted(lost, 'patient')}, {counted(len(excluded), 'case')}", *lines]


def _chart(rows: Sequence[Sequence[Box]], aside: Box | None) -> Drawing:
    """Lay rows of boxes out from the top down, with `aside` between the first two."""
    placed, arrows, middle = [], [], WIDTH / 2

    def place(box: Box, centre: float, top: float, width: float) -> float:
        letters = int(width * LETTERS_AN_INCH)
        title, *lines = (textwrap.wrap(printable(text), letters, max_lines=4) for text in box)
        body = [line for wrapped in lines for line in wrapped]
        height = LINE * (len(title) + len(body)) + 2 * PADDING
        placed.append((centre, top, width, height, title, body))
        return top + height

    bottom = 0.0
    for number, row in enumerate(rows):
        top = bottom + GAP * (1.3 if number else 0.1)
        if aside and number == 1:
            below = place(aside, WIDTH * 0.775, bottom + GAP / 2, WIDTH * 0.44)
            level = (bottom + GAP / 2 + below) / 2
            arrows.append([(middle, level), (WIDTH * 0.555, level)])
            top = below + GAP / 2
        centres = WIDTH * (np.arange(len(row)) + 0.5) / len(row)
        width, bend = min(2.3, WIDTH / len(row) - 0.1), (bottom + top) / 2 - 0.04
        if number:
            arrows += [[(middle, bottom), (middle, bend), (x, bend), (x, top)] for x in centres]
        bottom = max(place(box, x, top, width) for box, x in zip(row, centres, strict=True))

    def draw(plot: Axes) -> None:
        plot.set(xlim=(0, WIDTH), ylim=(bottom + 0.03, 0))
        plot.set_axis_off()
        for centre, top, width, height, title, body in placed:
            plot.add_patch(Rectangle((centre - width / 2, top), width, height, fill=False, lw=0.8))
            for row, text in enumerate([*title, *body]):
                weight = "bold" if row < len(title) else "normal"
                baseline = top + PADDING + LINE * (row + 0.75)
                plot.text(centre, baseline, text, ha="center", size=8, weight=weight)
        for points in arrows:
            plot.plot(*zip(*points[:-1], strict=True), c="k", lw=0.8)
            plot.annotate("", points[-1], points[-2], arrowprops=ARROW)

    return Drawing(draw, (WIDTH, bottom + 0.03), (0, 0, 1, 1))
