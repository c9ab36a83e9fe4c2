"""The page of `predict --explain`: a figure for each case, in the shape of a slide."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from thoraxnet.common.report.gallery import TOWARDS, full_strength, under_map
from thoraxnet.common.report.page import write_html
from thoraxnet.data.cohort.labels import Classes
from thoraxnet.data.errors import counted
from thoraxnet.data.images.pixels import Box, Mask, Pixels

INCHES, DPI = (16, 9), 100
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 88)
OUTLINE, MUTED, WARNING = "#ffe14d", "#b9c0ca", "#ffb454"
NEGATIVE, POSITIVE = (tuple(np.divide(colour, 255)) for colour in TOWARDS)


@dataclass(frozen=True)
class Panel:
    """One mode of a case, in the pixels of its whole frame."""

    mode: str
    frame: Pixels
    mask: Mask | None
    evidence: np.ndarray
    """The map, which is 0 where the network did not look."""
    seen: Box
    """The part of the frame that the network saw."""
    pixel_mm: float | None


@dataclass(frozen=True)
class Result:
    """What the model said of a case."""

    case: str
    classes: Classes
    score: float
    threshold: float
    call: str
    """Empty for an unfamiliar case."""
    score_range: Sequence[float]
    """The lowest and the highest score of an ensemble's models. Empty for one model."""
    shares: Mapping[str, float]
    """Those of the outline and the image, or of the modes. Above 0 is for the positive class."""

    @property
    def probability(self) -> str:
        """The score in two decimals, which never claim certainty."""
        rounded = f"{self.score:.2f}"
        return {"0.00": "below 0.01", "1.00": "above 0.99"}.get(rounded, rounded)

    @property
    def verdict(self) -> str:
        return f"Called {self.call}" if self.call else "Unfamiliar image: no call"


def draw_slide(result: Result, panels: Sequence[Panel], footnote: str) -> Pixels:
    """Draw each frame with its outline, and again under its map. It does not name the case."""
    figure = Figure(INCHES, DPI, facecolor="black")
    colour = (NEGATIVE, POSITIVE)[result.classes.index(result.call)] if result.call else WARNING
    _write(figure, 0.03, 0.925, f"Probability of {result.classes[1]}: {result.probability}", 30)
    _write(figure, 0.03, 0.87, result.verdict, 22, color=colour)
    _draw_probability(figure.add_axes((0.64, 0.905, 0.32, 0.02)), result)

    strongest = full_strength([panel.evidence for panel in panels])
    shape = (1, 2) if len(panels) == 1 else (2, len(panels))
    margins = {"left": 0.03, "right": 0.97, "bottom": 0.15, "top": 0.8}
    grid = figure.subplots(*shape, gridspec_kw=margins | {"wspace": 0.03, "hspace": 0.04})
    for panel, plain, mapped in zip(panels, *grid.reshape(2, -1), strict=True):
        _draw_frame(plain, panel, panel.frame)
        _draw_frame(mapped, panel, under_map(panel.frame, panel.evidence / strongest))
        _draw_scale_bar(plain, panel)
        left, top, right, bottom = panel.seen
        corner, size = (left - 0.5, top - 0.5), (right - left, bottom - top)
        mapped.add_patch(Rectangle(corner, *size, fill=False, ls="--", ec="white"))
        if len(panels) > 1:
            plain.set_title(panel.mode, color="white", size=17, parse_math=False)
    _draw_colour_scale(figure.add_axes((0.64, 0.09, 0.32, 0.02)), strongest, result.classes)

    shares = (
        f"{name.capitalize()}: {abs(share):.0%}, towards {result.classes[share > 0]}"
        for name, share in result.shares.items()
    )
    _write(figure, 0.03, 0.06, "\n".join(shares), min(17, 44 // max(1, len(result.shares))))
    _write(figure, 0.03, 0.02, footnote, 12, color=MUTED)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def as_jpeg(slide: Pixels) -> str:
    return base64.b64encode(cv2.imencode(".jpg", slide[..., ::-1], JPEG)[1].tobytes()).decode()


def write_slides_page(
    path: Path, results: Sequence[Result], jpegs: Sequence[str], notes: Sequence[str], method: str
) -> None:
    """Write one HTML file that needs nothing else. The first results have one of `jpegs` each."""
    title = f"What the model saw in {counted(len(results), 'case')}"
    words = {"title": title, "notes": notes, "method": method}
    write_html(path, "slides.html", results=results, jpegs=jpegs, **words)


def _write(
    figure: Figure, x: float, y: float, text: str, size: int, color: object = "white"
) -> None:
    figure.text(x, y, text, size=size, color=color, parse_math=False)


def _draw_frame(axes: Axes, panel: Panel, pixels: Pixels) -> None:
    height, width = pixels.shape[:2]
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation="bilinear")
    if panel.mask is not None:
        inside = panel.mask.astype(np.uint8)
        for points in cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
            axes.fill(*points[:, 0].T, fill=False, ec=OUTLINE, lw=1.5)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), xticks=[], yticks=[])
    axes.spines[:].set_color("#444")


