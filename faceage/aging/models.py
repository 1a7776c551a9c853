"""A mixed model of the genuine scores, its trend over time, and the years that it implies."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri

from faceage.aging.settings import COVERAGES
from faceage.errors import FaceageError, require
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.design import Design
from faceage.stats.mixed import Fits, MixedModel
from faceage.stats.rates import OperatingPoint, subject_rate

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


RANDOM = "lapse"
RANDOM_WITH_QUALITY = "lapse * probe_quality"  # Deb et al.'s Equation 4
EXACT = 1e-14  # a variance of the z-scores under this is rounding
NOT_CONVERGED = "the fit did not converge"


@dataclass(frozen=True)
class Model:
    """A fit to z-scores, which are `(score - center) / sd`, and its replicates."""

    formula: str
    design: Design
    center: float
    sd: float
    fit: Fits
    replicates: Fits

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        formula: str,
        resamples: Resamples,
        *,
        random: str = RANDOM,
        min_group: int = 1,
    ) -> "Model":
        """Fit `formula + (random | subject)`, or raise `FaceageError` with the reason."""
        design = Design.build(table, formula, random, min_group)
        center, sd = float(table["score"].mean()), float(table["score"].std())
        require(design.rows["score"].nunique() > 1, "all genuine scores are equal")
        design.along(lapse_grid(design.rows["lapse"].max())[[0, -1]], design.cells())  # or refuse
        subject, subjects = pd.factorize(design.rows["subject"], sort=True)
        y = (design.rows["score"].to_numpy() - center) / sd
        x, z = design.matrices(design.rows)
        mixed = MixedModel(y, x, z, subject)
        fit = mixed.fit()
        if not fit.residual[0] > EXACT:  # it is NaN if the fit failed
            if _scatter_about_own_lines(y, x, z, subject) < EXACT:
                raise FaceageError("its likelihood has no peak: the scores lie on exact lines")
            raise FaceageError(NOT_CONVERGED)
        return cls(formula, design, center, sd, fit, mixed.refit(resamples.of(subjects)))

    @property
    def longest_lapse(self) -> float:
        return float(self.design.rows["lapse"].max())

    def trend(self, fits: Fits, lapses: np.ndarray, cells: pd.DataFrame | None = None) -> Trend:
        """The trend for the data's own mix of groups, or for the given cells."""
        x, z = self.design.along(lapses, self.design.cells() if cells is None else cells)
        return Trend.of(fits, lapses, x, z, self.center, self.sd)

    def tolerances(self, point: OperatingPoint, coverage: float) -> np.ndarray:
        """The years until the band meets the threshold: the fit's, then each replicate's."""
        return self._meetings(point, lambda trend: trend.band(coverage)[0])

    def periods(self, point: OperatingPoint, max_fnmr: float) -> np.ndarray:
        """The years until the model's FNMR reaches `max_fnmr`: the fit's, then each replicate's."""
        return self._meetings(point, lambda trend: trend.quantile(max_fnmr))

    def tolerated(self, point: OperatingPoint, coverage: float) -> dict[str, Any]:
        return {
            "fmr": point.fmr,
            "coverage": coverage,
            **self._years(self.tolerances(point, coverage)),
        }

    def reenrollment(self, point: OperatingPoint, max_fnmr: float) -> dict[str, Any]:
        return {
            "fmr": point.fmr,
            "max_fnmr": max_fnmr,
            **self._years(self.periods(point, max_fnmr)),
        }

    def fnmr_interval(self, point: OperatingPoint, lapses: np.ndarray) -> np.ndarray:
        """The low and high ends (2, lapses) of the interval for the model's FNMR."""
        rates = self.trend(self.replicates, lapses).fnmr(point.resampled)
        return np.array([estimate(np.nan, column)[1:] for column in rates.T]).T

    @cached_property
    def slopes(self) -> np.ndarray:
        """SDs per year from enrollment to the mean lapse: the fit's, then each replicate's."""
        lapses = np.array([0, self.design.rows["lapse"].mean()])
        means = np.vstack([self.trend(fits, lapses).mean for fits in (self.fit, self.replicates)])
        return np.diff(means)[:, 0] / lapses[1] / self.sd

    @property
    def slope(self) -> Estimate:
        return estimate(self.slopes[0], self.slopes[1:])

    def aic_of_lapse_alone(self) -> float:
        """B_T's AIC on this model's own rows. AICs compare only on the same scores."""
        rows = self.design.rows
        y = (rows["score"].to_numpy() - self.center) / self.sd
        line = np.column_stack([np.ones(len(rows)), rows["lapse"]])
        fit = MixedModel(y, line, line, pd.factorize(rows["subject"], sort=True)[0]).fit()
        return float(fit.deviance[0]) + 2 * _parameters(fit)

    def summary(self, points: list[OperatingPoint], max_fnmr: float) -> dict[str, Any]:
        """The model's entry in `results.json`."""
        fit, draws, rows = self.fit, self.replicates, self.design.rows
        deviance, parameters = float(fit.deviance[0]), _parameters(fit)
        years_per_sd = (
            -1 / slope if slope < 0 or np.isnan(slope) else np.inf for slope in self.slope
        )
        return {
            "formula": self.formula,
            "subjects": rows["subject"].nunique(),
            "genuine": len(rows),
            **{part: {k: v[0] for k, v in values.items()} for part, values in self._parts(fit)},
            "deviance": deviance,
            "aic": deviance + 2 * parameters,
            "bic": deviance + np.log(len(rows)) * parameters,
            "converged": fit.converged[0],
            "singular": fit.singular[0],
            "slope": self.slope._asdict(),
            "years_per_sd": Estimate(*years_per_sd)._asdict(),
            "bootstrap": {
                "replicates": len(draws.deviance),
                "failed": (~draws.converged).sum(),
                "singular": draws.singular.sum(),
                **{
                    part: {name: _spread(v[draws.converged]) for name, v in values.items()}
                    for part, values in self._parts(draws)
                },
            },
            "tolerated": [self.tolerated(point, share) for point in points for share in COVERAGES],
            "reenrollment": [self.reenrollment(point, max_fnmr) for point in points],
        }

    def _parts(self, fits: Fits) -> list[tuple[str, dict[str, np.ndarray]]]:
        matrix = fits.covariance
        variance = {"residual": fits.residual, "intercept": matrix[:, 0, 0]}
        variance |= {"slope": matrix[:, 1, 1], "covariance": matrix[:, 0, 1]}
        names = ["intercept", *self.design.random.column_names[1:]]
        for column in range(2, len(names)):
            variance[names[column]] = matrix[:, column, column]
            for row in range(column):
                variance[f"covariance({names[row]}, {names[column]})"] = matrix[:, row, column]
        fixed = dict(zip(self.design.terms, fits.fixed.T, strict=True))
        return [("fixed", fixed), ("variance", variance)]

    @cached_property
    def _trends(self) -> tuple[Trend, Trend]:
        lapses = lapse_grid(self.longest_lapse)
        return self.trend(self.fit, lapses), self.trend(self.replicates, lapses)

    def _meetings(self, point: OperatingPoint, curve: Callable[[Trend], np.ndarray]) -> np.ndarray:
        trends = zip(self._trends, (point.threshold, point.resampled), strict=True)
        return np.concatenate([trend.first_meeting(curve(trend), level) for trend, level in trends])

    def _years(self, values: np.ndarray) -> dict[str, Any]:
        years, low, high = estimate(values[0], values[1:])
        status = Crossing.of(years, self.longest_lapse).value
        return {"years": years, "low": low, "high": high, "status": status}


