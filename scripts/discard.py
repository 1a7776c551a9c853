"""The error-versus-discard curve: the FNMR that is left as the lowest-quality comparisons go."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.stats.bootstrap import Resamples

SHARES = np.arange(51) / 100


@dataclass(frozen=True)
class DiscardCurve:
    """`fnmr` (k,) at each of `shares` (k,) discarded, and the same for each replicate (r, k).

    Discarding at random leaves the expected FNMR where it was, so `random_fnmr` is one number.
    """

    shares: np.ndarray
    fnmr: np.ndarray
    random_fnmr: float
    replicates: np.ndarray
    random_replicates: np.ndarray  # (r,)

    @property
    def gain(self) -> np.ndarray:
        """How much lower the FNMR is than after discarding at random."""
        return self.random_fnmr - self.fnmr

    def interval(self, level: float = 0.95) -> np.ndarray:
        """The percentile interval (2, k) of `fnmr`."""
        return _percentiles(self.replicates, level)

    def gain_interval(self, level: float = 0.95) -> np.ndarray:
        """The percentile interval (2, k) of `gain`, with both rates from the same replicate."""
        return _percentiles(self.random_replicates[:, None] - self.replicates, level)


def discard_curve(
    scores: np.ndarray,
    enroll_quality: np.ndarray,
    probe_quality: np.ndarray,
    subjects: np.ndarray,
    threshold: float,
    *,
    shares: np.ndarray = SHARES,
    replicates: int = 1000,
    seed: int = 0,
) -> DiscardCurve:
    """The curve of genuine comparisons at a fixed threshold; a score below it is an error.

    A comparison has the lower of its two qualities, and one with a NaN goes first. Where the cut
    falls among equal qualities, each of them loses the same fraction, so order does not matter.
    """
    shares = np.asarray(shares, float)
    require(len(scores) and replicates > 0, "A discard curve needs genuine scores and replicates.")
    require(((shares >= 0) & (shares < 1)).all(), "A discarded share must be from 0 to below 1.")
    quality = np.minimum(enroll_quality, probe_quality)
    _, rank = np.unique(-np.where(np.isnan(quality), -np.inf, quality), return_inverse=True)
    failed = np.asarray(scores) < threshold
    kept_shares = 1 - np.append(0, shares)

    def rates(weights: np.ndarray) -> np.ndarray:
        """The FNMR with nothing discarded, and then at each share."""
        counts = np.append(0, np.bincount(rank, weights).cumsum())
        errors = np.append(0, np.bincount(rank, weights * failed).cumsum())
        kept = kept_shares * counts[-1]
        return np.interp(kept, counts, errors) / kept

    resamples = Resamples.draw(pd.Index(subjects), replicates, seed)
    resampled = np.array([rates(weights) for weights in resamples.of(pd.Index(subjects))])
    full = rates(np.ones(len(failed)))
    return DiscardCurve(shares, full[1:], float(full[0]), resampled[:, 1:], resampled[:, 0])


def _percentiles(replicates: np.ndarray, level: float) -> np.ndarray:
    return np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
