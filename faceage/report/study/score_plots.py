"""Figures of how scores, residuals and subjects are distributed."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from faceage.analysis.diagnostics import Diagnostics
from faceage.analysis.study import Study
from faceage.report import style
from faceage.report.numbers import percent, target
from faceage.report.study.time_plots import dots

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


def quality(study: Study) -> Figure:
    figure, panels = style.canvas(len(study.correlations), height=3.0, sharey=True)
    for panel, row in zip(panels, study.correlations.itertuples(), strict=True):
        dots(panel, study.genuine[f"{row.image}_quality"], study.genuine["score"])
        image = "enrollment" if row.image == "enroll" else "probe"
        panel.set(xlabel=f"Quality of the {image} image", title=f"r = {row.correlation:.2f}")
    panels[0].set(ylabel="Match score")
    return figure
