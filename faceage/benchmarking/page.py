"""The page of `faceage benchmark`."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes

from faceage.page import style
from faceage.page.blocks import Page, Plot, Section, Text, column, ranged, table
from faceage.page.numbers import count, digits, percent, plural, target
from faceage.scores.tail import FIRM

if TYPE_CHECKING:
    from faceage.benchmarking.result import Benchmark

METHOD = (
    "Each fold was judged at the threshold with the fewest errors on the other folds. A pair with "
    "no score counts as an error, whatever its label. TAR is the share of all genuine pairs that "
    "reach the lowest impostor score whose FMR, among scored impostor pairs, is within the target. "
    "Its 95% interval covers both Wilson's, adjusted for shared subjects, and that of resamples of "
    "the subjects, with the threshold estimated again in each."
)
as_published = partial(percent, decimals=2)  # published accuracies have two decimals


def headline(result: "Benchmark") -> str:
    """The accuracy, in a sentence."""
    return (
        f"Accuracy of {result.matcher.name} is {as_published(result.accuracy.mean)} (standard "
        f"error {as_published(result.accuracy.standard_error)}) on "
        f"{plural(result.folds['pairs'].sum(), 'pair')} in {len(result.folds)} folds."
    )


def accept_rates(result: "Benchmark") -> str:
    """The TAR at each FMR, in a sentence each."""
    return " ".join(_accept_rate(point) for _, point in result.operating_points.iterrows())


def _accept_rate(point: pd.Series) -> str:
    if pd.isna(point["tar"]):
        return f"The impostor pairs are too few, or too often tied, for FMR {target(point['fmr'])}."
    sentence = f"TAR at FMR {target(point['fmr'])} is {ranged('tar', as_published)(point)}"
    if point["rough"]:
        return f"{sentence}; rough, since under {FIRM} pairs of subjects set the threshold."
    return f"{sentence}."


def report(result: "Benchmark") -> Page:
    """The whole page."""
    points = result.operating_points.dropna(subset="threshold")
    roc = Plot(
        "roc",
        "The share of genuine pairs accepted, against that of impostor pairs. Higher is better.",
        partial(_draw_roc, result.roc, points),
        height=3.5,
    )
    by_rate = {
        "Target FMR": column("fmr", target),
        "Threshold": column("threshold", digits),
        "Achieved FMR": column("achieved_fmr", percent),
        "TAR (95% interval)": ranged("tar", as_published),
    }
    by_fold = {
        "Fold": column("fold"),
        "Pairs": column("pairs", count),
        "No score": column("failed", count),
        "Threshold": column("threshold", digits),
        "Accuracy": column("accuracy", as_published),
    }
    sections = [
        Section("", [Text(accept_rates(result)), *result.cautions]),
        Section("TAR at FMR", [roc, *table("tar", "Over all folds.", points, by_rate)]),
        Section("Folds", table("folds", "Each at the others' threshold.", result.folds, by_fold)),
        Section("Methods", [Text(METHOD), Text(f"{result.matcher.origin()} {result.input_form}")]),
    ]
    return Page("Pair benchmark", headline(result), sections)


def _draw_roc(roc: pd.DataFrame, points: pd.DataFrame, panels: list[Axes]) -> None:
    [panel] = panels
    panel.step(roc["fmr"], roc["tar"], where="post", color=style.BLUE, label="All thresholds")
    if len(points):
        style.with_intervals(
            panel, points["achieved_fmr"], points, "tar", color=style.INK, label="Operating points"
        )
    panel.set(xscale="log", xlabel="FMR", ylabel="TAR")
    style.as_percent(panel.xaxis)
    style.as_percent(panel.yaxis)
