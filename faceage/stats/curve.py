"""The share of attempts rejected as a smooth function of the lapse, and where it meets a limit.

The curve is a probit regression of the decisions on a penalized quadratic spline. Attempts count
equally, and the variance comes from whole subjects, as in a GEE with independent working
correlation. docs/statistics.md explains the intervals and gives their measured coverage.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtr, ndtri

from faceage.stats.bootstrap import Estimate
from faceage.stats.decisions import Decisions, Measured
from faceage.stats.rates import FEWEST_IN_BIN, Z, wilson_ends

BINS, KNOTS = 100, 16  # over the supported lapses
# The prior SDs of the probit's level, slope and curvature. They are wide enough to matter only
# where there are next to no errors.
LEVEL, SLOPE, CURVATURE = 10, 5, 10
ROUGHNESSES = (30, 120, 480)  # how fast the curvature may change; the data choose one
USUAL_INFORMATION = 0.224  # that of one attempt about the probit, at a rate of 5%
NEAR_ENROLLMENT = 0.25  # data that start within this share of their range speak for lapse 0 too
STEPS = 400  # of the grid on which a crossing is sought
WANTED_YEARS = 1  # the half-width of a period's interval that is narrow enough
LEAST_GAIN = 1.1  # by which an interval that is too wide is taken to need narrowing


class Crossing(StrEnum):
    """How a number of years stands to the data."""

    WITHIN = "within_observed"
    BELOW = "below_at_enrollment"
    BEFORE = "before_observed"
    BEYOND = "beyond_observed"
    NEVER = "never"  # of a mixed model: not within `HORIZON_YEARS`
    NO_THRESHOLD = "no_threshold"


class Support(NamedTuple):
    """The lapses of which the data can speak."""

    first: float
    last: float

    @classmethod
    def of(cls, decisions: Decisions) -> "Support":
        """Those that ten subjects reach from either side, or a third of a smaller group."""
        earliest, latest = (
            np.full(len(decisions.drift), np.inf),
            np.full(len(decisions.drift), -1.0),
        )
        np.minimum.at(earliest, decisions.subject, decisions.lapse)
        np.maximum.at(latest, decisions.subject, decisions.lapse)
        enough = int(np.clip(decisions.subjects // 3, 1, FEWEST_IN_BIN))
        first, last = float(np.sort(earliest)[enough - 1]), float(np.sort(latest)[-enough])
        return cls(0.0 if first <= NEAR_ENROLLMENT * last else first, last)

    def holds(self, lapse: float | np.ndarray) -> np.ndarray:
        """Whether each lapse is supported."""
        return np.logical_and(self.first <= lapse, lapse <= self.last)


@dataclass(frozen=True)
class Spline:
    """A basis in log(1 + lapse / scale), scaled so that each coefficient's prior is N(0, 1)."""

    scale: float
    center: float
    edges: np.ndarray  # a knot lies midway between each two
    roughness: float

    def __call__(self, lapses: np.ndarray) -> np.ndarray:
        """The basis at each lapse, along a new last axis."""
        time, knots = (
            np.log1p(lapses / self.scale)[..., None],
            (self.edges[1:] + self.edges[:-1]) / 2,
        )
        offset = time - self.center
        outward = (np.sign(knots - self.center) * (time - knots)).clip(0)
        bends = self.roughness * np.sqrt(np.diff(self.edges)) * outward**2 / 2
        parts = [np.full_like(offset, LEVEL), SLOPE * offset, CURVATURE * offset**2 / 2, bends]
        return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Curve:
    """A fitted rejection curve.

    Args:
        decisions: What it was fitted to.
        support: The lapses at which it may be read.
        spline: Its basis.
        bins: Each attempt's bin of lapse.
        basis: The spline at each bin's mean lapse.
        coefficients: Of the probit.
        nearby: The same at the nearby threshold.
    """

    decisions: Decisions
    support: Support
    spline: Spline
    bins: np.ndarray
    basis: np.ndarray
    coefficients: np.ndarray
    nearby: np.ndarray

    @classmethod
    def fit(cls, decisions: Decisions) -> "Curve":
        """Fit the curve to one attempt or more."""
        lapse, support = decisions.lapse, Support.of(decisions)
        scale = max(float(np.quantile(lapse, 0.9)), support.last / 4, 0.01)
        time = np.log1p(lapse / scale)
        start, end = time.min(), np.log1p(support.last / scale)
        places = ((time - start) * BINS / max(end - start, 0.1)).astype(int)
        bins = (np.cumsum(np.bincount(places) > 0) - 1)[places]
        trials, errors = np.bincount(bins), np.bincount(bins, decisions.rejected)
        lapses = np.bincount(bins, lapse) / trials

        # A few more knots keep a stray long lapse from bending the rest of the curve.
        edges = np.r_[
            np.linspace(start, end, KNOTS + 1), np.linspace(end, max(end, time.max()), 4)[1:]
        ]
        splines = [Spline(scale, time.mean(), edges, roughness) for roughness in ROUGHNESSES]
        fits = [_probit(spline(lapses), errors, trials) for spline in splines]
        # A rougher curve must earn its place: it starts with lower odds.
        best = np.argmax([evidence for _, evidence in fits] - np.log(ROUGHNESSES))
        spline, coefficients = splines[best], fits[best][0]

        nearby, nearby_errors = coefficients, np.bincount(bins, decisions.rejected_nearby)
        if (nearby_errors != errors).any():
            nearby, _ = _probit(spline(lapses), nearby_errors, trials)
        return cls(decisions, support, spline, bins, spline(lapses), coefficients, nearby)

    def at(self, lapses: np.ndarray) -> np.ndarray:
        """The rate at each lapse, and the low and high ends of its interval, as three rows."""
        return np.array(self._averages(lapses[:, None]))

    def average(self, lapses: np.ndarray) -> Measured:
        """The mean rate over these lapses, or the rate at one."""
        estimate = Estimate(*(float(row[0]) for row in self._averages(lapses[None])))
        _, (gradient,), (step,) = self._linearized(lapses[None])
        effects = (self.basis @ self._inverse @ gradient)[self.bins] * self._residuals
        influence = self.decisions.per_subject(effects) + step * self.decisions.drift
        return Measured(estimate, influence, step**2 * self.decisions.other_drift)

    def period(self, limit: float) -> tuple[Measured, Crossing]:
        """The years until the rate reaches the limit.

        The interval ends at the first lapse where the rate is surely over the limit, and starts at
        the last before it where the rate is surely under.
        """
        lapses = np.linspace(*self.support, STEPS)
        rate, lows, highs = self.at(lapses)
        over = np.flatnonzero(lows > limit)
        end = over[0] if len(over) else STEPS
        under = np.flatnonzero(highs[:end] < limit)
        start = under[-1] if len(under) else 0
        low = _meeting(lapses, highs, limit, start + 1) if len(under) else 0.0
        high = _meeting(lapses, lows, limit, end) if len(over) else np.inf

        # Of several crossings, the one that leaves the fewest lapses on the wrong side.
        sides = np.where(rate[start:end] < limit, 1, -1)
        first_over = start + int(np.argmax(np.r_[0, sides.cumsum()]))
        years, status = _meeting(lapses, rate, limit, first_over), Crossing.WITHIN
        if first_over == STEPS:
            status = Crossing.BEYOND
        elif first_over == 0:
            status = Crossing.BEFORE if self.support.first else Crossing.BELOW
        there = self.average(np.array([years]))
        is_bound = status in (Crossing.BEYOND, Crossing.BEFORE)
        # A subject who raises the rate shortens the period. Only their proportions are used.
        figure = Measured(
            Estimate(years, low, high), -there.influence, there.other_variance, is_bound
        )
        return figure, status

    def subjects_needed(self, years: float, low: float, high: float) -> float:
        """About how many subjects like these would narrow a period's interval to the wanted width.

        It is NaN if the curve does not rise across that interval.
        """
        around = np.clip([low, high], *self.support)
        if (rise := np.diff(self.spline(around) @ self.coefficients)[0]) <= 0:
            return np.nan
        rate, gradient, step = self._linearized(np.array([[years]]))
        error = np.sqrt(self._variance(gradient, step)[0]) / _density(ndtri(rate[0]))
        half_width = max(Z * error * np.diff(around)[0] / rise, LEAST_GAIN * WANTED_YEARS)
        return self.decisions.subjects * float(half_width / WANTED_YEARS) ** 2

    def _averages(self, lapses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean rate over each row of lapses, and the ends of Wilson's interval for it.

        A few errors say little about how errors cluster. So the effective number of trials is
        taken as if one more subject had been rejected every time. With no errors at all, that
        makes it the number of subjects who bear on these lapses.
        """
        rate, gradient, step = self._linearized(lapses)
        basis = self.spline(lapses).mean(axis=1)
        one_subject = np.vecdot(basis @ self._subject_weight, basis)
        variance = self._variance(gradient, step)
        trials = (rate * (1 - rate) + one_subject) / (variance + one_subject**2)
        if (rejected := self.decisions.rejected).all() or not rejected.any():
            rate = np.full_like(rate, rejected[0])
        return rate, *wilson_ends(rate, trials)

    def _linearized(self, lapses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's mean rate, its gradient, and its change at the nearby threshold."""
        basis = self.spline(lapses)
        probit = basis @ self.coefficients
        rate, gradient = (
            ndtr(probit).mean(axis=1),
            (_density(probit)[..., None] * basis).mean(axis=1),
        )
        return rate, gradient, ndtr(basis @ self.nearby).mean(axis=1) - rate

    def _variance(self, gradient: np.ndarray, step: np.ndarray) -> np.ndarray:
        """From the subjects, from what the smoothing may hide, and from the threshold."""
        direction, drift = gradient @ self._inverse, self.decisions.drift
        spread, with_drift = self._score_moments
        clustered = np.vecdot(direction @ spread, direction)
        independent = np.vecdot(direction @ self._information, direction)
        smoothing = np.vecdot(direction, direction)
        threshold = step**2 * (drift @ drift + self.decisions.other_drift)
        shared = 2 * step * (direction @ with_drift)
        return np.maximum(clustered + shared + threshold, independent) + smoothing

    @cached_property
    def _trials(self) -> np.ndarray:
        return np.bincount(self.bins)

    @cached_property
    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        """By bin, what an error adds to the likelihood's slope, and an attempt's information."""
        probit = self.basis @ self.coefficients
        per_error = np.add(*_hazards(probit))
        return per_error, per_error * _density(probit)

    @cached_property
    def _information(self) -> np.ndarray:
        return (self.basis.T * self._trials * self._weights[1]) @ self.basis

    @cached_property
    def _inverse(self) -> np.ndarray:
        """Of the information, with the prior's."""
        return np.linalg.inv(self._information + np.eye(len(self.coefficients)))

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Each attempt's, enlarged by its subject's leverage as the jackknife would."""
        decisions, (per_error, information) = self.decisions, self._weights
        leverages = information * np.vecdot(self.basis @ self._inverse, self.basis)
        leverage = decisions.per_subject(leverages[self.bins]).clip(0, 0.9)
        errors = decisions.rejected - ndtr(self.basis @ self.coefficients)[self.bins]
        return errors * per_error[self.bins] / (1 - leverage)[decisions.subject]

    @cached_property
    def _score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of the likelihood's slope with itself, and with the threshold."""
        scores = self._by_subject(self._residuals)
        return scores.T @ scores, self.decisions.drift @ scores

    @cached_property
    def _subject_weight(self) -> np.ndarray:
        """As a quadratic form in the basis: the share of a rate that rests on a typical subject."""
        information = USUAL_INFORMATION * (self.basis.T * self._trials) @ self.basis
        inverse = np.linalg.inv(information + np.eye(len(information)))
        totals = self._by_subject(np.full(len(self.bins), USUAL_INFORMATION))
        return inverse @ (totals.T @ totals) @ inverse

    def _by_subject(self, values: np.ndarray) -> np.ndarray:
        """Each subject's sum of their attempts' bases, weighted by these values."""
        shape = len(self.decisions.drift), len(self.basis)
        return sparse.coo_array((values, (self.decisions.subject, self.bins)), shape) @ self.basis


def _probit(basis: np.ndarray, errors: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, float]:
    """The likeliest coefficients under their prior, and Laplace's log evidence for the basis."""

    def log_posterior(values: np.ndarray) -> float:
        probit = basis @ values
        return (
            errors @ log_ndtr(probit) + (trials - errors) @ log_ndtr(-probit) - values @ values / 2
        )

    values = np.zeros(basis.shape[1])
    values[0] = ndtri((errors.sum() + 0.5) / (trials.sum() + 1)) / LEVEL
    height = log_posterior(values)
    for _ in range(100):  # Newton's method, on a function with one peak
        probit = basis @ values
        up, down = _hazards(probit)
        slope = basis.T @ (errors * up - (trials - errors) * down) - values
        bends = errors * up * (up + probit) + (trials - errors) * down * (down - probit)
        hessian = (basis.T * bends) @ basis + np.eye(len(values))
        step = np.linalg.solve(hessian, slope)
        if step @ slope < 1e-8:
            break
        while (higher := log_posterior(values + step)) < height - 1e-9 * abs(height):
            step /= 2
        values, height = values + step, higher
    return values, height - np.linalg.slogdet(hessian)[1] / 2


def _density(probit: np.ndarray) -> np.ndarray:
    return np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)


def _hazards(probit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal density over the rate, and over one minus the rate, without underflow."""
    log_density = -(probit**2 + np.log(2 * np.pi)) / 2
    return np.exp(log_density - log_ndtr(probit)), np.exp(log_density - log_ndtr(-probit))


def _meeting(lapses: np.ndarray, rates: np.ndarray, limit: float, after: int) -> float:
    """Where the rates rise to the limit, between position `after` and the one before it."""
    if after in (0, len(lapses)):
        return float(lapses[min(after, len(lapses) - 1)])
    return float(np.interp(limit, rates[after - 1 : after + 1], lapses[after - 1 : after + 1]))
