"""Error rates and thresholds, with intervals that allow for a subject's errors coming together."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from faceage.scores.impostors import Impostors
from faceage.scores.tail import SubjectCounts, Tail
from faceage.stats.bootstrap import CONFIDENCE, Estimate, Resamples

Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
FEW_EVENTS = 1.5  # that is, one. Wilson's interval then misses a small rate up to 16% of the time.
MOST_BINS = 9
FEWEST_IN_BIN = 10  # subjects
LEAST_STEP = 1.5  # the ratio of a threshold's FMR to that of the nearby one


def wilson(rate: float, variance: float, trials: int, subjects: int) -> Estimate:
    """Wilson's interval at the number of independent trials that would give this variance.

    After Fogliato, Patil and Perona (2024). With no errors, or no successes, nothing shows how
    errors cluster, and each subject counts as one trial. With only one, Wilson's nearer end is
    too close, and Poisson's exact one is taken.
    """
    spread = rate * (1 - rate)
    n = spread / max(variance, spread / trials) if spread else subjects
    low, high = map(float, wilson_ends(np.asarray(rate), np.asarray(n)))

    def least(share: float) -> float:
        is_few = 0 < share * n < FEW_EVENTS
        return float(gammaincinv(share * n, (1 - CONFIDENCE) / 2) / n) if is_few else 1.0

    return Estimate(rate, min(low, least(rate)), max(high, 1 - least(1 - rate)))


def wilson_ends(rate: np.ndarray, n: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of Wilson's interval for rates from `n` independent trials."""
    center, half = rate + Z**2 / (2 * n), Z * np.sqrt(rate * (1 - rate) / n + (Z / (2 * n)) ** 2)
    low, high = np.array([center - half, center + half]) / (1 + Z**2 / n)
    return np.where(rate > 0, low.clip(0), 0.0), np.where(rate < 1, high.clip(max=1), 1.0)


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
class Drift:
    """How far an estimated threshold may be off, told by ranks and not on the scores' scale.

    Args:
        nearby: Another threshold. Errors are measured in steps from the threshold to this one.
        influence: How far each impostor subject pulls the threshold, if they are known.
        other_variance: Or else the variance of its error.
        landmarks: The impostor scores that all this was read from.
    """

    nearby: float
    influence: pd.Series
    other_variance: float
    landmarks: list[float]

    @classmethod
    def none(cls, threshold: float) -> "Drift":
        """That of a threshold that is exact."""
        return cls(threshold, pd.Series(dtype=float), 0.0, [])


@dataclass(frozen=True)
class OperatingPoint:
    """Accept when score >= `threshold`, which is NaN for an FMR that the data cannot support."""

    fmr: float
    threshold: float = np.nan
    replicates: np.ndarray = field(default_factory=lambda: np.empty(0))  # empty if taken as fixed
    achieved_fmr: Estimate = field(default_factory=Estimate)  # a given threshold's has an interval
    rough: bool = False
    drift: Drift | None = None  # None if the threshold was given, and so is exact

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
    achieved = Estimate(float(tail.tally.count(threshold) / tail.tally.total))
    drift = _drift(fmr, threshold, impostors)
    return OperatingPoint(fmr, threshold, replicates, achieved, tail.is_rough(threshold), drift)


def given_point(fmr: float, threshold: float, impostors: Impostors | None) -> OperatingPoint:
    """A threshold that someone else set for this FMR, with the FMR that it really gives."""
    real = _fixed_fmr(impostors.tail, threshold, impostors) if impostors else Estimate()
    return OperatingPoint(fmr, threshold, achieved_fmr=real)


def _fixed_fmr(tail: Tail, threshold: float, impostors: Impostors) -> Estimate:
    rate, counts = float(tail.tally.count(threshold) / tail.tally.total), tail.by_subject
    if tail is impostors.tail:  # a stored study's tail may not reach a new threshold
        rate = float(impostors.fmr(np.array(threshold)))
    elif counts and threshold < counts.grid[0]:
        return Estimate()
    variance = rate**2 * _log_fmr_error(tail, threshold, impostors)[0]
    return wilson(
        rate, variance, tail.tally.total, len(counts.members) if counts else tail.tally.total
    )


def _log_fmr_error(tail: Tail, threshold: float, impostors: Impostors) -> tuple[float, np.ndarray]:
    """The variance of the log of the FMR at a threshold, and each member's influence on it."""
    by_chance = 1 / max(1, int(tail.tally.count(threshold)))
    if not (counts := tail.by_subject):
        return by_chance, np.empty(0)
    # Up to the sample's highest score, the grid's steps are ranks.
    step = np.searchsorted(counts.grid, min(threshold, impostors.sample.scores[-1]), "right") - 1
    matches = counts.matches[:, max(step, 0)]
    total = max(1, matches.sum() / 2)
    influence = (matches - matches.sum() * counts.pairs / counts.pairs.sum()) / total
    # A false match counts for both its subjects, so their squares hold its own chance twice.
    return max(0, influence @ influence - 2 / total) + by_chance, influence


def _drift(fmr: float, threshold: float, impostors: Impostors) -> Drift:
    """The threshold's error: that of its log FMR, less where ties hold the threshold in place."""
    tally = impostors.tail.tally
    variance, influence = _log_fmr_error(impostors.tail, threshold, impostors)
    margin, matches = float(np.exp(Z * np.sqrt(variance))), int(tally.count(threshold))

    def log_ratio(other: float) -> float:
        return float(np.log(matches / tally.count(other)))

    ends = [tally.threshold(fmr / margin), tally.threshold(min(1, fmr * margin))]
    error = max(np.log(margin) if end is None else abs(log_ratio(end)) for end in ends) / Z
    # A stricter threshold is preferred, since it tells rejected scores and failures alike.
    stricter = tally.threshold(matches / tally.total / max(margin, LEAST_STEP))
    looser = tally.threshold(min(1, matches / tally.total * max(margin, LEAST_STEP)))
    nearby = next(t for t in (stricter, looser, threshold) if t is not None)
    steps = error / log_ratio(nearby) if log_ratio(nearby) else 0.0
    landmarks = [t for t in (nearby, *ends) if t is not None]
    if not (size := np.linalg.norm(influence)):
        return Drift(nearby, pd.Series(dtype=float), steps**2, landmarks)
    assert impostors.subjects is not None and impostors.tail.by_subject
    members = impostors.subjects[impostors.tail.by_subject.members]
    return Drift(nearby, pd.Series(steps * influence / size, members), 0.0, landmarks)


def group_fmr(
    tail: Tail, point: OperatingPoint, impostors: Impostors, resamples: Resamples
) -> Estimate:
    """The FMR among one group's own pairs, at the shared threshold."""
    if not (tail.tally.total and tail.by_subject) or impostors.subjects is None:
        return Estimate()
    if not len(point.replicates):
        return _fixed_fmr(tail, point.threshold, impostors)
    rate = float(tail.tally.count(point.threshold) / tail.tally.total)
    grid, curves = _fmr_curves(tail.by_subject, impostors.subjects, resamples)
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
