"""Line charts as SVG images. Titles and legends are HTML, so no user's text reaches matplotlib."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's colours, which stay apart for colour-blind readers; dashes do so on paper.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ((), (4, 1.5), (1, 1.2), (4, 1.2, 1, 1.2))
_LEAST_SPAN = 0.1  # a narrower axis would make noise look like a trend
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rarefed",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa5b1",
    "axes.labelcolor": "#3e4c59",
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ecf0",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Line:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    style: int = 0
    """Lines with the same number look alike."""
    dots: bool = False

    @property
    def colour(self) -> str:
        return _COLOURS[self.style % len(_COLOURS)]

    @property
    def dashes(self) -> tuple[float, ...]:
        return _DASHES[self.style % len(_DASHES)]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    limit: float | None = None
    """Both axes run from 0 to this. Without it, the x axis counts rounds."""
    guide: tuple[float, float] | None = None
    """A reference line, by its heights at the left and right edges."""

    @cached_property
    def image(self) -> str:
        """The chart as a data URL."""
        svg = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]):
            self._draw().savefig(svg, format="svg", metadata=_NO_METADATA)
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    def _draw(self) -> Figure:
        figure = Figure(figsize=(3.6, 2.8))
        axes = figure.add_axes((0.17, 0.15, 0.79, 0.82))
        # Fixed positions spare matplotlib from measuring every tick, which is most of its time.
        axes.set_xlabel(self.x_label)
        axes.set_ylabel(self.y_label)
        axes.xaxis.set_label_coords(0.5, -0.11)
        axes.yaxis.set_label_coords(-0.16, 0.5)
        axes.set_title("", y=1)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5], integer=self.limit is None))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
        if self.limit is not None:
            edges = (-0.02 * self.limit, 1.02 * self.limit)
            axes.set(xlim=edges, ylim=edges)
            if self.guide:
                axes.plot((0, self.limit), self.guide, color="#9aa5b1", linewidth=0.8)
        for line in self.lines:
            axes.plot(
                line.x,
                line.y,
                color=line.colour,
                linestyle=(0, line.dashes) if line.dashes else "solid",
                linewidth=1.5,
                marker="o" if line.dots or len(line.x) == 1 else "",
                markersize=4.5,
            )
        if self.limit is None:
            low, high = axes.get_ylim()
            if high - low < _LEAST_SPAN:
                low = max(-0.002, (low + high - _LEAST_SPAN) / 2)
                axes.set_ylim(low, low + _LEAST_SPAN)
        return figure