def scale_bar(width: int, pixel_mm: float | None) -> tuple[float, str]:
    """Choose a round length of at most a quarter of a frame. Give its pixels and its label."""
    most = width * (pixel_mm or 1) / 4
    decade = 10 ** math.floor(math.log10(most))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= most)
    return length / (pixel_mm or 1), f"{length:g} {'mm' if pixel_mm else 'pixels'}"


def _draw_scale_bar(axes: Axes, panel: Panel) -> None:
    height, width = panel.frame.shape[:2]
    length, label = scale_bar(width, panel.pixel_mm)
    left, level = 0.04 * width, 0.95 * height
    axes.plot((left, left + length), (level, level), color="white", lw=4, solid_capstyle="butt")
    above: dict[str, Any] = {"xytext": (0, 9), "textcoords": "offset points"}
    backing = {"facecolor": "black", "alpha": 0.6, "lw": 0, "pad": 2}
    axes.annotate(label, (left, level), color="white", size=14, bbox=backing, **above)


def _draw_probability(axes: Axes, result: Result) -> None:
    """Mark the score on a line from 0 to 1, with the threshold and the range of the models."""
    axes.axvspan(0, result.threshold, color=NEGATIVE, alpha=0.6, lw=0)
    axes.axvspan(result.threshold, 1, color=POSITIVE, alpha=0.6, lw=0)
    axes.plot(result.score, 0, "o", color="white", ms=17, clip_on=False)
    words = f"Threshold {result.threshold:.2f}"
    if result.score_range:
        axes.plot(result.score_range, (0, 0), "|-", color="white", lw=2, ms=12, mew=2)
        words += ". The models range from {:.2f} to {:.2f}".format(*result.score_range)
    axes.set(xlim=(0, 1), ylim=(-1, 1), xticks=(0, 0.5, 1), yticks=[], facecolor="black")
    axes.spines[:].set_visible(False)
    axes.set_title(words, color=MUTED, size=14, pad=10)
    axes.tick_params(colors=MUTED, labelsize=13)


def _draw_colour_scale(axes: Axes, strongest: float, classes: Classes) -> None:
    strip = under_map(np.full((1, 255), 70, np.uint8), np.linspace(-1, 1, 255)[None])
    axes.imshow(strip, extent=(-strongest, strongest, 0, 1), aspect="auto")
    ticks = (-strongest, 0, strongest)
    axes.set_xticks(ticks, [f"{tick:+.2f}".replace("-", "−") if tick else "0" for tick in ticks])
    axes.set_yticks([])
    axes.set_xlabel("What a place adds to the log-odds", color=MUTED, size=13)
    axes.tick_params(colors=MUTED, labelsize=13)
    style: dict[str, Any] = {"color": MUTED, "size": 13, "parse_math": False}
    axes.set_title(f"Towards {classes[0]}", loc="left", **style)
    axes.set_title(f"Towards {classes[1]}", loc="right", **style)
