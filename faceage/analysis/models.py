"""One mixed model of the genuine scores, with its bootstrap and the years that it implies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from faceage.analysis.design import Design
from faceage.analysis.mixed.model import Fits, MixedModel
from faceage.analysis.resampling import Estimate, Resamples, estimate
from faceage.analysis.settings import COVERAGES
from faceage.analysis.thresholds import OperatingPoint
from faceage.analysis.trend import Crossing, Trend, lapse_grid
from faceage.errors import FaceageError, require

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
