"""Bands and crossings against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from faceage.aging.fits import Fit, Trend, lapse_grid
from faceage.aging.inputs import Analysis, Inputs
from faceage.aging.models import Model, Period
from faceage.stats.bootstrap import Resamples, estimate
from faceage.stats.design import variables
from faceage.stats.mixed import Fits
from faceage.stats.rates import OperatingPoint
from tests.simulated import genuine_scores


def fitted(table, formula="lapse", replicates=100):
    return Fit.of(
        variables(table), formula, Resamples.draw(pd.Index(table["subject"]), replicates, 0)
    )


def tolerated(fit, point, coverage):
    return Period.of(point.fmr, coverage, fit.tolerated(point, coverage), fit.longest_lapse)


@pytest.fixture(scope="module")
def model():
    return fitted(genuine_scores(200))


@given(
    st.floats(-0.3, -0.02),
    st.floats(0.1, 1),
    st.floats(0, 0.1),
    st.floats(-0.95, 0.95),
    st.floats(0.01, 2),
)
def test_the_crossing_is_the_root_of_the_quadratic(slope, s0, s1, correlation, headroom):
    z, s01 = norm.ppf(0.995), correlation * s0 * s1
    gap = z * s0 + headroom
    fits = Fits(np.array([[0, slope]]), np.array([[[s0**2, s01], [s01, s1**2]]]), *np.ones((3, 1)))
    lapses = lapse_grid(300)
    x = np.column_stack([np.ones(len(lapses)), lapses])
    trend = Trend.of(fits, lapses, x, x, 0, 1)
    roots = np.roots(
        [slope**2 - (z * s1) ** 2, 2 * (gap * slope - z**2 * s01), gap**2 - (z * s0) ** 2]
    )
    assert trend.first_meeting(trend.band(0.99)[0], -gap)[0] == pytest.approx(
        roots.real[roots.real > 0].min(), abs=2e-3
    )


@pytest.mark.parametrize(
    ("threshold", "status", "years"),
    [
        (0.65, "below_at_enrollment", (0, 0)),
        (0.45, "within_observed", (5, 12)),
        (0.10, "beyond_observed", (15, 40)),
        (-9.0, "never", (np.inf, np.inf)),
    ],
)
def test_each_status(model, threshold, status, years):
    result = tolerated(model, OperatingPoint(0.001, threshold), 0.99)
    assert result.status == status
    assert years[0] <= result.years.low <= result.years.value <= result.years.high <= years[1]


def test_rising_scores_never_cross():
    table = genuine_scores(200)
    rising = fitted(table.assign(score=table["score"] + 0.04 * table["lapse_years"]))
    assert tolerated(rising, OperatingPoint(0.001, 0.4), 0.99).status == "never"


def test_no_threshold_gives_no_years(model):
    result = tolerated(model, OperatingPoint(1e-9), 0.99)
    assert result.status == "no_threshold"
    assert np.isnan(result.years).all()


def test_the_models_fnmr_is_the_allowed_one_when_the_period_ends():
    inputs = Inputs(genuine_scores(200), thresholds={0.001: 0.45}, settings=Analysis(bootstrap=0))
    model = Model.of(inputs, "B_T")
    t = model.reenrollment[0].years.value
    fixed, variance = (model.record()[part] for part in ("fixed", "variance"))
    spread = (
        variance["intercept"]
        + 2 * t * variance["covariance"]
        + t**2 * variance["slope"]
        + variance["residual"]
    )
    threshold = (0.45 - model.fit().center) / model.fit().sd
    assert norm.cdf(
        threshold, fixed["intercept"] + fixed["lapse"] * t, spread**0.5
    ) == pytest.approx(0.05, abs=1e-5)


def test_an_uncertain_threshold_widens_the_interval(model):
    moving = OperatingPoint(0.001, 0.45, np.random.default_rng(0).normal(0.45, 0.03, 100))
    wide, narrow = (
        tolerated(model, point, 0.99).years for point in (moving, OperatingPoint(0.001, 0.45))
    )
    assert wide.high - wide.low > 2 * (narrow.high - narrow.low)


def test_quality_is_held_at_its_mean():
    model = fitted(genuine_scores(100), "lapse * enroll_quality * probe_quality", 0)
    expected = model.center + model.sd * (
        model.estimates.fixed[0, 0] + 7 * model.estimates.fixed[0, 1]
    )
    assert model.trend(np.array([7.0])).mean.item() == pytest.approx(expected)


def test_a_curved_trend_crosses_where_its_curve_does():
    table = genuine_scores(100)
    model = fitted(
        table.assign(score=table["score"] - 0.002 * table["lapse_years"] ** 2),
        "lapse + I(lapse**2)",
        0,
    )
    t = tolerated(model, OperatingPoint(0.001, 0.4), 0.95).years.value
    edge = model.estimates.fixed[0] @ [1, t, t * t] - norm.ppf(0.975) * np.sqrt(
        [1, t] @ model.estimates.covariance[0] @ [1, t]
    )
    assert model.center + model.sd * edge == pytest.approx(0.4, abs=1e-5)


def test_an_interval_skips_failures_and_may_be_unbounded():
    assert estimate(1, np.array([np.nan, *range(90), *[np.inf] * 10])) == (1, 2, np.inf)
