"""A mixed model as a result: its estimates, the years that it implies, and its predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from faceage.aging.fits import Fit
from faceage.aging.inputs import COVERAGES, Inputs
from faceage.results import Record
from faceage.stats.bootstrap import Estimate, estimate
from faceage.stats.curve import Crossing
from faceage.stats.mixed import Fits

PARTS = ["fixed", "variance"]
MODEL_PERIOD = "model_reenrollment"  # a table's name for the period that B_T implies


@dataclass(frozen=True)
class Period:
    """The years from enrollment until too many attempts are rejected, or a band meets a threshold.

    Args:
        fmr: The false match rate of the threshold.
        share: The FNMR that ends a re-enrollment period, or the coverage of a band.
        years: NaN where the data give only a bound, and infinite where a model says never.
        status: Whether that lies within the lapses observed.

    Example:
        >>> period = faceage.study(scores, thresholds={0.001: 0.5}).reenrollment
        >>> round(period.years.value), period.status.value
        (7, 'within_observed')
    """

    fmr: float
    share: float
    years: Estimate
    status: Crossing

    @classmethod
    def of(cls, fmr: float, share: float, crossings: np.ndarray, longest_lapse: float) -> "Period":
        """From a fit's crossing, followed by those of its replicates."""
        years = estimate(crossings[0], crossings[1:])
        if np.isnan(years.value):
            status = Crossing.NO_THRESHOLD
        elif years.value == 0:
            status = Crossing.BELOW
        elif years.value <= longest_lapse:
            status = Crossing.WITHIN
        else:
            status = Crossing.BEYOND if np.isfinite(years.value) else Crossing.NEVER
        return cls(fmr, share, years, status)

    def named(self, name: str) -> dict[str, float | str]:
        """As a table's columns NAME, NAME_low, NAME_high and NAME_status."""
        return {**self.years.named(name), f"{name}_status": self.status.value}


