"""Error rates and thresholds, with intervals that allow for a subject's errors coming together."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import pandas as pd

from faceage.scores.impostors import Impostors
from faceage.scores.tail import SubjectCounts, Tail
from faceage.stats.bootstrap import CONFIDENCE, Estimate, Resamples

Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
MOST_BINS = 9
FEWEST_IN_BIN = 10  # subjects


def wilson(rate: float, variance: float, trials: int, subjects: int) -> Estimate:
    """Wilson's interval at the number of independent trials that would give this variance.

    After Fogliato, Patil and Perona (2024). With no errors, or no successes, nothing shows how
    errors cluster, and each subject counts as one trial.
    """
    spread = rate * (1 - rate)
    n = spread / max(variance, spread / trials) if spread else subjects
    center, half = rate + Z**2 / (2 * n), Z * np.sqrt(spread / n + (Z / (2 * n)) ** 2)
    low, high = np.array([center - half, center + half]) / (1 + Z**2 / n)
    return Estimate(rate, float(low) if rate > 0 else 0.0, float(high) if rate < 1 else 1.0)


def subject_rate(events: pd.Series, subjects: pd.Series, other_variance: float = 0) -> Estimate:
    """The share of trials with the event."""
    if events.empty:
        return Estimate()
    variance = clustered_variance(events.to_numpy(float), subjects) + other_variance
    return wilson(float(events.mean()), variance, len(events), subjects.nunique())


def clustered_variance(values: np.ndarray, clusters: pd.Series | np.ndarray) -> float:
    """The variance of the values' mean, where those of one cluster may rise and fall together."""
    totals = np.bincount(pd.factorize(clusters)[0], values - values.mean())
    return float(totals @ totals) / len(values) ** 2


def rejection_rate(
    scores: pd.Series, subjects: pd.Series, threshold: float, replicates: np.ndarray
) -> Estimate:
    """The share of scores below a threshold that is itself uncertain, as its replicates show."""
    moved = np.searchsorted(np.sort(scores), replicates) / max(1, len(scores))
    return subject_rate(scores < threshold, subjects, float(moved.var()) if len(moved) else 0)


def lapse_bins(table: pd.DataFrame) -> list[tuple[dict[str, float], pd.DataFrame]]:
    """Split rows by lapse, from each `lapse_from` up to but not including `lapse_to`.

    Bins have a round width, and one with few subjects is joined to the one before it.
    """
    if "lapse_years" not in table or table.empty:
        return []
    lapse = table["lapse_years"]
    widths = np.outer(10.0 ** np.arange(-2, 9), [1, 2, 5]).ravel()
    width = widths[np.searchsorted(widths, lapse.quantile(0.98) / MOST_BINS, side="right")]
    end = float(np.round(width * (np.floor(lapse.max() / width + 1e-9) + 1), 2))

    def subjects(start: float, stop: float) -> int:
        return table["subject"][lapse.between(start, stop, "left")].nunique()

    edges = [end]
    for edge in np.round(width * np.arange(MOST_BINS, 0, -1), 2).tolist():
        if min(subjects(edge, edges[0]), subjects(0, edge)) >= FEWEST_IN_BIN:
            edges.insert(0, edge)
    bins = []
    for start, stop in zip([0.0, *edges], edges, strict=False):
        rows = table[lapse.between(start, stop, "left")]
        sizes = {"subjects": rows["subject"].nunique(), "trials": len(rows)}
        span = {"lapse_from": start, "lapse_to": stop, "lapse_mean": rows["lapse_years"].mean()}
        bins.append((span | sizes, rows))
    return bins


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
        """Whether the impostors were enough to set a threshold."""
        return not np.isnan(self.threshold)

    @property
    def resampled(self) -> np.ndarray | float:
        """The threshold in each replicate, or the one that holds in all."""
        return self.replicates if len(self.replicates) else self.threshold

    def fnmr(self, genuine: pd.DataFrame) -> Estimate:
        """The share of these genuine scores that the threshold rejects."""
        if not self.exists:
            return Estimate()
        return rejection_rate(genuine["score"], genuine["subject"], self.threshold, self.replicates)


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
