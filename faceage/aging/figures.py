"""The figures of an aging study. Each function draws in the panels that its `Plot` asks for."""

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from faceage.aging.answer import group_name, main_rows, same_group
from faceage.aging.fits import Fit, own_trends
from faceage.aging.rates import Identification
from faceage.page import style
from faceage.page.numbers import percent, target, years
from faceage.stats.curve import Crossing

if TYPE_CHECKING:
    from faceage.aging.result import Study

MOST_DOTS, MOST_BARS = 4000, 60
# Three blues for shares under the limit, and four oranges for those over it.
HEAT = ["#7db8dc", "#b3d5ea", "#e1eef6", "#fde3bb", "#f9b86b", "#e98632", "#c25a12"]


def rejections(study: "Study", panels: list[Axes]) -> None:
    """The rejection curve of everyone or of each life stage, with the observed shares."""
    (panel,), limit = panels, study.inputs.settings.max_fnmr
    periods = main_rows(study.periods, study.fmr)
    for (_, period), look in zip(
        periods.iterrows(), style.series_styles(len(periods)), strict=True
    ):
        name = "" if pd.isna(period["by"]) else f"{period['group'].capitalize()}, "
        curve, bins = (same_group(t, period) for t in (study.curves, study.rejections_by_lapse))
        style.with_band(panel, curve, **look | {"label": f"{name}curve".capitalize()})
        label = f"{name}observed".capitalize()
        style.with_intervals(
            panel, bins["lapse_mean"], bins, "rejected", color=look["color"], label=label
        )
    panel.axhline(limit, color=style.RED, ls="--", lw=1.2, label=f"Allowed, {target(limit)}")
    panel.set(
        xlabel=style.LAPSE, ylabel=f"Rejected at FMR {target(study.fmr or 0)}", xlim=0, ylim=0
    )
    style.as_percent(panel.yaxis)
    for crossing in periods["years"][periods["status"] == Crossing.WITHIN]:
        _mark(panel, crossing, limit, rise=30)


def age_by_lapse(study: "Study", bands: pd.DataFrame, panels: list[Axes]) -> None:
    """A strip for each age band, colored by its share rejected, with its period marked."""
    (panel,), limit = panels, study.inputs.settings.max_fnmr
    over = limit * (1 / limit) ** np.array([1 / 4, 2 / 4, 3 / 4])
    steps = [0, limit / 5, limit / 2, limit, *(float(f"{share:.1g}") for share in over), 1]
    steps = sorted({*steps[:4], *(share for share in steps if share > limit)})
    colors = ListedColormap(HEAT[: len(steps) - 1])
    scale = BoundaryNorm(steps, len(steps) - 1, clip=True)
    for row, (_, band) in enumerate(bands.iterrows()):
        curve = same_group(study.curves, band)
        edges = np.linspace(
            band["first_lapse"], max(band["last_lapse"], band["first_lapse"] + 0.2), 400
        )
        shares = np.interp(edges[1:], curve["years"], curve["rejected"])[None]
        strip = panel.pcolormesh(
            edges, [row - 0.42, row + 0.42], shares, cmap=colors, norm=scale, rasterized=True
        )
        low, high = band["low"], min(band["high"], band["last_lapse"])
        if np.isfinite(band["years"]):
            panel.plot([low, high], [row, row], color=style.INK, lw=1.4)
            panel.plot(
                band["years"], row, "D", color=style.INK, markeredgecolor="white", clip_on=False
            )
        elif band["status"] == Crossing.BEYOND:
            panel.plot([low, high], [row, row], color=style.INK, lw=1.4)
            panel.plot(low, row, "|", color=style.INK, markersize=9, clip_on=False)
        if np.isinf(band["high"]):
            panel.plot(high, row, ">", color=style.INK, clip_on=False)
    names = [
        group_name(*band).removeprefix("Enrolled at ")
        for band in bands[["by", "group", "among"]].to_numpy()
    ]
    panel.set_yticks(range(len(bands)), names)
    panel.set(xlabel=style.LAPSE, ylabel="Age at enrollment", xlim=(0, 1.02 * panel.get_xlim()[1]))
    panel.grid(False, axis="y")
    label = f"Rejected at FMR {target(study.fmr or 0)}"
    style.as_percent(panel.figure.colorbar(strip, ax=panel, label=label, ticks=steps).ax.yaxis)


def marked_crossing(study: "Study", name: str) -> float | None:
    """The years that a model's 99% band tolerates, if they are near enough to be drawn."""
    if study.fmr is None:
        return None
    crossing = study.models[name].periods_at(study.fmr)[-1].years.value
    return crossing if 0 < crossing < 2 * study.genuine["lapse_years"].max() else None


