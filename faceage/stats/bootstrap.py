"""The subject bootstrap: each replicate is the number of times that it drew each subject."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A number with its 95% interval. NaN is unknown, and infinity is unbounded.

    Args:
        value: The estimate from all the data.
        low: The lower end of the interval.
        high: The upper end.

    Example:
        >>> slope = faceage.study(scores).models["B_T"].slope
        >>> slope.low < slope.value < slope.high < 0
        True
    """

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def named(self, name: str) -> dict[str, float]:
        """As the columns NAME, NAME_low and NAME_high."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    @classmethod
    def from_row(cls, row: pd.Series, name: str) -> "Estimate":
        """From a table's columns NAME, NAME_low and NAME_high. Those that it lacks are NaN."""
        return cls(*(float(row.get(name + end, np.nan)) for end in ("", "_low", "_high")))


def estimate(value: float, replicates: np.ndarray) -> Estimate:
    """The percentile interval of the replicates that did not fail."""
    kept = replicates[~np.isnan(replicates)]
    if not len(kept):
        return Estimate(float(value))
    tail = (1 - CONFIDENCE) / 2
    # Order statistics, since interpolation cannot take an unbounded replicate.
    low, high = (
        np.quantile(kept, tail, method="lower"),
        np.quantile(kept, 1 - tail, method="higher"),
    )
    return Estimate(float(value), float(low), float(high))


@dataclass(frozen=True)
class Resamples:
    """One set of replicates, shared by every estimate of a study so that they vary together."""

    subjects: pd.Index
    weights: np.ndarray  # (replicates, subjects)

    @classmethod
    def draw(cls, subjects: pd.Index, replicates: int, seed: int) -> "Resamples":
        """Draw as many subjects as there are, with replacement, for each replicate."""
        subjects, rng = subjects.unique().sort_values(), np.random.default_rng(seed)
        weights = np.empty((replicates, len(subjects)), np.uint8)
        for row in weights:
            row[:] = np.bincount(rng.integers(len(row), size=len(row)), minlength=len(row))
        return cls(subjects, weights)

    def of(self, subjects: pd.Index | pd.Series) -> np.ndarray:
        """The weights of these subjects, in their order."""
        return self.weights.take(self.subjects.get_indexer(subjects), axis=1)

    def totals(self, subjects: pd.Index | pd.Series, values: np.ndarray) -> np.ndarray:
        """Each replicate's weighted sum of `values` (n, k), whose rows belong to these subjects."""
        present, owner = np.unique(self.subjects.get_indexer(subjects), return_inverse=True)
        belongs = np.ones(len(owner)), (owner, np.arange(len(owner)))
        sums = sparse.csr_array(belongs, (len(present), len(owner))) @ values
        parts = np.array_split(self.weights, 1 + len(self.weights) // 64)
        return np.concatenate([part.take(present, axis=1).astype(float) @ sums for part in parts])
