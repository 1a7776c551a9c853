"""The page of `faceage benchmark`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faceage.benchmark.tenfold import Tenfold
from faceage.matchers.contract import Card
from faceage.page import style
from faceage.page.blocks import (
    Caution,
    Page,
    Plot,
    Section,
    Text,
    column,
    ranged,
    table,
    write_page,
)
from faceage.page.numbers import count, digits, interval, percent, plural, target
from faceage.scores.tail import FIRM, ScoreCounts

METHOD = (
    "Each fold was judged at the threshold with the fewest errors on the other folds. A pair with "
    "no score counts as an error, whatever its label. TAR is the share of all genuine pairs that "
    "reach the lowest impostor score whose FMR, among scored impostor pairs, is within the target. "
    "Its 95% interval covers both Wilson's, adjusted for shared subjects, and that of resamples of "
    "the subjects, with the threshold estimated again in each."
)


def write_benchmark(
    found: Tenfold, card: Card, crops: str, cautions: list[str], folder: Path
) -> list[str]:
    """Write the page, and return its answer with what qualifies it."""
    accuracy, points = found.accuracy, found.operating_points
    headline = (
        f"Accuracy of {card.name} is {_exact(accuracy['mean'])} (standard error "
        f"{_exact(accuracy['standard_error'])}) on {plural(len(found.pairs), 'pair')} in "
        f"{len(found.folds)} folds."
    )
    if failed := int(found.folds["failed"].sum()):
        cautions = [
            f"Counted as errors: {plural(failed, 'pair')} with no score. Accuracy on the others is "
            f"{_exact(accuracy['of_scored_pairs'])}.",
            *cautions,
        ]
    rates = " ".join(_rate(**point) for point in points.to_dict("records"))
    curve = Plot(
        "roc",
        "The share of genuine pairs accepted, against that of impostor pairs. Higher is better.",
        lambda: _roc(found),
    )
    by_rate = {
        "Target FMR": column("fmr", target),
        "Threshold": column("threshold", digits),
        "Achieved FMR": column("achieved_fmr", percent),
        "TAR (95% interval)": ranged("tar", _exact),
    }
    by_fold = {
        "Fold": column("fold"),
        "Pairs": column("pairs", count),
        "No score": column("failed", count),
        "Threshold": column("threshold", digits),
        "Accuracy": column("accuracy", _exact),
    }
    usable = points.dropna(subset="threshold")
    sections = [
        Section("", [Text(rates), *map(Caution, cautions)]),
        Section("TAR at FMR", [curve, *table("tar", "Over all folds.", usable, by_rate)]),
        Section("Folds", table("folds", "Each at the others' threshold.", found.folds, by_fold)),
        Section("Methods", [Text(METHOD), Text(f"{card.origin()} {crops}")]),
    ]
    write_page(Page("Pair benchmark", headline, sections), folder)
    return [f"{headline} {rates}", *cautions]


def _exact(share: float) -> str:
    """Published accuracies have two decimals."""
    return f"{share:.2%}"


def _rate(fmr: float, tar: float, tar_low: float, tar_high: float, rough: bool, **_: float) -> str:
    if np.isnan(tar):
        return f"The impostor pairs are too few, or too often tied, for FMR {target(fmr)}."
    note = f"; rough, since under {FIRM} pairs of subjects set the threshold" * rough
    return f"TAR at FMR {target(fmr)} is {interval(tar, tar_low, tar_high, _exact)}{note}."


def _roc(found: Tenfold) -> Figure:
    figure, (panel,) = style.canvas(height=3.5)
    scores, same = found.pairs["score"], found.pairs["same"]
    impostors = ScoreCounts.of(scores[~same].dropna().to_numpy())
    tar = ScoreCounts.of(scores[same].dropna().to_numpy()).count(impostors.scores) / same.sum()
    fmr = impostors.at_least / impostors.total
    panel.step(fmr[::-1], tar[::-1], where="post", color=style.BLUE, label="All thresholds")
    if len(points := found.operating_points.dropna(subset="threshold")):
        style.with_intervals(
            panel, points["achieved_fmr"], points, "tar", color=style.INK, label="Operating points"
        )
    panel.set(xscale="log", xlabel="FMR", ylabel="TAR")
    for axis in (panel.xaxis, panel.yaxis):
        style.as_percent(axis)
    style.legend(figure, [panel])
    return figure
