"""The share of attempts rejected as a smooth function of the lapse, and where it meets a limit.

    rate = floor + (1 - floor) * Phi(spline(lapse))

The floor is the share that fails whatever the lapse, as bad photographs do. The spline is quadratic
and penalized. Attempts count equally, and the variance comes from whole subjects, as in a GEE with
independent working correlation. docs/statistics.md explains the intervals and gives their coverage.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from faceage.stats.bootstrap import Estimate
from faceage.stats.decisions import Decisions, Measured
from faceage.stats.rates import wilson_ends

BINS, KNOTS = 100, 16  # over the supported lapses
# The prior SDs of the probit's level, slope and curvature. They are wide enough to matter only
# where there are next to no errors.
LEVEL, SLOPE, CURVATURE = 10, 5, 10
ROUGHNESSES = (30, 120, 480)  # how fast the curvature may change; the data choose one
FLOOR_PROBIT, FLOOR_SD = -2.7, 0.6  # the floor's prior: 0.35%, and between 0.005% and 6%
LEAST_RATE = 1e-12
TOLERANCE = 1e-7  # a fit ends when a step would add less to the log-likelihood
STEEP = 10  # a slope of the probit at which early errors can only be the floor's
USUAL_INFORMATION = 0.224  # that of one attempt about the probit, at a rate of 5%
NEAR_ENROLLMENT = 1  # year. Data that start so soon, and reach 4 times as far, speak for lapse 0.
LONG_GAP = 3  # years with no data. If they are also a third of the range, nothing is said of them.
STEPS = 400  # of the grid on which a crossing is sought
WANTED_YEARS = 1  # the half-width of a period's interval that is narrow enough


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
    gaps: list[tuple[float, float]]

    @classmethod
    def of(cls, decisions: Decisions) -> "Support":
        """Those that a twentieth of the subjects reach from either side: from 3 to 10 people."""
        earliest = np.full(len(decisions.drift), np.inf)
        latest = np.full(len(decisions.drift), -1.0)
        np.minimum.at(earliest, decisions.subject, decisions.lapse)
        np.maximum.at(latest, decisions.subject, decisions.lapse)
        subjects = decisions.subjects
        enough = min(int(np.clip(subjects // 20, 3, 10)), (subjects + 1) // 2)
        first, last = float(np.sort(earliest)[enough - 1]), float(np.sort(latest)[-enough])
        seen = np.unique(decisions.lapse.clip(first, last))
        long = np.flatnonzero(np.diff(seen) > max(LONG_GAP, (last - first) / 3))
        gaps = list(zip(seen[long].tolist(), seen[long + 1].tolist(), strict=True))
        return cls(0.0 if first <= min(NEAR_ENROLLMENT, last / 4) else first, last, gaps)

    def holds(self, lapse: float | np.ndarray) -> np.ndarray:
        """Whether each lapse is supported."""
        outside_gaps = [(lapse <= start) | (lapse >= end) for start, end in self.gaps]
        return np.logical_and.reduce(
            np.array([self.first <= lapse, lapse <= self.last, *outside_gaps])
        )

    def grid(self, steps: int) -> np.ndarray:
        """Evenly spaced lapses from the first to the last."""
        return np.linspace(self.first, self.last, steps)

    def widened(self, low: float, high: float) -> tuple[float, float]:
        """An interval of lapses, with an end that lies in a gap moved out to the gap's edge."""
        for start, end in self.gaps:
            low, high = start if start < low < end else low, end if start < high < end else high
        return low, high


