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
from faceage.errors import require

RANDOM = "lapse"
RANDOM_WITH_QUALITY = "lapse * probe_quality"  # Deb et al.'s Equation 4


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
        mixed = MixedModel(y, *design.matrices(design.rows), subject)
        fit = mixed.fit()
        require(
            fit.residual[0] > 1e-14, "its likelihood has no peak: the scores lie on exact lines"
        )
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

    def summary(self, points: list[OperatingPoint], max_fnmr: float) -> dict[str, Any]:
        """The model's entry in `results.json`."""
        fit, draws, rows = self.fit, self.replicates, self.design.rows
        q, deviance = fit.covariance.shape[1], float(fit.deviance[0])
        parameters = len(self.design.terms) + q * (q + 1) // 2 + 1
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


def _spread(replicates: np.ndarray) -> dict[str, float]:
    mean, low, high = estimate(replicates.mean() if len(replicates) else np.nan, replicates)
    return {"mean": mean, "low": low, "high": high}
