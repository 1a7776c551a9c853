"""The own-race experiment's intervals, against known variances and a simulated truth."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from faceage.matchers.orb import Routing
from faceage.own_race.design import OrbDesign, make_draws, training_chances
from faceage.own_race.intervals import Intervals, draws_needed
from faceage.own_race.searches import Outcomes
from scripts.own_race_coverage import SIZES, coverage, uneven

TINY = OrbDesign(
    test_subjects=6, training_subjects=10, components=4, router=Routing(5, 3, 3), rank=1, draws=10
)


def pool_of(subjects, testable):
    """One group, whose first subjects have two images."""
    numbers = np.sort(np.r_[np.arange(subjects), np.arange(testable)])
    return pd.DataFrame({"group": "A", "subject": numbers})


def drawn(pool, count, design=TINY):
    return Intervals.of(pool, make_draws(pool, design, 0, count), design)


def outcomes(values, rival_effects=0):
    return Outcomes(np.ones(values.shape, bool), values, np.zeros(values.shape) + rival_effects)


def test_the_chances_of_training_are_those_of_the_draws():
    pool = pool_of(20, 9)
    seen = np.bincount(drawn(pool, 2000).trained.ravel()) / 2000
    assert training_chances(pool, TINY).to_numpy() == pytest.approx(seen, abs=0.04)


@pytest.mark.parametrize("subjects", [5, 7])  # with 5, every draw needs everyone
def test_each_role_adds_its_influence(subjects):
    # Every possible draw of 3 to test and 2 to train, so often that no luck is left.
    every_draw = np.resize(list(permutations(range(subjects), 5)), (50_400, 5))
    tested, trained = every_draw[:, :3], every_draw[:, 3:]
    odds, strata = np.full(subjects, 2 / (subjects - 2)), np.zeros(subjects, int)
    intervals = Intervals(tested[:, None], trained[:, None], odds, strata, len(every_draw))
    effects = np.random.default_rng(0).standard_normal((3, subjects))
    for roles in [*np.eye(3), np.ones(3)]:
        probe, rival, trainer = roles[:, None] * effects
        rivals = (rival[tested].sum(axis=1, keepdims=True) - rival[tested]) / 2
        values = probe[tested] + rivals + trainer[trained].mean(axis=1, keepdims=True)
        # Over all possible draws, the result is the subjects' mean of their three effects.
        expected = stats.sem(probe + rival + trainer) ** 2
        variance = intervals.variance(outcomes(values, rival[tested]))
        assert variance == pytest.approx(expected, rel=0.005)


def test_repeating_the_same_subjects_does_not_narrow_an_interval():
    design = replace(TINY, test_subjects=40, draws=50)
    intervals = drawn(pool_of(50, 40), 50, design)  # the other ten train every draw
    values = np.random.default_rng(0).integers(2, size=40).astype(float)
    repeated = outcomes(values[intervals.tested[:, 0]])
    student = stats.ttest_1samp(values, 0).confidence_interval()
    # Wilson's interval, at the level that Student's quantile and the sample variance amount to.
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 39) * np.sqrt(40 / 39)) - 1
    wilson = stats.binomtest(int(values.sum()), 40).proportion_ci(level, method="wilson")
    assert intervals.mean(repeated)[1:] == pytest.approx(tuple(student))
    assert intervals.rate(repeated)[1:] == pytest.approx(tuple(wilson))


def test_the_luck_of_a_draw_counts_by_the_draws_reported():
    intervals = drawn(pool_of(20_000, 20_000), 2000)  # enough that influence has no noise
    luck = np.random.default_rng(0).standard_normal((2000, 1))
    found = outcomes(luck + np.zeros(6))
    assert intervals.mean(found).value == pytest.approx(luck[:10].mean())
    assert intervals.variance(found) == pytest.approx(luck.var(ddof=1) / 10, rel=1e-3)


def test_a_larger_pool_needs_fewer_draws():
    needed = [draws_needed(pool_of(size, size), OrbDesign()) for size in (100, 400, 10_000)]
    assert needed[0] == 1000 > needed[1] > needed[2] == 50
    assert draws_needed(pool_of(100, 100), OrbDesign(draws=1500)) == 1500


@pytest.mark.slow
def test_the_intervals_hold_the_truth():
    table = coverage(uneven, *SIZES["small"], studies=20, truth_draws=1500)
    covered = table.groupby(["method", "kind"])["covered"].mean()
    assert covered["all roles"].min() > 0.9
    assert 0.93 < covered["all roles"].mean() < 0.99
    assert covered["probes only", "router"] < 0.9  # so the test can tell the two apart