@dataclass(frozen=True)
class Spline:
    """A basis in log(1 + lapse / scale), scaled so that each coefficient's prior is N(0, 1)."""

    scale: float
    center: float
    edges: np.ndarray  # a knot lies midway between each two
    roughness: float

    def __call__(self, lapses: np.ndarray) -> np.ndarray:
        """The basis at each lapse, along a new last axis."""
        time = np.log1p(lapses / self.scale)[..., None]
        knots = (self.edges[1:] + self.edges[:-1]) / 2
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
        coefficients: The spline's, and then the floor's.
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
        spline, coefficients = _best_fit(
            Spline(scale, time.mean(), edges, ROUGHNESSES[0]), lapses, errors, trials
        )

        nearby, nearby_errors = coefficients, np.bincount(bins, decisions.rejected_nearby)
        if (nearby_errors != errors).any():
            nearby, _ = _fit(spline(lapses), nearby_errors, trials, coefficients)
        return cls(decisions, support, spline, bins, spline(lapses), coefficients, nearby)

    def at(self, lapses: np.ndarray) -> np.ndarray:
        """The rate at each lapse, and the low and high ends of its interval, as three rows."""
        return np.array(self._averages(lapses[:, None]))

    def average(self, lapses: np.ndarray) -> Measured:
        """The mean rate over these lapses, or the rate at one."""
        estimate = Estimate(*(float(row[0]) for row in self._averages(lapses[None])))
        _, (gradient,), (step,) = self._linearized(lapses[None])
        effects = (self._fitted[2] @ self._inverse @ gradient)[self.bins] * self._residuals
        influence = self.decisions.per_subject(effects) + step * self.decisions.drift
        return Measured(estimate, influence, step**2 * self.decisions.other_drift)

    def period(self, limit: float) -> tuple[Measured, Crossing]:
        """The years until the rate reaches the limit.

        The interval ends at the first lapse where the rate is surely over the limit, and starts at
        the last before it where the rate is surely under.
        """
        lapses = self.support.grid(STEPS)
        rate, lows, highs = self.at(lapses)
        over = np.flatnonzero(lows > limit)
        end = over[0] if len(over) else STEPS
        under = np.flatnonzero(highs[:end] < limit)
        start = under[-1] if len(under) else 0
        low = _meeting(lapses, highs, limit, start + 1) if len(under) else 0.0
        high = _meeting(lapses, lows, limit, end) if len(over) else np.inf
        low, high = self.support.widened(low, high)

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

    def subjects_needed(self, years: float, limit: float) -> float:
        """About how many subjects like these would fix this crossing to a year either way.

        It is NaN if the curve is too flat there for any study of up to 1,000 times the size.
        """
        lapses = years + np.array([-WANTED_YEARS, WANTED_YEARS])
        growths = np.geomspace(1, 1000, 300)
        _, lows, highs = self._averages(lapses.clip(0)[:, None], growths[:, None])
        settled = np.column_stack([highs[:, 0] < limit, lows[:, 1] > limit])
        sides = self.support.holds(lapses)
        enough = growths[settled[:, sides].all(axis=1)]
        return self.decisions.subjects * enough[0] if sides.any() and len(enough) else np.nan

    def _averages(
        self, lapses: np.ndarray, growth: np.ndarray | float = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean rate over each row of lapses, and the ends of Wilson's interval for it.

        A few errors say little about how errors cluster. So the effective number of trials is
        taken as if one more subject had been rejected every time. With no errors at all, that
        makes it the number of subjects who bear on these lapses.

        With a `growth`, the interval is that of a study so many times as large.
        """
        rate, gradient, step = self._linearized(lapses)
        basis = self.spline(lapses).mean(axis=1)
        one_subject = np.vecdot(basis @ self._subject_weight, basis) / growth
        variance = self._variance(gradient, step) / growth
        trials = (rate * (1 - rate) + one_subject) / (variance + one_subject**2)
        if (rejected := self.decisions.rejected).all() or not rejected.any():
            rate = np.full_like(rate, rejected[0])
        return rate, *wilson_ends(rate, trials)

    def _linearized(self, lapses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's mean rate, its gradient, and its change at the nearby threshold."""
        basis = self.spline(lapses)
        (rate, gradient), (nearby, _) = _rates(basis, self.coefficients), _rates(basis, self.nearby)
        return rate.mean(axis=1), gradient.mean(axis=1), (nearby - rate).mean(axis=1)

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
    def _fitted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By bin: the rate, its gradient, and what one error adds to the likelihood's slope."""
        rate, gradient = _rates(self.basis, self.coefficients)
        return rate, gradient, gradient / (rate * (1 - rate))[:, None]

    @cached_property
    def _information(self) -> np.ndarray:
        _, gradient, per_error = self._fitted
        return (gradient.T * self._trials) @ per_error

    @cached_property
    def _inverse(self) -> np.ndarray:
        """Of the information, with the prior's."""
        return np.linalg.inv(self._information + np.eye(len(self.coefficients)))

    @cached_property
    def _residuals(self) -> np.ndarray:
        """Each attempt's, enlarged by its subject's leverage as the jackknife would."""
        decisions, (rate, gradient, per_error) = self.decisions, self._fitted
        leverages = np.vecdot(gradient @ self._inverse, per_error)
        leverage = decisions.per_subject(leverages[self.bins]).clip(0, 0.9)
        return (decisions.rejected - rate[self.bins]) / (1 - leverage)[decisions.subject]

    @cached_property
    def _score_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of the likelihood's slope with itself, and with the threshold."""
        scores = self._by_subject(self._residuals) @ self._fitted[2]
        return scores.T @ scores, self.decisions.drift @ scores

    @cached_property
    def _subject_weight(self) -> np.ndarray:
        """As a quadratic form in the basis: the share of a rate that rests on a typical subject."""
        information = USUAL_INFORMATION * (self.basis.T * self._trials) @ self.basis
        inverse = np.linalg.inv(information + np.eye(len(information)))
        totals = self._by_subject(np.full(len(self.bins), USUAL_INFORMATION)) @ self.basis
        return inverse @ (totals.T @ totals) @ inverse

    def _by_subject(self, values: np.ndarray) -> sparse.coo_array:
        """The attempts' values, with a row for each subject and a column for each bin."""
        shape = len(self.decisions.drift), len(self.basis)
        return sparse.coo_array((values, (self.decisions.subject, self.bins)), shape)


def _rates(basis: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rate at each row of the basis, and its gradient. The last coefficient is the floor's."""
    probit, floor_probit = basis @ coefficients[:-1], FLOOR_PROBIT + FLOOR_SD * coefficients[-1]
    above, accepted = ndtr(-floor_probit), ndtr(-probit)
    of_spline = (above * _density(probit))[..., None] * basis
    of_floor = (accepted * _density(floor_probit) * FLOOR_SD)[..., None]
    rate = (1 - above * accepted).clip(LEAST_RATE, 1 - LEAST_RATE)
    return rate, np.concatenate([of_spline, of_floor], axis=-1)


def _best_fit(
    smooth: Spline, lapses: np.ndarray, errors: np.ndarray, trials: np.ndarray
) -> tuple[Spline, np.ndarray]:
    """The spline of the roughness that the data favor, and its coefficients."""
    # Early errors can be the floor's or the spline's, so the likelihood can have a peak for each.
    basis, early = smooth(lapses), trials.cumsum() - trials < trials.sum() / 5
    flat, rising = np.zeros((2, basis.shape[1] + 1))
    flat[0] = ndtri((errors.sum() + 0.5) / (trials.sum() + 1)) / LEVEL
    floor = min((errors[early].sum() + 0.5) / (trials[early].sum() + 1), 0.1)
    rising[[0, 1, -1]] = flat[0], STEEP / SLOPE, (ndtri(floor) - FLOOR_PROBIT) / FLOOR_SD
    fits = [_fit(basis, errors, trials, start) for start in (flat, rising)]
    best, (coefficients, evidence) = smooth, max(fits, key=lambda fit: fit[1])
    for roughness in ROUGHNESSES[1:]:
        rougher, start = replace(smooth, roughness=roughness), coefficients.copy()
        start[3:-1] *= best.roughness / roughness  # which is the same curve
        fitted, more_evidence = _fit(rougher(lapses), errors, trials, start)
        # A rougher curve must earn its place: its prior odds are lower in proportion.
        if more_evidence - evidence < np.log(roughness / best.roughness):
            break
        best, coefficients, evidence = rougher, fitted, more_evidence
    return best, coefficients


def _fit(
    basis: np.ndarray, errors: np.ndarray, trials: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, float]:
    """The likeliest coefficients near these, and Laplace's log evidence for the basis."""

    def evaluate(values: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        rate, gradient = _rates(basis, values)
        likelihood = errors @ np.log(rate) + (trials - errors) @ np.log1p(-rate)
        return likelihood - values @ values / 2, rate, gradient

    height, rate, gradient = evaluate(values)
    for _ in range(200):  # Fisher scoring, with each step halved until it climbs
        weighted = gradient.T / (rate * (1 - rate))
        slope = weighted @ (errors - trials * rate) - values
        information = (weighted * trials) @ gradient + np.eye(len(values))
        step = np.linalg.solve(information, slope)
        while (there := evaluate(values + step))[
            0
        ] < height + step @ slope / 4 and step @ slope > TOLERANCE:
            step /= 2
        if step @ slope <= TOLERANCE:
            break
        values, (height, rate, gradient) = values + step, there
    return values, height - np.linalg.slogdet(information)[1] / 2


def _density(probit: np.ndarray) -> np.ndarray:
    return np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi)


def _meeting(lapses: np.ndarray, rates: np.ndarray, limit: float, after: int) -> float:
    """Where the rates rise to the limit, between position `after` and the one before it."""
    if after in (0, len(lapses)):
        return float(lapses[min(after, len(lapses) - 1)])
    return float(np.interp(limit, rates[after - 1 : after + 1], lapses[after - 1 : after + 1]))