@dataclass(frozen=True)
class Model:
    """One of a study's mixed models. Its effects are in SDs of the genuine scores.

    Args:
        formula: The fixed effects.
        subjects: How many it was fitted to.
        genuine: How many scores it was fitted to.
        parameters: A row per `part` and `term`, with its `estimate` and bootstrap interval.
        deviance: Minus twice the log-likelihood.
        aic: Akaike's criterion, which compares only between models of the same scores.
        bic: The Bayesian criterion, likewise.
        aic_minus_B_T: The AIC less that of B_T on this model's own scores. Lower is better.
        singular: Whether a variance is zero, or a correlation perfect.
        replicates: How many were drawn.
        failed_replicates: How many of them did not converge.
        singular_replicates: How many of them were singular.
        slope: The change in SDs per year.
        tolerated: Deb et al.'s tolerated years, for each FMR and band.
        reenrollment: The re-enrollment period that the model implies, for each FMR.

    Example:
        >>> faceage.study(scores).models["B_T"].parameters["term"].tolist()
        ['intercept', 'lapse', 'residual', 'intercept', 'slope', 'covariance']
    """

    formula: str
    subjects: int
    genuine: int
    parameters: pd.DataFrame = field(repr=False)
    deviance: float
    aic: float
    bic: float
    aic_minus_B_T: float
    singular: bool
    replicates: int
    failed_replicates: int
    singular_replicates: int
    slope: Estimate
    tolerated: list[Period] = field(repr=False)
    reenrollment: list[Period] = field(repr=False)
    fit: Callable[[], Fit] = field(repr=False)  # a saved model is fitted again if it must predict

    @classmethod
    def of(cls, inputs: Inputs, name: str) -> "Model":
        """Fit the model of this name, or raise `FaceageError` with the reason."""
        fit, max_fnmr = inputs.fit(name), inputs.settings.max_fnmr
        rows, slopes, aic = fit.design.rows, fit.slopes(), fit.deviance + 2 * fit.parameters
        line = fit if name == "B_T" else fit.refitted("lapse")
        return cls(
            formula=fit.formula,
            subjects=rows["subject"].nunique(),
            genuine=len(rows),
            parameters=_parameters(fit),
            deviance=fit.deviance,
            aic=aic,
            bic=fit.deviance + np.log(len(rows)) * fit.parameters,
            aic_minus_B_T=aic - (line.deviance + 2 * line.parameters),
            singular=bool(fit.estimates.singular[0]),
            replicates=len(fit.replicates.deviance),
            failed_replicates=int((~fit.replicates.converged).sum()),
            singular_replicates=int(fit.replicates.singular.sum()),
            slope=estimate(slopes[0], slopes[1:]),
            tolerated=[
                Period.of(point.fmr, coverage, fit.tolerated(point, coverage), fit.longest_lapse)
                for point in inputs.points
                for coverage in COVERAGES
            ],
            reenrollment=[
                Period.of(point.fmr, max_fnmr, fit.reenrollment(point, max_fnmr), fit.longest_lapse)
                for point in inputs.points
            ],
            fit=partial(inputs.fit, name),
        )

    def predict(self, lapses: ArrayLike) -> pd.DataFrame:
        """The fitted trend, in the scores' own units, with other variables at their means.

        Args:
            lapses: Years since enrollment.

        Returns:
            A row per lapse: the mean `score` with its interval, and the edges of the bands that
            hold 95% and 99% of the subjects' trends.

        Example:
            >>> faceage.study(scores).models["B_T"].predict([0, 10])["score"].round(1).tolist()
            [0.7, 0.6]
        """
        fit, lapses = self.fit(), np.atleast_1d(np.asarray(lapses, float))
        trend, replicates = fit.trend(lapses), fit.trend(lapses, resampled=True)
        means = map(estimate, trend.mean[0], replicates.mean.T)
        table = pd.DataFrame(mean.named("score") for mean in means)
        table.insert(0, "lapse_years", lapses)
        for coverage in COVERAGES:
            for edge, values in zip(("low", "high"), trend.band(coverage), strict=True):
                table[f"band_{100 * coverage:.0f}_{edge}"] = values[0]
        return table

    @property
    def years_per_sd(self) -> Estimate:
        """How long the mean score takes to fall by one SD."""
        return Estimate(*(np.inf if slope >= 0 else -1 / slope for slope in self.slope))

    def periods_at(self, fmr: float) -> tuple[Period, Period, Period]:
        """At this FMR: the re-enrollment period, and the years of the 95% and 99% bands."""
        first, second, third = (p for p in (*self.reenrollment, *self.tolerated) if p.fmr == fmr)
        return first, second, third

    def record(self) -> Record:
        """The model's entry in `results.json`."""
        parts = {part: rows.set_index("term") for part, rows in self.parameters.groupby("part")}
        spreads = {
            part: rows.filter(like="bootstrap_").set_axis(["mean", "low", "high"], axis=1)
            for part, rows in parts.items()
        }
        return {
            "formula": self.formula,
            "subjects": self.subjects,
            "genuine": self.genuine,
            **{part: rows["estimate"].to_dict() for part, rows in parts.items()},
            "deviance": self.deviance,
            "aic": self.aic,
            "bic": self.bic,
            "aic_minus_B_T": self.aic_minus_B_T,
            "converged": True,  # one that did not is skipped
            "singular": self.singular,
            "slope": self.slope._asdict(),
            "years_per_sd": self.years_per_sd._asdict(),
            "bootstrap": {
                "replicates": self.replicates,
                "failed": self.failed_replicates,
                "singular": self.singular_replicates,
                **{part: rows.to_dict("index") for part, rows in spreads.items()},
            },
            "tolerated": [_period_record(period, "coverage") for period in self.tolerated],
            "reenrollment": [_period_record(period, "max_fnmr") for period in self.reenrollment],
        }

    @classmethod
    def read(cls, record: Record, fit: Callable[[], Fit]) -> "Model":
        """The inverse of `record`."""
        bootstrap = record["bootstrap"]
        parameters = pd.DataFrame(
            {"part": part, "term": term, "estimate": value}
            | {f"bootstrap_{key}": number(v) for key, v in bootstrap[part][term].items()}
            for part in PARTS
            for term, value in record[part].items()
        )
        resampled = bootstrap["replicates"] > bootstrap["failed"]
        return cls(
            **{key: record[key] for key in ("formula", "subjects", "genuine", "singular")},
            **{key: number(record.get(key)) for key in ("deviance", "aic", "bic", "aic_minus_B_T")},  # type: ignore[arg-type]
            parameters=parameters,
            replicates=bootstrap["replicates"],
            failed_replicates=bootstrap["failed"],
            singular_replicates=bootstrap["singular"],
            slope=Estimate(*map(number, record["slope"].values())),
            tolerated=[_read_period(r, "coverage", resampled) for r in record["tolerated"]],
            reenrollment=[_read_period(r, "max_fnmr", resampled) for r in record["reenrollment"]],
            fit=fit,
        )