def band(study: "Study", name: str, panels: list[Axes]) -> None:
    """The scores over time, with a model's mean trend and its bands, and the thresholds."""
    (panel,), fit, points = panels, study.inputs.fit(name), study.inputs.usable_points
    longest, crossing = fit.longest_lapse, marked_crossing(study, name)
    lapses = np.linspace(0, 1.08 * crossing if crossing and crossing > longest else longest, 200)
    trend = fit.trend(lapses)
    for coverage, color in ((0.99, "#d5e9f6"), (0.95, "#a3cdea")):
        (low,), (high,) = trend.band(coverage)
        label = f"{coverage:.0%} of subjects' trends"
        panel.fill_between(lapses, low, high, color=color, lw=0, label=label)
    _dots(panel, fit.design.rows["lapse"], fit.design.rows["score"], "Genuine scores")
    panel.plot(lapses, trend.mean[0], color=style.BLUE, lw=2.2, label="Mean trend")
    for point, dashes in zip(points, cycle(style.DASHES)):
        label = f"Threshold, FMR {target(point.fmr)}"
        panel.axhline(point.threshold, color=style.RED, ls=dashes, lw=1.4, label=label)
    if crossing:
        _mark(panel, crossing, points[0].threshold, rise=-22)
    if lapses[-1] > longest:
        panel.axvspan(longest, lapses[-1], color="white", alpha=0.45, lw=0)
        panel.axvline(longest, color=style.GRAY, ls=":", label="Longest lapse observed")
    panel.set(xlabel=style.LAPSE, ylabel="Match score", xlim=(0, lapses[-1] * 1.01))


def fnmr(study: "Study", panels: list[Axes]) -> None:
    """The observed FNMR by lapse, beside model B_T's."""
    (panel,), point, limit = panels, study.inputs.usable_points[0], study.inputs.settings.max_fnmr
    if "B_T" in study.models:
        fit, period = study.inputs.fit("B_T"), study.models["B_T"].periods_at(point.fmr)[0]
        lapses = np.linspace(0, fit.longest_lapse, 100)
        curve, low, high = np.transpose(fit.fnmr(point, lapses))
        panel.plot(lapses, curve, color=style.BLUE, lw=2, label="Model B_T")
        panel.fill_between(lapses, low, high, color=style.BLUE, alpha=0.15, lw=0)
        if period.status == Crossing.WITHIN:
            _mark(panel, period.years.value, limit, rise=30)
    bins = study.fnmr_by_lapse[study.fnmr_by_lapse["fmr"] == point.fmr]
    style.with_intervals(panel, bins["lapse_mean"], bins, "fnmr", color=style.INK, label="Observed")
    panel.axhline(limit, color=style.RED, ls="--", lw=1.2, label=f"Allowed, {target(limit)}")
    panel.set(xlabel=style.LAPSE, ylabel=f"FNMR at FMR {target(point.fmr)}", xlim=0, ylim=0)
    style.as_percent(panel.yaxis)


def group_trends(fit: Fit, cells: pd.DataFrame, panels: list[Axes]) -> None:
    """A model's mean trend for each of these combinations of groups."""
    (panel,), lapses = panels, np.array([0, fit.longest_lapse])
    for row, look in enumerate(style.series_styles(len(cells))):
        cell = cells.iloc[[row]]
        label = style.label(", ".join(map(str, cell[fit.design.factors].iloc[0])))
        panel.plot(lapses, fit.trend(lapses, cell).mean[0], label=label, **look)
    panel.set(xlabel=style.LAPSE, ylabel="Mean match score", xlim=0)


def identification(search: Identification, panels: list[Axes]) -> None:
    """The cumulative match characteristic and, in a second panel, identification by lapse."""
    ranks, cmc, bins = panels[0], search.cmc, search.by_lapse
    ranks.plot(cmc["rank"], cmc["rate"], color=style.BLUE)
    ends = cmc["rate_low"], cmc["rate_high"]
    ranks.fill_between(cmc["rank"], *ends, color=style.BLUE, alpha=0.15, lw=0)
    ranks.set(xlabel="Rank", ylabel="Mate found by this rank", xlim=1)
    ranks.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    style.as_percent(ranks.yaxis)
    for panel in panels[1:]:
        look = {"color": style.BLUE, "linestyle": "-", "label": "Mate at rank 1"}
        style.with_intervals(panel, bins["lapse_mean"], bins, "rank_1", **look)
        if np.isfinite(search.threshold):
            look = {"color": style.ORANGE, "linestyle": "--", "marker": "s"}
            label = f"FNIR at FPIR {target(search.fpir)}"
            style.with_intervals(panel, bins["lapse_mean"], bins, "fnir", label=label, **look)
        panel.set(xlabel=style.LAPSE, ylabel="Share of searches", xlim=0, ylim=(0, 1.02))
        style.as_percent(panel.yaxis)


