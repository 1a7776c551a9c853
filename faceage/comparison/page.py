"""The page of a comparison: the answer, a curve for each run, and the differences."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from faceage import __version__
from faceage.aging.page import MARKS, parameter_table, years_cell
from faceage.page import style
from faceage.page.blocks import (
    SYNTHETIC,
    Block,
    Page,
    Plot,
    Section,
    Table,
    Text,
    column,
    lapses,
    ranged,
    table,
)
from faceage.page.numbers import (
    CI,
    Format,
    count,
    digits,
    interval,
    percent,
    points,
    target,
    two_digits,
    years,
)

if TYPE_CHECKING:
    from faceage.comparison.result import Comparison

DIFFERENCES: dict[str, tuple[str, Format]] = {
    "fnmr": ("FNMR, in points", points),
    "fnmr_by_lapse": ("FNMR, in points", points),
    "slope": ("SDs per year", two_digits),
    "reenrollment": ("Re-enrollment years", years),
    "tolerated": ("Tolerated years", years),
}


def headline(comparison: "Comparison") -> str:
    """Which run rejects the fewest genuine attempts, and whether that is more than chance."""
    if not comparison.fmr:
        return "These runs share no threshold, so only the decay of their scores can be compared."
    best, second = comparison.runs.nsmallest(2, "fnmr").itertuples()
    gap = comparison.difference(second.run, best.run, "fnmr")
    start = f"At a false match rate of {target(comparison.fmr)}, {best.run}"
    rates = f"{percent(best.fnmr)} against {percent(second.fnmr)}"
    difference = f"a difference of {interval(*gap, points, CI)} points"
    if np.isnan(gap.low):
        untested = "With no bootstrap, the difference is not tested."
        return f"{start} rejects {rates} for {second.run}. {untested}"
    if gap.low <= 0:
        verdict = f"and {second.run} cannot be told apart: they reject {rates} of genuine attempts"
        return f"{start} {verdict}, {difference}."
    return f"{start} rejects the fewest genuine attempts: {rates} for {second.run}, {difference}."


def page(comparison: "Comparison") -> Page:
    """The whole report."""
    sections = {
        "": _opening,
        "Trends and trade-offs": _curves,
        "Differences": _differences,
        "Models": _models,
        "Methods": _methods,
    }
    return Page(
        f"Comparison of {len(comparison.runs)} runs",
        comparison.headline,
        [Section(title, list(blocks(comparison))) for title, blocks in sections.items()],
        SYNTHETIC if comparison.synthetic else "",
    )


def _opening(comparison: "Comparison") -> Iterator[Block]:
    yield Text(
        f"All figures come from the same {comparison.genuine:,} comparisons of "
        f"{comparison.subjects:,} subjects."
    )
    if "fnmr_by_lapse" in comparison.curves:
        caption = (
            "The share of genuine attempts rejected (FNMR) by lapse, with 95% intervals. Lower "
            "is better, and this is the figure to rank matchers by."
        )
        yield Plot("fnmr_by_lapse", caption, partial(_draw_fnmr, comparison))
    runs, limit = comparison.runs, target(comparison.settings.max_fnmr)
    cells = {
        "fnmr": ("FNMR", ranged("fnmr", percent)),
        "eer": ("EER", column("eer", percent)),
        "slope": ("SDs per year", ranged("slope", two_digits)),
        "reenrollment": (f"Years with FNMR under {limit}", years_cell("reenrollment")),
        "tolerated_95": ("Years with the 95% band above the threshold", years_cell("tolerated_95")),
        "tolerated_99": ("Years with the 99% band above the threshold", years_cell("tolerated_99")),
    }
    shown = pd.DataFrame(
        {"Figure": label} | {run["run"]: cell(run) for _, run in runs.iterrows()}
        for name, (label, cell) in cells.items()
        if name in runs
    )
    caption = f"Each run at its own threshold, with 95% intervals. Years are model B_T's. {MARKS}"
    yield Table("runs", caption, runs, shown)
    yield from comparison.cautions


def _curves(comparison: "Comparison") -> Iterator[Block]:
    if "trends" in comparison.curves:
        caption = (
            "Model B_T for each run, in standard deviations of its own genuine scores. Where a "
            "line on the right meets the threshold, its tolerated years end."
        )
        yield Plot("trends", caption, partial(_draw_trends, comparison), (1, 2), 3.6, share_y=True)
    if "det" in comparison.curves:
        caption = "DET curves over all lapses. Lower is better."
        yield Plot("det", caption, partial(_draw_det, comparison))


def _differences(comparison: "Comparison") -> Iterator[Block]:
    rows, runs = comparison.differences, comparison.runs
    rows = rows[rows["fmr"].isna() | (rows["fmr"] == comparison.fmr)]
    if rows.empty:
        return
    best = (runs.nsmallest(1, "fnmr") if comparison.fmr else runs)["run"].iloc[0]
    yield Text(
        "Every replicate draws the same subjects for all runs, and moves each run's threshold "
        "with them. An interval that holds zero leaves the difference open. The p-values are not "
        f"corrected for the {count(len(rows))} tests. The tables show the pairs that include "
        f"{best}, and results.json has all."
    )

    def figure(row: pd.Series) -> str:
        label, _ = DIFFERENCES[row["figure"]]
        return f"{label}, {row['coverage']:.0%} band" if row["figure"] == "tolerated" else label

    def p_value(p: float) -> str:  # the smallest that the replicates can give is only a bound
        return ("< " if p * (comparison.settings.bootstrap + 1) < 3 else "") + digits(p, 1)

    pair = {"Runs": lambda row: f"{row['run']} minus {row['baseline']}"}
    tests = {
        "Difference": lambda row: ranged("difference", DIFFERENCES[row["figure"]][1])(row),
        "p": column("p", p_value),
    }
    rows = rows[(rows["run"] == best) | (rows["baseline"] == best)]
    binned = rows["figure"] == "fnmr_by_lapse"
    caption = "Differences, with paired 95% intervals."
    yield from table("differences", caption, rows[~binned], pair | {"Figure": figure} | tests)
    caption = "Differences in FNMR by lapse, in percentage points."
    cells = pair | {"Lapse in years": lapses} | tests
    yield from table("differences_by_lapse", caption, rows[binned], cells)


def _models(comparison: "Comparison") -> Iterator[Block]:
    for name in dict.fromkeys(name for models in comparison.models.values() for name in models):
        by_run = {run: models[name] for run, models in comparison.models.items() if name in models}
        about = (
            f"Model {name}. Each column is of other scores, so AIC and deviance do not compare "
            "across them."
        )
        yield parameter_table(by_run, f"parameters_{name}", about)


def _methods(comparison: "Comparison") -> Iterator[Block]:
    sentences = [
        f"We compared {len(comparison.runs)} runs with faceage {__version__}, on the "
        f"{comparison.genuine:,} genuine comparisons of {comparison.subjects:,} subjects that all "
        "of them share."
    ]
    if comparison.fmr:
        rate = target(comparison.fmr)
        sentences.append(f"Each kept its own threshold for a false match rate of {rate}.")
    if any(comparison.models.values()):
        sentences.append(
            "Linear mixed models of each run's z-scored genuine scores, with a random intercept "
            "and slope for each subject, were fitted by maximum likelihood, following Deb, "
            "Best-Rowden and Jain (CVPR Workshops, 2017)."
        )
    if comparison.settings.bootstrap:
        sentences.append(
            f"Differences have 95% percentile intervals from {comparison.settings.bootstrap:,} "
            "resamples of the subjects, the same for every run."
        )
    yield Text(" ".join(sentences))


def _by_run(comparison: "Comparison", curve: str) -> Iterator[tuple[pd.DataFrame, style.Look]]:
    """Each run's rows of a curve, and a look that is the same in every figure."""
    rows, names = comparison.curves[curve], comparison.runs["run"]
    for name, look in zip(names, style.series_styles(len(names)), strict=True):
        if (own := rows["run"] == name).any():
            yield rows[own], look | {"label": style.label(name)}