def years_columns(name: str, entry: dict[str, Any] | None) -> dict[str, Any]:
    """An entry of `tolerated` or `reenrollment` as NAME, NAME_low, NAME_high and NAME_status."""
    years = Estimate(entry["years"], entry["low"], entry["high"]) if entry else Estimate()
    return years.named(name) | {f"{name}_status": entry["status"] if entry else None}


def _parameters(fit: Fits) -> int:
    """The fixed effects, the random effects' variances and covariances, and the residual's."""
    random = fit.covariance.shape[1]
    return fit.fixed.shape[1] + random * (random + 1) // 2 + 1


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


def _spread(replicates: np.ndarray) -> dict[str, float]:
    mean, low, high = estimate(replicates.mean() if len(replicates) else np.nan, replicates)
    return {"mean": mean, "low": low, "high": high}


TAIL = 0.01
# With thousands of subjects any misfit is significant, so it must also be large enough to matter.
BEND_P, BEND_SD, TAIL_RATIO = 0.01, 0.1, 1.25


@dataclass(frozen=True)
class Diagnostics:
    """Of B_T. Effects and residuals are in SDs of the genuine scores."""

    residuals: np.ndarray
    subjects: pd.DataFrame  # each one's own `intercept`, `slope`, and `side` of the 95% band
    bend_p: float  # of the likelihood-ratio test for a term in lapse squared
    bend_sd: float  # how far that term moves the mean, over the middle 95% of lapses
    low_tail: Estimate  # the share of scores below the model's first percentile

    @property
    def bends(self) -> bool:
        return self.bend_p < BEND_P and self.bend_sd > BEND_SD

    @property
    def tail_misfits(self) -> bool:
        share, low, high = self.low_tail
        return not (low <= TAIL <= high or 1 / TAIL_RATIO < share / TAIL < TAIL_RATIO)


