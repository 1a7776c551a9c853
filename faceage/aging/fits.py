"""A mixed model of the genuine scores: its fit, its trend over time, and where it fits badly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from faceage.errors import FaceageError, require
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.design import Design
from faceage.stats.mixed import Fits, MixedModel
from faceage.stats.rates import OperatingPoint, subject_rate

HORIZON_YEARS = 100  # a trend is followed this far
RANDOM = "lapse"
RANDOM_WITH_QUALITY = "lapse * probe_quality"  # Deb et al.'s Equation 4
EXACT = 1e-14  # a variance of the z-scores under this is rounding
NOT_CONVERGED = "the fit did not converge"
TAIL = 0.01  # the share of scores at which the model's low tail is checked
# With thousands of subjects any misfit is significant, so it must also be large enough to matter.
BEND_P, BEND_SD, TAIL_RATIO = 0.01, 0.1, 1.25


def lapse_grid(longest_lapse: float) -> np.ndarray:
    """Lapses from 0 to the horizon, closest together near 0, where trends curve most."""
    return max(HORIZON_YEARS, longest_lapse) * np.linspace(0, 1, 1001) ** 2


@dataclass(frozen=True)
class Trend:
    """A model's scores over time, in their own units, with a row per fit and a column per lapse."""

    lapses: np.ndarray
    mean: np.ndarray
    between: np.ndarray  # v(t), the variance of the subjects' own trends
    residual: np.ndarray  # the variance from one photograph to the next

    @classmethod
    def of(
        cls, fits: Fits, lapses: np.ndarray, x: np.ndarray, z: np.ndarray, center: float, sd: float
    ) -> "Trend":
        """From fits to z-scores, and the matrices of fixed and random effects at these lapses."""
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
        years = np.where(met.any(axis=1), years, np.inf)
        return np.where(np.isnan(margin).all(axis=1), np.nan, years)


@dataclass(frozen=True)
class Fit:
    """A model fitted to z-scores, which are `(score - center) / sd`.

    A method that returns a figure as an array gives the fit's first, and then each replicate's.
    """

    formula: str
    design: Design
    center: float
    sd: float
    estimates: Fits  # from all the data
    refit: Callable[[], Fits]

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        formula: str,
        resamples: Resamples,
        *,
        random: str = RANDOM,
        min_group: int = 1,
    ) -> "Fit":
        """Fit `formula + (random | subject)`, or raise `FaceageError` with the reason."""
        design = Design.build(table, formula, random, min_group)
        center, sd = float(table["score"].mean()), float(table["score"].std())
        require(design.rows["score"].nunique() > 1, "all genuine scores are equal")
        design.along(lapse_grid(design.rows["lapse"].max())[[0, -1]], design.cells())  # or refuse
        subject, subjects = pd.factorize(design.rows["subject"], sort=True)
        y = (design.rows["score"].to_numpy() - center) / sd
        x, z = design.matrices(design.rows)
        mixed = MixedModel(y, x, z, subject)
        estimates = mixed.fit()
        if not estimates.residual[0] > EXACT:  # it is NaN if the fit failed
            if _scatter_about_own_lines(y, x, z, subject) < EXACT:
                raise FaceageError("its likelihood has no peak: the scores lie on exact lines")
            raise FaceageError(NOT_CONVERGED)
        return cls(
            formula, design, center, sd, estimates, partial(_refit, mixed, resamples, subjects)
        )

    @cached_property
    def replicates(self) -> Fits:
        """The fit to each bootstrap replicate."""
        return self.refit()

    @property
    def longest_lapse(self) -> float:
        """The longest lapse that was fitted."""
        return float(self.design.rows["lapse"].max())

    @property
    def parameters(self) -> int:
        """How many were estimated: fixed effects, variances, covariances and the residual."""
        random = self.estimates.covariance.shape[1]
        return len(self.design.terms) + random * (random + 1) // 2 + 1

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return float(self.estimates.deviance[0])

    def trend(
        self, lapses: np.ndarray, cells: pd.DataFrame | None = None, *, resampled: bool = False
    ) -> Trend:
        """The trend of the fit or of its replicates, for these groups or the data's own mix."""
        x, z = self.design.along(lapses, self.design.cells() if cells is None else cells)
        fits = self.replicates if resampled else self.estimates
        return Trend.of(fits, lapses, x, z, self.center, self.sd)

    def tolerated(self, point: OperatingPoint, coverage: float) -> np.ndarray:
        """The years until the band of this share of the subjects' trends meets the threshold."""
        return self._meetings(point, lambda trend: trend.band(coverage)[0])

    def reenrollment(self, point: OperatingPoint, max_fnmr: float) -> np.ndarray:
        """The years until the model's FNMR reaches `max_fnmr`."""
        return self._meetings(point, lambda trend: trend.quantile(max_fnmr))

    def fnmr(self, point: OperatingPoint, lapses: np.ndarray) -> list[Estimate]:
        """The model's FNMR at each lapse."""
        rates = self.trend(lapses).fnmr(point.threshold)[0]
        replicates = self.trend(lapses, resampled=True).fnmr(point.resampled)
        return list(map(estimate, rates, replicates.T))

    def slopes(self) -> np.ndarray:
        """The change in SDs per year, from enrollment to the mean lapse."""
        lapses = np.array([0, self.design.rows["lapse"].mean()])
        means = np.vstack([self.trend(lapses).mean, self.trend(lapses, resampled=True).mean])
        return np.diff(means)[:, 0] / lapses[1] / self.sd

    def refitted(self, formula: str) -> "Fit":
        """Another formula's fit to the same rows and z-scores, so that the likelihoods compare."""
        rows = self.design.rows
        design = Design.build(rows, formula, RANDOM, 1)
        y = (rows["score"].to_numpy() - self.center) / self.sd
        mixed = MixedModel(y, *design.matrices(rows), pd.factorize(rows["subject"], sort=True)[0])
        return Fit(formula, design, self.center, self.sd, mixed.fit(), mixed.fit)

    @cached_property
    def _trends(self) -> tuple[Trend, Trend]:
        lapses = lapse_grid(self.longest_lapse)
        return self.trend(lapses), self.trend(lapses, resampled=True)

    def _meetings(self, point: OperatingPoint, curve: Callable[[Trend], np.ndarray]) -> np.ndarray:
        trends = zip(self._trends, (point.threshold, point.resampled), strict=True)
        return np.concatenate([trend.first_meeting(curve(trend), level) for trend, level in trends])