def _draw_fnmr(comparison: "Comparison", panels: list[Axes]) -> None:
    (panel,), runs = panels, len(comparison.runs)
    for place, (bins, look) in enumerate(_by_run(comparison, "fnmr_by_lapse")):
        # Shifted a little, so that the runs' bars do not cover each other.
        shift = (place - (runs - 1) / 2) * 0.03 * bins["lapse_mean"].max() / runs
        style.with_intervals(panel, bins["lapse_mean"] + shift, bins, "fnmr", **look)
    rate = target(comparison.fmr or 0)
    panel.set(xlabel=style.LAPSE, ylabel=f"FNMR at FMR {rate}", xlim=0, ylim=0)
    style.as_percent(panel.yaxis)


def _draw_trends(comparison: "Comparison", panels: list[Axes]) -> None:
    titles = {"mean": "Mean trend", "band_99_low": "Lower edge of the 99% band"}
    for panel, (name, title) in zip(panels, titles.items(), strict=True):
        for trend, look in _by_run(comparison, "trends"):
            panel.plot(trend["lapse_years"], trend[name], **look)
        panel.axhline(0, color=style.INK, lw=0.8)
        panel.set(xlabel=style.LAPSE, title=title, xlim=0)
    panels[0].set(ylabel=f"SDs above the {'threshold' if comparison.fmr else 'mean score'}")


def _draw_det(comparison: "Comparison", panels: list[Axes]) -> None:
    for curve, look in _by_run(comparison, "det"):
        style.det_curve(panels[0], curve, 0.5 / comparison.genuine, **look)