def cohort(genuine: pd.DataFrame, panels: list[Axes]) -> None:
    """How many images each subject has, and how long each was followed."""
    (sizes, spans), by_subject = panels, genuine.groupby("subject")
    probes = by_subject["probe_path"].nunique() if "probe_path" in genuine else by_subject.size()
    images, span = probes + 1, by_subject["lapse_years"].max()
    shares = np.full(len(images), 1 / len(images))
    width = 1 + (images.max() - images.min()) // MOST_BARS
    image_edges = np.arange(images.min(), images.max() + width + 1, width) - 0.5
    span_edges = MaxNLocator(20, steps=[1, 2, 5, 10]).tick_values(0, span.max())
    for panel, values, edges in ((sizes, images, image_edges), (spans, span, span_edges)):
        panel.hist(values, list(edges), weights=shares, color=style.BLUE, rwidth=0.9)
        style.as_percent(panel.yaxis)
    sizes.set(xlabel="Images of the subject", ylabel="Share of subjects")
    sizes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    spans.set(xlabel="Years from enrollment to the last image")


def distributions(study: "Study", panels: list[Axes]) -> None:
    """The genuine and the impostor scores, and the thresholds."""
    (panel,), scores = panels, study.genuine["score"]
    if study.inputs.impostors:
        sample = study.inputs.impostors.sample
        lowest = sample.scores[np.argmax(sample.at_least <= 0.9999 * sample.total)]  # no outlier
        ends = min(lowest, scores.min()), max(sample.scores[-1], scores.max())
        counts = -np.diff(sample.at_least, append=0)
        density, edges = np.histogram(sample.scores, 120, ends, density=True, weights=counts)
        panel.stairs(density, edges, fill=True, color=style.ORANGE, alpha=0.6, label="Impostor")
    density, edges = np.histogram(scores, int(np.clip(np.sqrt(len(scores)), 8, 100)), density=True)
    panel.stairs(density, edges, fill=True, color=style.BLUE, alpha=0.6, label="Genuine")
    for point, dashes in zip(study.inputs.usable_points, cycle(style.DASHES)):
        label = f"Threshold, FMR {target(point.fmr)}"
        panel.axvline(point.threshold, color=style.INK, ls=dashes, lw=1.2, label=label)
    panel.set(xlabel="Match score", ylabel="Density")


def det(study: "Study", panels: list[Axes]) -> None:
    """The DET curve, with the operating points and the equal error rate."""
    (panel,), least = panels, 0.5 / len(study.genuine)
    style.det_curve(panel, study.det, least, color=style.BLUE, label="All thresholds")
    if len(points := study.operating_points.dropna(subset="threshold")):
        label = "Operating points"
        style.with_intervals(panel, points["fmr"], points, "fnmr", color=style.INK, label=label)
    if study.eer > least:
        panel.plot(study.eer, study.eer, "D", color=style.RED, label=f"EER {percent(study.eer)}")


def normality(study: "Study", panels: list[Axes]) -> None:
    """Normal probability plots of model B_T's residuals and of its subjects' effects."""
    subjects, residuals = own_trends(study.inputs.fit("B_T"))
    samples = {
        "Residuals": residuals,
        "Subjects' intercepts": subjects["intercept"].to_numpy(),
        "Subjects' slopes": subjects["slope"].to_numpy(),
    }
    for panel, (title, values) in zip(panels, samples.items(), strict=True):
        normal = ndtri((np.arange(len(values)) + 0.5) / len(values))
        shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 600)))
        scaled = (np.sort(values) - values.mean()) / max(values.std(), 1e-9)
        panel.axline((0, 0), slope=1, color=style.GRAY, lw=1)
        panel.plot(normal[shown], scaled[shown], ".", color=style.BLUE, markersize=3.5)
        panel.set(title=title, xlabel="Normal quantile")
    panels[0].set(ylabel="Observed quantile (SDs)")


def quality(study: "Study", panels: list[Axes]) -> None:
    """The scores against the quality of each image."""
    for panel, row in zip(panels, study.quality_correlations.itertuples(), strict=True):
        _dots(panel, study.genuine[f"{row.image}_quality"], study.genuine["score"])
        image = "enrollment" if row.image == "enroll" else "probe"
        panel.set(xlabel=f"Quality of the {image} image", title=f"r = {row.correlation:.2f}")
    panels[0].set(ylabel="Match score")


def _dots(panel: Axes, x: pd.Series, y: pd.Series, label: str | None = None) -> None:
    """A scatter that stays legible with any number of points, by showing an even share."""
    step = 1 + len(x) // MOST_DOTS
    opacity = float(np.clip(12 / np.sqrt(len(x) / step), 0.2, 0.6))
    (dots,) = panel.plot(x.iloc[::step], y.iloc[::step], "o", alpha=opacity, label=label)
    dots.set(color=style.INK, markersize=3, markeredgewidth=0, rasterized=True)


def _mark(panel: Axes, lapse: float, level: float, rise: float) -> None:
    """A diamond at a crossing, with its years `rise` points above it."""
    (diamond,) = panel.plot(lapse, level, "D", color=style.RED, markersize=8)
    diamond.set(markeredgecolor="white", zorder=5, clip_on=False)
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
