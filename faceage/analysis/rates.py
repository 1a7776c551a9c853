"""Error rates whose intervals allow for one subject's errors coming together."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from faceage.analysis.resampling import CONFIDENCE, Estimate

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
    subject, rate = pd.factorize(subjects)[0], float(events.mean())
    excess = np.bincount(subject, events.to_numpy(float) - rate)
    variance = float(excess @ excess) / len(events) ** 2 + other_variance
    return wilson(rate, variance, len(events), len(excess))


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
