"""The look of every figure."""

import io
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any, TypedDict

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from faceage.page.numbers import target

# Okabe and Ito's colors, which stay apart under color blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, GRAY, INK = "#CC79A7", "#56B4E9", "#767676", "#1c1c1c"
DASHES = ["-", "--", ":", "-."]
LAPSE = "Years since enrollment"
WIDTH = 7.2  # inches, that of the page
LABEL_WIDTH = 60  # characters in a line of a legend
LEGEND_INCHES = 0.5  # the height that a figure's own size allows for


class Look(TypedDict, total=False):
    """Keywords of matplotlib."""

    color: str
    linestyle: str
    marker: str
    label: str


RC: dict[str, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a user's "$" is a dollar sign
}


class NotebookFigure(Figure):
    """A figure that shows itself in Jupyter, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def series_styles(count: int) -> list[Look]:
    """Lines that differ in color and in dashes."""
    pairs = zip(cycle([BLUE, ORANGE, GREEN, PINK, RED, SKY, INK]), cycle(DASHES), range(count))
    return [{"color": color, "linestyle": dashes} for color, dashes, _ in pairs]


def label(text: str) -> str:
    """A user's text as a legend's label, which matplotlib would hide if it began with `_`."""
    return f" {text}"


def legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """One legend under the panels, where it hides no data, in as many columns as fit.

    The figure grows by the legend's rows, so that many long labels leave the panels their room.
    """
    entries: dict[str, Any] = {}
    for panel in axes:
        handles, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    handles = list(entries.values())
    labels = [textwrap.fill(label, LABEL_WIDTH) for label in entries]
    if not handles:
        return
    renderer = FigureCanvasAgg(figure).get_renderer()
    for count in range(4 if len(handles) % 4 == 0 else 3, 0, -1):
        drawn = figure.legend(handles, labels, loc="outside lower center", ncols=count)
        box = drawn.get_window_extent(renderer)
        if box.width <= 0.98 * figure.bbox.width or count == 1:
            break
        drawn.remove()
    figure.set_figheight(figure.get_figheight() + max(0, box.height / figure.dpi - LEGEND_INCHES))


def as_percent(axis: Any) -> None:
    """Label an axis of shares in percent."""
    axis.set_major_formatter(FuncFormatter(lambda share, _: target(share)))
    axis.set_minor_formatter(FuncFormatter(lambda *_: ""))


def det_curve(panel: Axes, curve: pd.DataFrame, least_fnmr: float, **look: Any) -> None:
    """Draw `fnmr` against `fmr`, on logarithmic axes that end at the least FNMR worth showing."""
    curve = curve[curve["fmr"] > 0]
    panel.plot(curve["fmr"], curve["fnmr"].clip(least_fnmr / 10), **look)
    panel.set(xscale="log", yscale="log", xlabel="FMR", ylabel="FNMR", ylim=(least_fnmr, 1.1))
    as_percent(panel.xaxis)
    as_percent(panel.yaxis)


def with_intervals(panel: Axes, x: Any, rows: Any, name: str, **style: Any) -> None:
    """Points with bars, from the columns NAME, NAME_low and NAME_high."""
    bars = [(rows[name] - rows[f"{name}_low"]).clip(0), (rows[f"{name}_high"] - rows[name]).clip(0)]
    style = {"marker": "o", "markersize": 4.5, "linestyle": "none", "capsize": 2.5, **style}
    panel.errorbar(x, rows[name], bars, **style)


def with_band(panel: Axes, curve: pd.DataFrame, **look: Any) -> None:
    """A curve of `rejected` over `years`, in a band from `low` to `high`."""
    marker = "D" if len(curve) == 1 else ""  # of a study with a single lapse
    panel.plot(curve["years"], curve["rejected"], lw=2, marker=marker, **look)
    ends = curve["low"], curve["high"]
    panel.fill_between(curve["years"], *ends, color=look["color"], alpha=0.15, lw=0)
