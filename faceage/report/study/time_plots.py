"""Figures with the lapse along the bottom."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faceage.analysis.identification import Identification
from faceage.analysis.models import Model
from faceage.analysis.study import Study
from faceage.analysis.trend import Crossing
from faceage.report import style
from faceage.report.numbers import target, years

MOST_DOTS = 4000


def dots(panel: Axes, x: pd.Series, y: pd.Series, label: str | None = None) -> None:
    """A scatter that stays legible with any number of points, by showing an even share."""
    step = 1 + len(x) // MOST_DOTS
    opacity = float(np.clip(12 / np.sqrt(len(x) / step), 0.2, 0.6))
    look = {"color": style.INK, "markersize": 3, "markeredgewidth": 0, "rasterized": True}
    panel.plot(x.iloc[::step], y.iloc[::step], "o", alpha=opacity, label=label, **look)  # type: ignore[arg-type]


def marked_crossing(study: Study, model: Model) -> float | None:
    """The years that the 99% band tolerates, if they are near enough to the data to be drawn."""
    if not study.usable_points:
        return None
    crossing = model.tolerated(study.usable_points[0], 0.99)["years"]
    return crossing if 0 < crossing < 2 * model.longest_lapse else None


def band(study: Study, model: Model) -> Figure:
    figure, (panel,) = style.canvas(height=4.2)
    points, longest, crossing = (
        study.usable_points,
        model.longest_lapse,
        marked_crossing(study, model),
    )
    lapses = np.linspace(0, 1.08 * crossing if crossing and crossing > longest else longest, 200)
    trend = model.trend(model.fit, lapses)

    for coverage, color in ((0.99, "#d5e9f6"), (0.95, "#a3cdea")):
        low, high = (edge[0] for edge in trend.band(coverage))
        panel.fill_between(
            lapses, low, high, color=color, lw=0, label=f"{coverage:.0%} of subjects' trends"
        )
    dots(panel, model.design.rows["lapse"], model.design.rows["score"], "Genuine scores")
    panel.plot(lapses, trend.mean[0], color=style.BLUE, lw=2.2, label="Mean trend")
    for at, point in enumerate(points):
        label = f"Threshold, FMR {target(point.fmr)}"
        panel.axhline(
            point.threshold, color=style.RED, ls=style.DASHES[at % 4], lw=1.4, label=label
        )
    if crossing:
        _mark(panel, crossing, points[0].threshold, -22)
    if lapses[-1] > longest:
        panel.axvspan(longest, lapses[-1], color="white", alpha=0.45, lw=0)
        panel.axvline(longest, color=style.GRAY, ls=":", label="Longest lapse observed")
    panel.set(xlabel=style.LAPSE, ylabel="Match score", xlim=(0, lapses[-1] * 1.01))
    style.legend(figure, [panel])
    return figure


def fnmr(study: Study) -> Figure:
    figure, (panel,) = style.canvas(height=3.7)
    point, limit = study.usable_points[0], study.settings.max_fnmr
    bins = study.by_lapse[study.by_lapse["fmr"] == point.fmr]
    if model := study.models.get("B_T"):
        lapses = np.linspace(0, model.longest_lapse, 100)
        curve = model.trend(model.fit, lapses).fnmr(point.threshold)[0]
        panel.plot(lapses, curve, color=style.BLUE, lw=2, label="Model B_T")
        if model.replicates.converged.any():
            low, high = model.fnmr_interval(point, lapses)
            panel.fill_between(lapses, low, high, color=style.BLUE, alpha=0.15, lw=0)
        if (period := model.reenrollment(point, limit))["status"] == Crossing.WITHIN:
            _mark(panel, period["years"], limit, 30)
    style.with_intervals(panel, bins["lapse_mean"], bins, "fnmr", color=style.INK, label="Observed")
    panel.axhline(limit, color=style.RED, ls="--", lw=1.2, label=f"Allowed, {target(limit)}")
    panel.set(xlabel=style.LAPSE, ylabel=f"FNMR at FMR {target(point.fmr)}", xlim=0, ylim=0)
    style.as_percent(panel.yaxis)
    style.legend(figure, [panel])
    return figure


def group_trends(model: Model, cells: pd.DataFrame) -> Figure:
    figure, (panel,) = style.canvas(height=3.7)
    lapses = np.array([0, model.longest_lapse])
    for at, look in enumerate(style.series_styles(len(cells))):
        label = " " + ", ".join(
            map(str, cells[model.design.factors].iloc[at])
        )  # a leading _ would hide it
        panel.plot(
            lapses, model.trend(model.fit, lapses, cells.iloc[[at]]).mean[0], label=label, **look
        )
    panel.set(xlabel=style.LAPSE, ylabel="Mean match score", xlim=0)
    style.legend(figure, [panel], columns=4)
    return figure


def identification(found: Identification) -> Figure:
    figure, (ranks, *rest) = style.canvas(1 if found.by_lapse.empty else 2, height=3.5)
    cmc, bins = found.cmc, found.by_lapse
    ranks.plot(cmc["rank"], cmc["rate"], color=style.BLUE)
    ranks.fill_between(
        cmc["rank"], cmc["rate_low"], cmc["rate_high"], color=style.BLUE, alpha=0.15, lw=0
    )
    ranks.set(xlabel="Rank", ylabel="Mate found by this rank", xlim=1)
    ranks.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    style.as_percent(ranks.yaxis)
    for panel in rest:
        look = {"color": style.BLUE, "linestyle": "-", "label": "Mate at rank 1"}
        style.with_intervals(panel, bins["lapse_mean"], bins, "rank_1", **look)
        if np.isfinite(found.threshold):
            look = {
                "color": style.ORANGE,
                "linestyle": "--",
                "label": f"FNIR at FPIR {target(found.fpir)}",
            }
            style.with_intervals(panel, bins["lapse_mean"], bins, "fnir", marker="s", **look)
        panel.set(xlabel=style.LAPSE, ylabel="Share of searches", xlim=0, ylim=(0, 1.02))
        style.as_percent(panel.yaxis)
        style.legend(figure, [panel])
    return figure


def _mark(panel: Axes, lapse: float, level: float, rise: float) -> None:
    panel.plot(
        lapse,
        level,
        "D",
        color=style.RED,
        markeredgecolor="white",
        markersize=8,
        zorder=5,
        clip_on=False,
    )
    leftward = lapse > panel.get_xlim()[1] / 5  # there the curves are farther from the threshold
    panel.annotate(
        f"{years(lapse)} years",
        (lapse, level),
        (-8 if leftward else 8, rise),
        ha="right" if leftward else "left",
        textcoords="offset points",
        fontweight="bold",
        bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.5},
        arrowprops={"arrowstyle": "-", "color": style.INK, "lw": 0.7},
    )
