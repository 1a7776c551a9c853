"""The page of a comparison."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from faceage import __version__
from faceage.aging.answer import CI, cautions
from faceage.aging.page import MARKS, parameter_table, years_text
from faceage.aging.study import Study
from faceage.comparison.result import Comparison
from faceage.page import style
from faceage.page.blocks import (
    Block,
    Caution,
    Page,
    Plot,
    Section,
    Table,
    Text,
    column,
    lapses,
    table,
)
from faceage.page.numbers import (
    Format,
    count,
    digits,
    interval,
    percent,
    target,
    two_digits,
    years,
)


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


def points(share: float) -> str:
    """A difference of two rates, in percentage points."""
    return two_digits(100 * share)


def headline(comparison: Comparison, runs: pd.DataFrame) -> str:
    if not comparison.fmr:
        return "These runs share no threshold, so only the decay of their scores can be compared."
    best, second = (row for _, row in runs.nsmallest(2, "fnmr").iterrows())
    pair, overall = (
        [best["run"], second["run"]],
        comparison.differences.query("figure == 'fnmr' and fmr == @comparison.fmr"),
    )
    gap = overall[overall["run"].isin(pair) & overall["baseline"].isin(pair)].iloc[0]
    ends = sorted(
        gap[["difference_low", "difference_high"]] * (1 if gap["run"] == second["run"] else -1)
    )
    difference = interval(second["fnmr"] - best["fnmr"], ends[0], ends[1], points, CI)
    start = f"At a false match rate of {target(comparison.fmr)}, {best['run']}"
    rates = f"{percent(best['fnmr'])} against {percent(second['fnmr'])}"
    if np.isnan(ends[0]):
        return (
            f"{start} rejects {rates} for {second['run']}. With no bootstrap, the difference is "
            "not tested."
        )
    if ends[0] <= 0:
        return (
            f"{start} and {second['run']} cannot be told apart: they reject {rates} of genuine "
            f"attempts, a difference of {difference} points."
        )
    return (
        f"{start} rejects the fewest genuine attempts: {rates} for {second['run']}, a difference "
        f"of {difference} points."
    )


def page(comparison: Comparison, runs: pd.DataFrame, notes: list[str], banner: str) -> Page:
    studies = comparison.studies
    first = next(iter(studies.values()))
    timed = bool(comparison.fmr) and all(len(found.by_lapse) for found in studies.values())
    shared = (
        f"All figures come from the same {len(first.genuine):,} comparisons of "
        f"{first.genuine['subject'].nunique():,} subjects."
    )
    opening: list[Block] = [Text(shared)]
    if timed:
        caption = (
            "The share of genuine attempts rejected (FNMR) by lapse, with 95% intervals. Lower "
            "is better, and this is the figure to rank matchers by."
        )
        opening.append(Plot("fnmr_by_lapse", caption, partial(fnmr, comparison)))
    curves: list[Block] = []
    if any("B_T" in found.models for found in studies.values()):
        caption = (
            "Model B_T for each run, in standard deviations of its own genuine scores. Where a "
            "line on the right meets the threshold, its tolerated years end."
        )
        curves.append(Plot("trends", caption, partial(trends, comparison)))
    if any(found.tradeoff for found in studies.values()):
        curves.append(
            Plot(
                "det",
                "DET curves over all lapses. Lower is better.",
                partial(det, comparison),
            )
        )
    models = dict.fromkeys(model for found in studies.values() for model in found.models)
    parameters = [
        parameter_table(
            {run: s.summaries[model] for run, s in studies.items() if model in s.models},
            f"parameters_{model}",
            f"Model {model}. Each column is of other scores, so AIC and deviance do not compare "
            "across them.",
        )
        for model in models
    ]
    sections = [
        Section(
            "",
            [
                *opening,
                _side_by_side(runs, first.settings.max_fnmr),
                *map(Caution, notes),
                *_cautions(comparison),
            ],
        ),
        Section("Trends and trade-offs", curves),
        Section("Differences", _differences(comparison, runs)),
        Section("Models", parameters),
        Section("Methods", [_methods(comparison)]),
    ]
    return Page(f"Comparison of {len(studies)} runs", headline(comparison, runs), sections, banner)


def _side_by_side(runs: pd.DataFrame, max_fnmr: float) -> Table:
    labels = {
        "fnmr": ("FNMR", percent),
        "eer": ("EER", percent),
        "slope": ("SDs per year", two_digits),
        "reenrollment": (f"Years with FNMR under {target(max_fnmr)}", None),
        "tolerated_95": ("Years with the 95% band above the threshold", None),
        "tolerated_99": ("Years with the 99% band above the threshold", None),
    }

    def cell(run: pd.Series, key: str, write: Any) -> str:
        value, low, high, status = (
            run.get(key + end, np.nan) for end in ("", "_low", "_high", "_status")
        )
        return interval(value, low, high, write) if write else years_text(value, low, high, status)

    shown = pd.DataFrame(
        {"Figure": label} | {run["run"]: cell(run, key, write) for _, run in runs.iterrows()}
        for key, (label, write) in labels.items()
        if key in runs
    )
    caption = f"Each run at its own threshold, with 95% intervals. Years are model B_T's. {MARKS}"
    return Table("runs", caption, runs, shown)


def _differences(comparison: Comparison, runs: pd.DataFrame) -> list[Block]:
    rows = comparison.differences
    rows = rows[rows["fmr"].isna() | (rows["fmr"] == comparison.fmr)]
    best = runs.nsmallest(1, "fnmr")["run"].item() if comparison.fmr else runs["run"].iloc[0]
    tested, rows = len(rows), rows[(rows["run"] == best) | (rows["baseline"] == best)]
    replicates = next(iter(comparison.studies.values())).settings.bootstrap
    kinds: dict[str, tuple[str, Format]] = {
        "fnmr": ("FNMR, in points", points),
        "slope": ("SDs per year", two_digits),
        "reenrollment": ("Re-enrollment years", years),
        "tolerated": ("Tolerated years", years),
        "fnmr_by_lapse": ("", points),
    }

    def figure(row: pd.Series) -> str:
        return kinds[row["figure"]][0] + (
            f", {row['coverage']:.0%} band" if row["figure"] == "tolerated" else ""
        )

    def difference(row: pd.Series) -> str:
        return interval(
            row["difference"],
            row["difference_low"],
            row["difference_high"],
            kinds[row["figure"]][1],
        )

    def p_value(p: float) -> str:  # the smallest that the replicates can give is only a bound
        return ("< " if p * (replicates + 1) < 3 else "") + digits(p, 1)

    pair = {"Runs": lambda row: f"{row['run']} minus {row['baseline']}"}
    tests = {"Difference": difference, "p": column("p", p_value)}
    binned = rows["figure"] == "fnmr_by_lapse"
    text = (
        "Every replicate draws the same subjects for all runs, and moves each run's threshold "
        "with them. An interval that holds zero leaves the difference open. The p-values are not "
        f"corrected for the {count(tested)} tests. The tables show the pairs that include {best}, "
        "and results.json has all."
    )
    return [
        *[Text(text)] * bool(len(rows)),
        *table(
            "differences",
            "Differences, with paired 95% intervals.",
            rows[~binned],
            pair | {"Figure": figure} | tests,
        ),
        *table(
            "differences_by_lapse",
            "Differences in FNMR by lapse, in percentage points.",
            rows[binned],
            pair | {"Lapse in years": lapses} | tests,
        ),
    ]


def _cautions(comparison: Comparison) -> list[Block]:
    """Each caution once, with the runs that it is about."""
    runs: dict[str, list[str]] = {}
    for name, found in comparison.studies.items():
        for caution in cautions(found):
            runs.setdefault(caution, []).append(name)
    everyone = list(comparison.studies)
    return [
        Caution(f"{'All runs' if names == everyone else '; '.join(names)}: {text}")
        for text, names in runs.items()
    ]


def _methods(comparison: Comparison) -> Text:
    first = next(iter(comparison.studies.values()))
    sentences = [
        f"We compared {len(comparison.studies)} runs with faceage {__version__}, on the "
        f"{len(first.genuine):,} genuine comparisons of {first.genuine['subject'].nunique():,} "
        "subjects that all of them share."
    ]
    if comparison.fmr:
        sentences.append(
            f"Each kept its own threshold for a false match rate of {target(comparison.fmr)}."
        )
    if first.models:
        sentences.append(
            "Linear mixed models of each run's z-scored genuine scores, with a random intercept "
            "and slope for each subject, were fitted by maximum likelihood, following Deb, "
            "Best-Rowden and Jain (CVPR Workshops, 2017)."
        )
    if first.settings.bootstrap:
        sentences.append(
            f"Differences have 95% percentile intervals from {first.settings.bootstrap:,} "
            "resamples of the subjects, the same for every run."
        )
    return Text(" ".join(sentences))
