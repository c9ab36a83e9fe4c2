"""Draw the report's figures as SVG, PDF or PNG."""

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

from thoraxnet.common.stats.curves import Band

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
SAVING: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None, "Creator": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"dpi": 300, "pil_kwargs": {"compress_level": 2}},
}

Limits = tuple[float, float] | None


@dataclass(frozen=True)
class Drawing:
    """A figure that is drawn when it is saved."""

    draw: Callable[[Axes], None]
    inches: tuple[float, float]
    place: tuple[float, float, float, float]
    """That of the axes, as shares of the figure: left, bottom, width and height."""

    def files(self, formats: Sequence[str]) -> dict[str, bytes]:
        """Draw the figure once, and give its file in each format. An SVG keeps text as text."""
        files = {}
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser finds an SVG's other letters
            figure = Figure(self.inches)
            self.draw(figure.add_axes(self.place))
            for name in formats:
                figure.savefig(file := io.BytesIO(), format=name, **SAVING[name])
                files[name] = file.getvalue()
        return files


@dataclass(frozen=True)
class Line:
    x: Any
    y: Any
    label: str = ""
    colour: int | None = 0
    """A place in the palette, or None for a grey guide."""
    marker: str = ""
    faint: bool = False
    joined: bool = True
    band: Band | None = None


DIAGONAL = Line((0, 1), (0, 1), colour=None)


def lines(
    drawn: Sequence[Line],
    axes: tuple[str, str],
    limits: tuple[Limits, Limits] = (UNIT, UNIT),
    log_ticks: Sequence[float] = (),
) -> Drawing:
    """Plot lines. The legend goes below the axes, where it hides nothing."""
    named = [line for line in drawn if line.label]

    def draw(plot: Axes) -> None:
        handles = []
        for line in drawn:
            style = _style(line)
            if band := line.band:
                plot.fill_between(band.x, band.low, band.high, fc=style["c"], alpha=0.18, lw=0)
            handle = plot.plot(line.x, line.y, **style)
            handles += handle if line.label else []
        plot.set(xlabel=axes[0], ylabel=axes[1], xlim=limits[0], ylim=limits[1])
        if axes[0] == "Epoch":
            plot.locator_params("x", integer=True, min_n_ticks=1)
        if log_ticks:
            plot.set_xscale("log", base=2)
            plot.set_xticks(log_ticks, [f"{tick:g}" for tick in log_ticks])
        if named:
            labels = [_shortened(line.label, 44) for line in named]
            plot.legend(
                handles, labels, loc="upper left", bbox_to_anchor=(-0.04, -0.17), frameon=False
            )

    return _framed(draw, height=2.7, below=0.55 + 0.17 * len(named))


def _style(line: Line) -> dict[str, Any]:
    if line.colour is None:
        return {"c": "#777777", "ls": "-" if line.faint else ":", "lw": 0.8 if line.faint else 1.2}
    dashes = ("-", "--", "-.")[line.colour // len(COLOURS) % 3]
    return {
        "c": COLOURS[line.colour % len(COLOURS)],
        "ls": dashes if line.joined else "none",
        "lw": 0.8 if line.faint else 1.4,
        "alpha": 0.45 if line.faint else 1,
        "marker": line.marker,
        "ms": 4,
        "zorder": 3 if line.colour == 0 else 2,
    }


def boxes(values: Mapping[str, Sequence[float]], axis: str) -> Drawing:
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
    return _framed(draw, height=max(1.2, 0.45 * len(labels)), left=0.3 + 0.068 * longest)


def bars(values: Mapping[str, np.ndarray], series: Sequence[str], axis: str) -> Drawing:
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

    return _framed(draw, height=2.7, left=0.2, below=0.55 + 0.17 * len(series))


def histogram(values: np.ndarray, edges: np.ndarray, axes: tuple[str, str]) -> Drawing:
    def draw(plot: Axes) -> None:
        plot.stairs(
            100 * np.histogram(values, edges)[0] / len(values), edges, fill=True, color=COLOURS[0]
        )
        plot.set(xlabel=axes[0], ylabel=axes[1])

    return _framed(draw, height=2.7)


def matrix(counts: np.ndarray, classes: Sequence[str]) -> Drawing:
    def draw(plot: Axes) -> None:
        plot.pcolormesh(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
        for (row, column), count in np.ndenumerate(counts):
            text = f"{count:,.1f}".removesuffix(".0")
            plot.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=15)
        names = [textwrap.fill(_shortened(name, 36), 20) for name in classes]
        plot.set_xticks([0.5, 1.5], names)
        plot.set_yticks([0.5, 1.5], names, rotation=90, va="center", ma="center")
        plot.set(xlabel="Classified as", ylabel="True diagnosis", ylim=(2, 0))

    return _framed(draw, height=2.7, left=0.7, below=0.7)


def printable(text: str) -> str:
    """Blank the characters that XML forbids."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _shortened(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else f"{text[: length // 2 - 1]}…{text[-length // 2 :]}"


def _framed(
    draw: Callable[[Axes], None], height: float, left: float = 0.65, below: float = 0.55
) -> Drawing:
    """Give axes fixed margins in inches, since automatic layout would double the time."""
    total = height + below + 0.1
    place = (left / WIDTH, below / total, 1 - (left + 0.15) / WIDTH, height / total)
    return Drawing(draw, (WIDTH, total), place)
