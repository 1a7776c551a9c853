"""Accept or reject decisions at one threshold, and figures of them that can be compared.

Nothing here sees a score, so no figure depends on the scores' scale, and a failure is no different
from any other rejection.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from faceage.stats.bootstrap import Estimate
from faceage.stats.rates import Z, wilson


@dataclass(frozen=True)
class Measured:
    """A number with its interval, and what is needed to compare it with another.

    Args:
        estimate: The number. Where the data give only a bound, this is the end of the data.
        influence: How far each of the study's subjects pulls it from the truth.
        other_variance: That which comes from impostors whose subjects are not known.
        is_bound: Whether the data give only a bound.
    """

    estimate: Estimate
    influence: np.ndarray
    other_variance: float
    is_bound: bool = False

    @property
    def variance(self) -> float:
        """The variance over studies of other subjects."""
        return float(self.influence @ self.influence) + self.other_variance


class Difference(NamedTuple):
    """One figure minus another, with its 95% interval and its two-sided p."""

    difference: float = np.nan
    difference_low: float = np.nan
    difference_high: float = np.nan
    p: float = np.nan

    @classmethod
    def of(cls, first: Measured, second: Measured) -> "Difference":
        """From the two intervals and their correlation (Zou and Donner's MOVER, 2008).

        It keeps the skew of each interval, so it holds with few errors and with an open end.
        """
        scale = np.sqrt(first.variance * second.variance)
        correlation = first.influence @ second.influence / scale if scale else 0.0

        def joined(one: float, other: float) -> float:
            if np.isinf(one) or np.isinf(other):
                return np.inf
            return float(np.sqrt(max(0, one**2 + other**2 - 2 * correlation * one * other)))

        a, b = first.estimate, second.estimate
        gap = a.value - b.value
        down = joined(a.value - a.low, b.high - b.value)
        up = joined(a.high - a.value, b.value - b.low)
        toward_zero = down if gap > 0 else up
        p = 2 * ndtr(-Z * abs(gap) / max(toward_zero, 1e-300))
        shown = np.nan if first.is_bound or second.is_bound else gap
        return cls(shown, gap - down, gap + up, float(p))


@dataclass(frozen=True)
class Decisions:
    """Genuine attempts, and what the matcher decided in each.

    An estimated threshold is off by some fraction of the step to a nearby one. That fraction is
    the sum of `drift`, plus an error that is no known subject's.

    Args:
        subject: Each attempt's subject, as a position in `drift`.
        lapse: Each attempt's years since enrollment.
        rejected: Whether it failed, or scored below the threshold.
        rejected_nearby: The same at the nearby threshold.
        drift: How far each of the study's subjects pulls the threshold, in steps.
        other_drift: The variance of the rest of the threshold's error, in steps squared.
    """

    subject: np.ndarray
    lapse: np.ndarray
    rejected: np.ndarray
    rejected_nearby: np.ndarray
    drift: np.ndarray
    other_drift: float

    def take(self, rows: np.ndarray) -> "Decisions":
        """The attempts that this mask or these positions select."""
        names = ("subject", "lapse", "rejected", "rejected_nearby")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def per_subject(self, values: np.ndarray | None = None) -> np.ndarray:
        """The sum of the attempts' values for each of the study's subjects, or their count."""
        return np.bincount(self.subject, values, len(self.drift))

    @property
    def subjects(self) -> int:
        """How many made these attempts."""
        return int(np.count_nonzero(self.per_subject()))

    def share_rejected(self) -> Measured:
        """Over all lapses together."""
        trials, rate = len(self.rejected), float(self.rejected.mean())
        step = self.rejected_nearby.mean() - rate
        influence = self.per_subject(self.rejected - rate) / trials + step * self.drift
        figure = Measured(Estimate(rate), influence, step**2 * self.other_drift)
        return replace(figure, estimate=wilson(rate, figure.variance, trials, self.subjects))
