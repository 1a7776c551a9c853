"""The rejection curve, against simulated truths, an independent fit and the jackknife."""

import numpy as np
import pytest
from scipy import optimize, stats

from faceage.stats import curve as curves
from faceage.stats.curve import Crossing, Curve
from faceage.stats.decisions import Decisions, Difference
from tests import worlds


def decisions(subject, lapse, rejected):
    subject, rejected = np.asarray(subject), np.asarray(rejected, bool)
    return Decisions(
        subject, np.asarray(lapse, float), rejected, rejected, np.zeros(subject.max() + 1), 0
    )


def drawn(rate, subjects, seed=0, each=5, lapses=(0, 12)):
    """Decisions with this true rate, of which half the variance is the subject's own."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(subjects), each)
    lapse = rng.uniform(*lapses, len(who))
    hardness = (rng.normal(size=subjects)[who] + rng.normal(size=len(who))) / np.sqrt(2)
    return decisions(who, lapse, stats.norm.cdf(hardness) < rate(lapse))


def rising(lapse):
    return stats.norm.cdf(-2.8 + 0.15 * lapse)


@pytest.mark.parametrize("name", worlds.WORLDS)
def test_intervals_cover_the_truth(name):
    found = worlds.coverage(worlds.WORLDS[name], 300, range(60))
    assert min(found["period"], found["at 5"], found["at 10"]) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("name", ["normal", "ruined_photographs", "slow_then_fast"])
def test_intervals_cover_the_truth_in_the_reference_worlds(name, oracles):
    import runpy

    world = runpy.run_path(oracles / "score_worlds.py")["WORLDS"][name]
    found = worlds.coverage(world, 2000, range(100))
    assert min(found["period"], found["at 5"], found["at 10"]) >= 0.9
    assert name != "normal" or found["width"] < 1.5


def test_the_fit_is_the_peak_that_a_general_optimizer_finds():
    made = drawn(rising, 400)
    curve = Curve.fit(made)

    def rate(values, basis):
        floor = stats.norm.cdf(curves.FLOOR_PROBIT + curves.FLOOR_SD * values[-1])
        return floor + (1 - floor) * stats.norm.cdf(basis @ values[:-1])

    def cost(values):
        rates = rate(values, curve.basis[curve.bins])
        return values @ values / 2 - stats.bernoulli.logpmf(made.rejected, rates).sum()

    best = optimize.minimize(cost, np.r_[-0.2, np.zeros(len(curve.coefficients) - 1)])
    np.testing.assert_allclose(
        curve.at(made.lapse)[0], rate(best.x, curve.spline(made.lapse)), atol=2e-4
    )


def test_a_subjects_influence_is_what_leaving_them_out_shows():
    made, ten = drawn(rising, 150), np.array([10.0])
    whole = Curve.fit(made).average(ten)
    moved = [
        whole.estimate.value - Curve.fit(made.take(made.subject != left_out)).at(ten)[0, 0]
        for left_out in range(150)
    ]
    assert np.corrcoef(whole.influence, moved)[0, 1] > 0.98
    assert np.linalg.norm(whole.influence) == pytest.approx(np.linalg.norm(moved), rel=0.1)


@pytest.mark.parametrize(
    "rate",
    [
        lambda t: 0.03 + 0.97 * stats.norm.cdf(-5 + t),  # a floor, and then a cliff
        lambda t: 0.01 + 0.2 * np.exp(-((t - 5) ** 2) / 4),  # a hump
        lambda t: 0.9 * (1 - np.exp(-t / 2)),
    ],
)
def test_a_large_study_is_followed_whatever_its_shape(rate):
    lapses = np.arange(0.5, 12)
    found = Curve.fit(drawn(rate, 20_000)).at(lapses)[0]
    np.testing.assert_allclose(found, rate(lapses), atol=0.015)


def test_with_no_errors_the_bound_is_that_of_the_subjects_and_not_of_the_attempts():
    curve = Curve.fit(drawn(lambda t: 0 * t, 200, each=30))
    rate, low, high = curve.at(np.array([6.0]))[:, 0]
    assert (rate, low) == (0, 0)
    assert high == pytest.approx(
        stats.binomtest(0, 200).proportion_ci(method="wilson").high, rel=0.1
    )
    period, status = curve.period(0.05)
    assert (status, period.is_bound, period.estimate.high) == (Crossing.BEYOND, True, np.inf)
    assert 10 < period.estimate.low <= 12
    assert Curve.fit(drawn(lambda t: 0 * t, 40, each=30)).period(0.05)[0].estimate.low == 0


def test_renewals_say_nothing_of_earlier_lapses():
    curve = Curve.fit(drawn(lambda t: 0.2 + 0 * t, 2000, each=1, lapses=(9, 11)))
    period, status = curve.period(0.05)
    assert (status, period.is_bound, period.estimate.low) == (Crossing.BEFORE, True, 0)
    assert period.estimate.high == pytest.approx(9, abs=0.05)
    assert curve.support.holds(np.array([5, 10])).tolist() == [False, True]


def test_nothing_is_said_of_lapses_far_from_any_data():
    def early_rise(lapse):
        return 0.3 * (1 - np.exp(-((lapse / 4) ** 2)))  # 5% at 1.7 years

    late = Curve.fit(drawn(early_rise, 5000, each=1, lapses=(5, 21)))
    assert late.period(0.05)[1] == Crossing.BEFORE
    made = drawn(early_rise, 20_000, each=1, lapses=(0, 21))
    ends = Curve.fit(made.take((made.lapse < 1) | (made.lapse > 19)))
    assert ends.support.holds(np.array([0.5, 5, 15, 20])).tolist() == [True, False, False, True]
    assert ends.period(0.05)[0].estimate[1:] == pytest.approx((1, 19), abs=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_table_gives_ordered_intervals(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 60)
    lapse = rng.choice([0, 1e-9, 1, 5, 10, 120], rng.integers(1, 6))
    lapse = rng.choice(lapse, rows) * rng.uniform(rng.choice([0, 1]), 1, rows)
    made = decisions(
        rng.integers(0, 12, rows), lapse, rng.random(rows) < rng.choice([0, 0.1, 0.6, 1])
    )
    curve = Curve.fit(made)
    rate, low, high = curve.at(curve.support.grid(9))
    assert np.all((low >= 0) & (low <= rate) & (rate <= high) & (high <= 1) & (low < high))
    years, earliest, latest = curve.period(0.05)[0].estimate
    assert 0 <= earliest <= years <= latest and years <= lapse.max()


def test_the_subjects_said_to_be_needed_give_about_a_year_either_way():
    small = [Curve.fit(drawn(rising, 200, seed)) for seed in range(15)]
    needed = np.nanmedian(
        [c.subjects_needed(c.period(0.05)[0].estimate.value, 0.05) for c in small]
    )
    periods = [Curve.fit(drawn(rising, int(needed), seed)).period(0.05)[0] for seed in range(15)]
    assert 1.6 < np.median([p.estimate.high - p.estimate.low for p in periods]) < 2.5


def test_a_paired_difference_covers_the_truth_and_is_narrower_than_an_unpaired_one():
    covered, widths, ten = [], [], np.array([10.0])
    truth = stats.norm.cdf(-2.6 + 1.5) - rising(10)
    for seed in range(60):
        one = Curve.fit(drawn(rising, 400, seed)).average(ten)
        other = Curve.fit(drawn(lambda t: stats.norm.cdf(-2.6 + 0.15 * t), 400, seed)).average(ten)
        _, low, high, p = Difference.of(other, one)
        assert (p < 0.05) == (low > 0 or high < 0)
        covered.append(low <= truth <= high)
        widths.append((high - low) / (one.estimate.high - one.estimate.low))
    assert np.mean(covered) >= 0.9 and np.median(widths) < 1
