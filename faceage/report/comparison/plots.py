"""Figures with a line for each run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from faceage.analysis.comparison import Comparison
from faceage.analysis.study import Study
from faceage.report import style
from faceage.report.numbers import target


def _each(comparison: Comparison) -> Iterator[tuple[str, Study, dict[str, Any]]]:
    """Each run with a look that is the same in every figure."""
    looks = style.series_styles(len(comparison.studies))
    for (name, found), look in zip(comparison.studies.items(), looks, strict=True):
        yield name, found, look | {"label": f" {name}"}  # a leading _ would hide it


def _dodged(lapses: pd.Series, at: int, count: int) -> pd.Series:
    """Shifted a little, so that the runs' bars do not cover each other."""
    return lapses + (at - (count - 1) / 2) * 0.03 * lapses.max() / count


def fnmr(comparison: Comparison) -> Figure:
    figure, (panel,) = style.canvas()
    for at, (_, found, look) in enumerate(_each(comparison)):
        bins = found.by_lapse[found.by_lapse["fmr"] == comparison.fmr]
        style.with_intervals(
            panel, _dodged(bins["lapse_mean"], at, len(comparison.studies)), bins, "fnmr", **look
        )
    panel.set(
        xlabel=style.LAPSE, ylabel=f"FNMR at FMR {target(comparison.fmr or 0)}", xlim=0, ylim=0
    )
    style.as_percent(panel.yaxis)
    style.legend(figure, [panel])
    return figure


def trends(comparison: Comparison) -> Figure:
    figure, panels = style.canvas(2, height=3.6, sharey=True)
    for name, found, look in _each(comparison):
        if model := found.models.get("B_T"):
            trend = model.trend(model.fit, np.linspace(0, model.longest_lapse, 100))
            zero = comparison.point(name).threshold if comparison.fmr else model.center
            for panel, curve in zip(panels, (trend.mean, trend.band(0.99)[0]), strict=True):
                panel.plot(trend.lapses, (curve[0] - zero) / model.sd, **look)
    for panel, title in zip(panels, ("Mean trend", "Lower edge of the 99% band"), strict=True):
        panel.axhline(0, color=style.INK, lw=0.8)
        panel.set(xlabel=style.LAPSE, title=title, xlim=0)
    panels[0].set(ylabel=f"SDs above the {'threshold' if comparison.fmr else 'mean score'}")
    style.legend(figure, panels)
    return figure


def det(comparison: Comparison) -> Figure:
    figure, (panel,) = style.canvas()
    for _, found, look in _each(comparison):
        least = 0.5 / len(found.genuine)
        if found.tradeoff:
            curve = found.tradeoff.curve.query("fmr > 0")
            panel.plot(curve["fmr"], curve["fnmr"].clip(least / 10), **look)
    style.det_axes(panel, least)
    style.legend(figure, [panel])
    return figure
