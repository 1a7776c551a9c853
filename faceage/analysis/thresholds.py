"""Operating points: the threshold for each FMR, and how it moves when subjects are resampled."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from faceage.analysis.rates import rejection_rate, wilson
from faceage.analysis.resampling import Estimate, Resamples, estimate
from faceage.scoring.impostors import Impostors
from faceage.scoring.tail import SubjectCounts, Tail


@dataclass(frozen=True)
class OperatingPoint:
    """Accept when score >= `threshold`, which is NaN for an FMR that the data cannot support."""

    fmr: float
    threshold: float = np.nan
    replicates: np.ndarray = field(default_factory=lambda: np.empty(0))  # empty if taken as fixed
    achieved_fmr: float = np.nan
    rough: bool = False

    @property
    def exists(self) -> bool:
        return not np.isnan(self.threshold)

    @property
    def resampled(self) -> np.ndarray | float:
        """The threshold in each replicate, or the one that holds in all."""
        return self.replicates if len(self.replicates) else self.threshold

    def fnmr(self, genuine: pd.DataFrame) -> Estimate:
        if not self.exists:
            return Estimate()
        return rejection_rate(genuine["score"], genuine["subject"], self.threshold, self.replicates)

    def summary(self, genuine: pd.DataFrame) -> dict[str, object]:
        return {
            "fmr": self.fmr,
            **estimate(self.threshold, self.replicates).named("threshold"),
            "achieved_fmr": self.achieved_fmr,
            **self.fnmr(genuine).named("fnmr"),
            "rough": self.rough,
        }


def operating_point(fmr: float, impostors: Impostors, resamples: Resamples) -> OperatingPoint:
    """The exact threshold, with one per replicate if the impostors' subjects are known."""
    tail, replicates = impostors.tail, np.empty(0)
    threshold = tail.tally.threshold(fmr)
    if threshold is None:
        return OperatingPoint(fmr)
    if tail.by_subject and impostors.subjects is not None:
        grid, curves = _fmr_curves(tail.by_subject, impostors.subjects, resamples)
        least = min(fmr, 1 / tail.tally.total) / 2
        rarity = -np.log(np.maximum.accumulate(curves.clip(least)[:, ::-1], axis=1)[:, ::-1])
        crossings = np.array([np.interp(-np.log(fmr), row, grid) for row in rarity])
        replicates = tail.tally.nearest(threshold + crossings[1:] - crossings[0])
    achieved = float(tail.tally.count(threshold) / tail.tally.total)
    return OperatingPoint(fmr, threshold, replicates, achieved, tail.is_rough(threshold))


def group_fmr(
    tail: Tail, point: OperatingPoint, subjects: pd.Index, resamples: Resamples
) -> Estimate:
    """The FMR among one group's own pairs, at the shared threshold."""
    if not (tail.tally.total and tail.by_subject):
        return Estimate()
    rate = float(tail.tally.count(point.threshold) / tail.tally.total)
    if not len(point.replicates):
        return Estimate(rate)
    grid, curves = _fmr_curves(tail.by_subject, subjects, resamples)
    rates = [np.interp(t, grid, row) for t, row in zip(point.replicates, curves[1:], strict=True)]
    return wilson(rate, float(np.var(rates)), tail.tally.total, len(tail.by_subject.members))


def _fmr_curves(
    counts: SubjectCounts, subjects: pd.Index, resamples: Resamples
) -> tuple[np.ndarray, np.ndarray]:
    """The grid, and the FMR along it: first as observed, then in each replicate.

    Weighting each subject's own counts reweights one side of every pair. A replicate reweights
    both, so to first order it moves the FMR by the square of that ratio.
    """
    finite = np.isfinite(counts.grid)
    values = np.column_stack([counts.matches[:, finite], counts.pairs])
    sums = np.vstack([values.sum(axis=0), resamples.totals(subjects[counts.members], values)])
    one_sided = sums[:, :-1] / sums[:, -1:].clip(1)
    return counts.grid[finite], one_sided**2 / one_sided[0].clip(1e-300)