def diagnose(model: Model) -> Diagnostics:
    """Check a model whose only term is the lapse."""
    rows, fit = model.design.rows, model.fit
    _, z = model.design.matrices(rows)
    subject, names = pd.factorize(rows["subject"], sort=True)
    covariance, residual = fit.covariance[0], fit.residual[0]
    deviations = (rows["score"].to_numpy() - model.center) / model.sd - z @ fit.fixed[0]

    # Each subject's expected effects: b = G inv(Z'Z G + sigma^2 I) Z'r, which allows a singular G.
    zz, zr = np.zeros((len(names), 2, 2)), np.zeros((len(names), 2, 1))
    np.add.at(zz, subject, z[:, :, None] * z[:, None, :])
    np.add.at(zr, subject, (z * deviations[:, None])[..., None])
    effects = (covariance @ np.linalg.solve(zz @ covariance + residual * np.eye(2), zr))[..., 0]
    own = np.vecdot(z, effects[subject])

    between = np.vecdot(z @ covariance, z).clip(1e-300)
    offsets = pd.Series(own / np.sqrt(between)).groupby(subject)
    edge = ndtri(0.975)
    side = np.select([offsets.min() < -edge, offsets.max() > edge], ["below", "above"], "inside")
    subjects = pd.DataFrame(effects + fit.fixed[0], columns=["intercept", "slope"])
    low = pd.Series(deviations / np.sqrt(between + residual) < ndtri(TAIL))
    return Diagnostics(
        deviations - own,
        subjects.assign(subject=names, side=side)[["subject", "side", "intercept", "slope"]],
        *_bend(model),
        subject_rate(low, rows["subject"]),
    )


def _bend(line: Model) -> tuple[float, float]:
    rows = line.design.rows
    no_replicates = Resamples.draw(pd.Index(rows["subject"]), 0, 0)
    try:
        curve = Model.of(rows, "lapse + I(lapse**2)", no_replicates)
    except FaceageError:
        return np.nan, np.nan
    lapses = np.linspace(rows["lapse"].quantile(0.025), rows["lapse"].quantile(0.975), 50)
    gap = curve.trend(curve.fit, lapses).mean - line.trend(line.fit, lapses).mean
    gain = max(0, line.fit.deviance[0] - curve.fit.deviance[0])
    return float(chdtrc(1, gain)), float(np.abs(gap).max() / line.sd)
