"""The figures of an aging study."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from faceage.aging.models import Crossing, Diagnostics, Model
from faceage.aging.rates import Identification
from faceage.aging.study import Study
from faceage.page import style
from faceage.page.numbers import percent, target, years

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


def identification_figure(found: Identification) -> Figure:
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


MOST_BARS = 60


def cohort(genuine: pd.DataFrame) -> Figure:
    figure, (sizes, spans) = style.canvas(2, height=2.8)
    by_subject = genuine.groupby("subject")
    images, span = by_subject.size() + 1, by_subject["lapse_years"].max()
    shares = np.full(len(images), 1 / len(images))
    width = 1 + (images.max() - images.min()) // MOST_BARS
    edges = np.arange(images.min(), images.max() + width + 1, width) - 0.5
    sizes.hist(images, edges.tolist(), weights=shares, color=style.BLUE, rwidth=0.9)
    spans.hist(
        span,
        MaxNLocator(20, steps=[1, 2, 5, 10]).tick_values(0, span.max()),
        weights=shares,
        color=style.BLUE,
        rwidth=0.9,
    )
    sizes.set(xlabel="Images of the subject", ylabel="Share of subjects")
    sizes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    spans.set(xlabel="Years from enrollment to the last image")
    for panel in (sizes, spans):
        style.as_percent(panel.yaxis)
    return figure


def distributions(study: Study) -> Figure:
    figure, (panel,) = style.canvas(height=3.3)
    scores = study.genuine["score"]
    sample = study.impostors.sample if study.impostors else None
    ends = [scores.min(), scores.max()]
    if sample:
        counts = -np.diff(sample.at_least, append=0)
        ends += [
            sample.scores[np.argmax(sample.at_least <= 0.9999 * sample.total)],
            sample.scores[-1],
        ]
        density, edges = np.histogram(sample.scores, 120, (min(ends), max(ends)), True, counts)
        panel.stairs(density, edges, fill=True, color=style.ORANGE, alpha=0.6, label="Impostor")
    density, edges = np.histogram(scores, int(np.clip(np.sqrt(len(scores)), 8, 100)), density=True)
    panel.stairs(density, edges, fill=True, color=style.BLUE, alpha=0.6, label="Genuine")
    for at, point in enumerate(study.usable_points):
        label = f"Threshold, FMR {target(point.fmr)}"
        panel.axvline(
            point.threshold, color=style.INK, ls=style.DASHES[at % 4], lw=1.2, label=label
        )
    panel.set(xlabel="Match score", ylabel="Density")
    style.legend(figure, [panel], columns=4)
    return figure


def det(study: Study) -> Figure:
    assert study.tradeoff
    figure, (panel,) = style.canvas(height=3.7)
    curve, eer = study.tradeoff.curve.query("fmr > 0"), study.tradeoff.eer
    least = 0.5 / len(study.genuine)
    panel.plot(
        curve["fmr"], curve["fnmr"].clip(least / 10), color=style.BLUE, label="All thresholds"
    )
    if len(points := study.operating_points.dropna(subset="threshold")):
        style.with_intervals(
            panel, points["fmr"], points, "fnmr", color=style.INK, label="Operating points"
        )
    if eer > least:
        panel.plot(eer, eer, "D", color=style.RED, label=f"EER {percent(eer)}")
    style.det_axes(panel, least)
    style.legend(figure, [panel])
    return figure


def normality(checks: Diagnostics) -> Figure:
    figure, panels = style.canvas(3, height=2.7)
    samples = {
        "Residuals": checks.residuals,
        "Subjects' intercepts": checks.subjects["intercept"].to_numpy(),
        "Subjects' slopes": checks.subjects["slope"].to_numpy(),
    }
    for panel, (title, values) in zip(panels, samples.items(), strict=True):
        normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
        shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 600)))
        scaled = (np.sort(values) - values.mean()) / max(values.std(), 1e-9)
        panel.axline((0, 0), slope=1, color=style.GRAY, lw=1)
        panel.plot(normal[shown], scaled[shown], ".", color=style.BLUE, markersize=3.5)
        panel.set(title=title, xlabel="Normal quantile")
    panels[0].set(ylabel="Observed quantile (SDs)")
    return figure


def quality_figure(study: Study) -> Figure:
    figure, panels = style.canvas(len(study.correlations), height=3.0, sharey=True)
    for panel, row in zip(panels, study.correlations.itertuples(), strict=True):
        dots(panel, study.genuine[f"{row.image}_quality"], study.genuine["score"])
        image = "enrollment" if row.image == "enroll" else "probe"
        panel.set(xlabel=f"Quality of the {image} image", title=f"r = {row.correlation:.2f}")
    panels[0].set(ylabel="Match score")
    return figure
