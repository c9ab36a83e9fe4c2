"""Draw the report's figures as SVG, with their text kept as text."""

import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "thoraxnet",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
}
UNIT = (-0.02, 1.02)
WIDTH = 3.6

Limits = tuple[float, float] | None


@dataclass(frozen=True)
class Line:
    x: Any
    y: Any
    label: str = ""
    colour: int | None = 0
    """A place in the palette, or None for a grey guide."""
    marker: str = ""
    faint: bool = False


DIAGONAL = Line((0, 1), (0, 1), colour=None)


def lines(
    drawn: Sequence[Line],
    axes: tuple[str, str],
    limits: tuple[Limits, Limits] = (UNIT, UNIT),
    log_ticks: Sequence[float] = (),
) -> str:
    """Plot lines. The legend goes below the axes, where it hides nothing."""
    named = [line for line in drawn if line.label]

    def draw(plot: Axes) -> None:
        handles = []
        for line in drawn:
            style = (
                ":" if line.colour is None else ("-", "--", "-.")[line.colour // len(COLOURS) % 3]
            )
            colour = "#777777" if line.colour is None else COLOURS[line.colour % len(COLOURS)]
            width, alpha = (0.8, 0.45) if line.faint else (1.5, 1)
            handle = plot.plot(
                line.x, line.y, c=colour, ls=style, lw=width, alpha=alpha, marker=line.marker, ms=4
            )
            handles += handle if line.label else []
        plot.set(xlabel=axes[0], ylabel=axes[1], xlim=limits[0], ylim=limits[1])
        if log_ticks:
            plot.set_xscale("log", base=2)
            plot.set_xticks(log_ticks, [f"{tick:g}" for tick in log_ticks])
        if named:
            labels = [_shortened(line.label, 44) for line in named]
            plot.legend(
                handles, labels, loc="upper left", bbox_to_anchor=(-0.04, -0.17), frameon=False
            )

    return _svg(draw, height=2.7, below=0.55 + 0.17 * len(named))


def boxes(values: Mapping[str, Sequence[float]], axis: str) -> str:
    """Plot a box for each row, with its points over it."""
    labels = [textwrap.fill(_shortened(name, 66), 22) for name in values]

    def draw(plot: Axes) -> None:
        median = {"color": COLOURS[1]}
        plot.boxplot(
            list(values.values()),
            orientation="horizontal",
            showfliers=False,
            widths=0.55,
            medianprops=median,
        )
        for row, points in enumerate(values.values(), start=1):
            rows = row + np.linspace(-0.15, 0.15, len(points))
            plot.plot(points, rows, "o", ms=3, c=COLOURS[0], alpha=0.7)
        plot.set_yticks(range(1, len(labels) + 1), labels, fontsize=8)
        plot.set(xlabel=axis, ylim=(len(labels) + 0.5, 0.5))

    longest = max(len(part) for label in labels for part in label.splitlines() or [""])
    return _svg(draw, height=max(1.2, 0.45 * len(labels)), left=0.3 + 0.068 * longest)


def bars(values: Mapping[str, np.ndarray], series: Sequence[str], axis: str) -> str:
    """Plot a bar for each series under each name, which may be long."""

    def draw(plot: Axes) -> None:
        rows = np.arange(len(values)) * (len(series) + 2)
        for place, label in enumerate(series):
            widths = [lengths[place] for lengths in values.values()]
            plot.barh(rows + place, widths, color=COLOURS[place], label=label)
        for row, name in zip(rows, values, strict=True):
            plot.text(0.01, row - 0.7, _shortened(name, 58), fontsize=7)
        plot.set(xlabel=axis, yticks=[], ylim=(rows[-1] + len(series), -2))
        plot.legend(loc="upper left", bbox_to_anchor=(-0.04, -0.17), frameon=False)

    return _svg(draw, height=2.7, left=0.2, below=0.55 + 0.17 * len(series))


def histogram(values: np.ndarray, edges: np.ndarray, axes: tuple[str, str]) -> str:
    def draw(plot: Axes) -> None:
        plot.stairs(
            100 * np.histogram(values, edges)[0] / len(values), edges, fill=True, color=COLOURS[0]
        )
        plot.set(xlabel=axes[0], ylabel=axes[1])

    return _svg(draw, height=2.7)


def matrix(counts: np.ndarray, classes: Sequence[str]) -> str:
    def draw(plot: Axes) -> None:
        plot.pcolormesh(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
        for (row, column), count in np.ndenumerate(counts):
            text = f"{count:,.1f}".removesuffix(".0")
            plot.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=15)
        names = [_shortened(name, 18) for name in classes]
        plot.set_xticks([0.5, 1.5], names)
        plot.set_yticks([0.5, 1.5], names, rotation=90, va="center")
        plot.set(xlabel="Called", ylabel="Truth", ylim=(2, 0))

    return _svg(draw, height=2.7)


def _shortened(text: str, length: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)  # XML forbids some
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-length // 2 :]}"


def _svg(
    draw: Callable[[Axes], None], height: float, left: float = 0.65, below: float = 0.55
) -> str:
    """Draw a plot as SVG. Its margins are fixed, since automatic layout would double the time."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser, not matplotlib, draws the text
        total = height + below + 0.1
        figure = Figure((WIDTH, total))
        draw(
            figure.add_axes(
                (left / WIDTH, below / total, 1 - (left + 0.15) / WIDTH, height / total)
            )
        )
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