def number(value: float | None) -> float:
    """A number of `results.json`, with NaN for null."""
    return np.nan if value is None else value


def with_unbounded_years(table: pd.DataFrame, resampled: bool) -> pd.DataFrame:
    """A table of `results.json` with infinity again in the columns that have a status."""
    for status in table.columns[table.columns.astype(str).str.endswith("_status")]:
        name = status.removesuffix("_status")
        if name == "reenrollment":  # the curve's, of which only the high end can be unbounded
            columns = [f"{name}_high"]
        else:
            columns = [name, f"{name}_low", f"{name}_high"] if resampled else [name]
        known = table[status].notna() & (table[status] != Crossing.NO_THRESHOLD)
        table.loc[known, columns] = table.loc[known, columns].fillna(np.inf)
    return table


def as_model_period(table: pd.DataFrame) -> pd.DataFrame:
    """A table of release 0.1.0, whose `reenrollment` was B_T's, under today's names."""
    return table.rename(columns=lambda name: name.replace("reenrollment", MODEL_PERIOD))


def _period_record(period: Period, share: str) -> Record:
    years, low, high = period.years
    ends = {"years": years, "low": low, "high": high}
    return {"fmr": period.fmr, share: period.share, **ends, "status": period.status.value}


def _read_period(record: Record, share: str, resampled: bool) -> Period:
    """JSON has only null for a number that is unknown and for one that is unbounded."""
    status = Crossing(record["status"])
    no_value = np.nan if status == Crossing.NO_THRESHOLD else np.inf
    no_end = no_value if resampled else np.nan
    years = (
        absent if record[key] is None else record[key]
        for key, absent in (("years", no_value), ("low", no_end), ("high", no_end))
    )
    return Period(record["fmr"], record[share], Estimate(*years), status)


def _parameters(fit: Fit) -> pd.DataFrame:
    rows, converged = [], fit.replicates.converged
    replicates = _by_term(fit, fit.replicates)
    for (part, term), values in _by_term(fit, fit.estimates).items():
        draws = replicates[part, term][converged]
        mean, low, high = estimate(draws.mean() if len(draws) else np.nan, draws)
        spread = {"bootstrap_mean": mean, "bootstrap_low": low, "bootstrap_high": high}
        rows.append({"part": part, "term": term, "estimate": values[0], **spread})
    return pd.DataFrame(rows)


def _by_term(fit: Fit, fits: Fits) -> dict[tuple[str, str], np.ndarray]:
    """Each parameter's value in each of the fits, by its part and its name."""
    matrix, names = fits.covariance, ["intercept", *fit.design.random.column_names[1:]]
    variance = {"residual": fits.residual, "intercept": matrix[:, 0, 0]}
    variance |= {"slope": matrix[:, 1, 1], "covariance": matrix[:, 0, 1]}
    for column in range(2, len(names)):
        variance[names[column]] = matrix[:, column, column]
        for row in range(column):
            variance[f"covariance({names[row]}, {names[column]})"] = matrix[:, row, column]
    fixed = {("fixed", term): v for term, v in zip(fit.design.terms, fits.fixed.T, strict=True)}
    return fixed | {("variance", term): values for term, values in variance.items()}