def _refit(mixed: MixedModel, resamples: Resamples, subjects: pd.Index) -> Fits:
    return mixed.refit(resamples.of(subjects))


def _scatter_about_own_lines(
    y: np.ndarray, x: np.ndarray, z: np.ndarray, subject: np.ndarray
) -> float:
    """The variance that is left if each subject's own effects are fitted freely."""
    remainder = np.column_stack([x, y])
    for rows in pd.Series(subject).groupby(subject).indices.values():
        remainder[rows] -= z[rows] @ np.linalg.lstsq(z[rows], remainder[rows])[0]
    varying = remainder[:, :-1][:, remainder[:, :-1].std(axis=0) > 1e-9 * np.abs(x).max(axis=0)]
    left = remainder[:, -1] - varying @ np.linalg.lstsq(varying, remainder[:, -1])[0]
    return float(np.mean(left**2))


@dataclass(frozen=True)
class Diagnostics:
    """Two checks of the model: does the trend bend, and is the low tail a normal one?"""

    bend_p: float  # of the likelihood-ratio test for a term in lapse squared
    bend_sd: float  # how far that term moves the mean, over the middle 95% of lapses
    low_tail: Estimate  # the share of scores below the model's first percentile

    @classmethod
    def of(cls, line: Fit) -> "Diagnostics":
        """Check a model whose only term is the lapse."""
        rows = line.design.rows
        trend = line.trend(rows["lapse"].to_numpy())
        low_tail = subject_rate(rows["score"] < trend.quantile(TAIL)[0], rows["subject"])
        no_replicates = Resamples.draw(pd.Index(rows["subject"]), 0, 0)
        try:
            curve = Fit.of(rows, "lapse + I(lapse**2)", no_replicates)
        except FaceageError:
            return cls(np.nan, np.nan, low_tail)
        lapses = np.linspace(rows["lapse"].quantile(0.025), rows["lapse"].quantile(0.975), 50)
        gap = np.abs(curve.trend(lapses).mean - line.trend(lapses).mean).max()
        p = chdtrc(1, max(0, line.deviance - curve.deviance))
        return cls(float(p), float(gap / line.sd), low_tail)

    @property
    def bends(self) -> bool:
        """Whether the bend is significant, and large enough to matter."""
        return self.bend_p < BEND_P and self.bend_sd > BEND_SD

    @property
    def tail_misfits(self) -> bool:
        """Whether the low tail differs from the model's significantly, and by enough to matter."""
        share, low, high = self.low_tail
        return not (low <= TAIL <= high or 1 / TAIL_RATIO < share / TAIL < TAIL_RATIO)


def own_trends(line: Fit) -> tuple[pd.DataFrame, np.ndarray]:
    """Each subject's own line under model B_T, and each score's residual about it, in SDs.

    The table has `subject`, `intercept`, `slope`, and the `side` of the 95% band that it is on.
    """
    rows, fixed = line.design.rows, line.estimates.fixed[0]
    _, z = line.design.matrices(rows)
    subject, names = pd.factorize(rows["subject"], sort=True)
    covariance, residual = line.estimates.covariance[0], line.estimates.residual[0]
    deviations = (rows["score"].to_numpy() - line.center) / line.sd - z @ fixed

    # Each subject's expected effects: b = G inv(Z'Z G + sigma^2 I) Z'r, which allows a singular G.
    zz, zr = np.zeros((len(names), 2, 2)), np.zeros((len(names), 2, 1))
    np.add.at(zz, subject, z[:, :, None] * z[:, None, :])
    np.add.at(zr, subject, (z * deviations[:, None])[..., None])
    effects = (covariance @ np.linalg.solve(zz @ covariance + residual * np.eye(2), zr))[..., 0]
    own = np.vecdot(z, effects[subject])

    between = np.vecdot(z @ covariance, z).clip(1e-300)
    offsets, edge = pd.Series(own / np.sqrt(between)).groupby(subject), ndtri(0.975)
    side = np.select([offsets.min() < -edge, offsets.max() > edge], ["below", "above"], "inside")
    intercept, slope = (effects + fixed).T
    table = pd.DataFrame({"subject": names, "side": side, "intercept": intercept, "slope": slope})
    return table, deviations - own
