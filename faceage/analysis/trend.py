"""A fitted model over time: its mean, its bands, and when they meet a threshold."""

from dataclasses import dataclass
from enum import StrEnum
from statistics import NormalDist

import numpy as np
from scipy.special import ndtr

from faceage.analysis.mixed.model import Fits

HORIZON_YEARS = 100


class Crossing(StrEnum):
    """How a number of years stands to the data."""

    WITHIN = "within_observed"
    BELOW = "below_at_enrollment"
    BEYOND = "beyond_observed"
    NEVER = "never"  # not within `HORIZON_YEARS`
    NO_THRESHOLD = "no_threshold"

    @classmethod
    def of(cls, years: float, longest_lapse: float) -> "Crossing":
        if np.isnan(years):
            return cls.NO_THRESHOLD
        if years == 0:
            return cls.BELOW
        return (
            cls.WITHIN if years <= longest_lapse else cls.NEVER if years == np.inf else cls.BEYOND
        )


def lapse_grid(longest_lapse: float) -> np.ndarray:
    """Lapses from 0 to the horizon, closest together near 0, where trends curve most."""
    return max(HORIZON_YEARS, longest_lapse) * np.linspace(0, 1, 1001) ** 2


@dataclass(frozen=True)
class Trend:
    """In the scores' own units, with a row per fit and a column per lapse."""

    lapses: np.ndarray
    mean: np.ndarray
    between: np.ndarray  # v(t), the variance of the subjects' own trends
    residual: np.ndarray  # the variance from one photograph to the next

    @classmethod
    def of(
        cls, fits: Fits, lapses: np.ndarray, x: np.ndarray, z: np.ndarray, center: float, sd: float
    ) -> "Trend":
        products = (z[:, :, None] * z[:, None, :]).reshape(len(z), -1)
        between = (fits.covariance.reshape(-1, products.shape[1]) @ products.T).clip(0)
        mean = center + sd * fits.fixed @ x.T
        return cls(lapses, mean, sd**2 * between, sd**2 * fits.residual[:, None])

    def band(self, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """The edges between which this share of the subjects' trends lie."""
        half = NormalDist().inv_cdf((1 + coverage) / 2) * np.sqrt(self.between)
        return self.mean - half, self.mean + half

    def quantile(self, share: float) -> np.ndarray:
        """The score that this share of attempts falls below."""
        return self.mean + NormalDist().inv_cdf(share) * np.sqrt(self.between + self.residual)

    def fnmr(self, thresholds: np.ndarray | float) -> np.ndarray:
        """The share of attempts below the threshold, which is one number or one per fit."""
        gap = np.reshape(thresholds, (-1, 1)) - self.mean
        return ndtr(gap / np.sqrt(self.between + self.residual))

    def first_meeting(self, curves: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
        """The first lapse at which each curve is down to its threshold; infinite for never."""
        margin = curves - np.reshape(thresholds, (-1, 1))
        met = margin <= 0
        after, rows = met.argmax(axis=1), np.arange(len(margin))
        before = (after - 1).clip(0)
        above, below = margin[rows, before], margin[rows, after]
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.nan_to_num(above / (above - below), nan=0, posinf=0, neginf=0)
        years = self.lapses[before] + share * (self.lapses[after] - self.lapses[before])
        return np.where(
            np.isnan(margin).all(axis=1), np.nan, np.where(met.any(axis=1), years, np.inf)
        )
