"""Simulated matchers whose true rejection curve is known, and how often the intervals hold it.

A world has `study(subjects, seed)`, which gives a table of genuine scores, and the truth as
`fnmr(years)` and `period()`. It has either a known `threshold` or `impostors(subjects, seed)`.
"""

import numpy as np
import pandas as pd
from scipy import optimize, stats

from faceage import Analysis
from faceage.aging.attempts import scored
from faceage.aging.inputs import Inputs
from faceage.aging.rejections import each_group
from faceage.scores.impostors import summarize
from faceage.scores.pairs import StoredImpostors

FMR, LIMIT, HORIZONS = 0.001, 0.05, [5, 10]


class World:
    def period(self):
        return optimize.brentq(lambda years: self.fnmr(years) - LIMIT, 0, 30)


class Renewals(World):
    """One pair per person, 4 to 13 years apart, with heavy tails and ever more failures."""

    threshold = 0.0

    def study(self, subjects, seed):
        rng = np.random.default_rng(seed)
        lapse = rng.uniform(4, 13, subjects)
        score = 5 - 0.25 * lapse + rng.standard_t(3, subjects)
        score[rng.random(subjects) < 0.002 * lapse] = np.nan
        return pd.DataFrame({"subject": range(subjects), "lapse_years": lapse, "score": score})

    def fnmr(self, years):
        return 1 - (1 - 0.002 * years) * stats.t.sf(0.25 * years - 5, 3)


class SuddenFall(World):
    """Nothing changes for 7 years. A tenth of the people are hard, and visits are very unequal."""

    threshold = 0.0
    levels, shares, own, noise = np.array([2.7, 1.6]), [0.9, 0.1], 0.7, 0.7

    def study(self, subjects, seed):
        rng = np.random.default_rng(seed)
        who = np.repeat(np.arange(subjects), np.ceil(rng.lognormal(1.2, 0.9, subjects)).astype(int))
        lapse = rng.integers(1, 15, len(who)).astype(float)  # whole years, as from ages
        level = rng.normal(rng.choice(self.levels, subjects, p=self.shares), self.own)
        score = rng.normal(level[who] - 0.3 * (lapse - 7).clip(0), self.noise)
        return pd.DataFrame({"subject": who, "lapse_years": lapse, "score": score})

    def fnmr(self, years):
        means = self.levels - 0.3 * max(0, years - 7)
        return stats.norm.cdf(-means / np.hypot(self.own, self.noise)) @ self.shares


class EstimatedThreshold(World):
    """Each subject meets 100 impostors, and those who attract false matches also score higher."""

    attraction, chance = 0.3, 0.9
    true_threshold = stats.norm.isf(FMR) * np.sqrt(2 * attraction**2 + chance**2)

    def study(self, subjects, seed):
        rng = np.random.default_rng([seed, 1])
        who = np.repeat(np.arange(subjects), rng.integers(2, 8, subjects))
        lapse = rng.uniform(0.1, 14, len(who))
        level = self._attractions(subjects, seed) + rng.normal(5.6, 0.6, subjects)
        score = rng.normal(level[who] - 0.13 * lapse, 0.5)
        return pd.DataFrame({"subject": who, "lapse_years": lapse, "score": score})

    def impostors(self, subjects, seed):
        rng, own = np.random.default_rng([seed, 2]), self._attractions(subjects, seed)
        first = np.repeat(np.arange(subjects), 100)
        second = (first + rng.integers(1, subjects, len(first))) % subjects
        score = rng.normal(own[first] + own[second], self.chance)
        return pd.DataFrame({"enroll_subject": first, "probe_subject": second, "score": score})

    def fnmr(self, years):
        sd = np.sqrt(self.attraction**2 + 0.6**2 + 0.5**2)
        return stats.norm.cdf(self.true_threshold, 5.6 - 0.13 * years, sd)

    def _attractions(self, subjects, seed):
        return np.random.default_rng([seed, 0]).normal(0, self.attraction, subjects)


WORLDS = {
    "renewals": Renewals(),
    "sudden_fall": SuddenFall(),
    "estimated_threshold": EstimatedThreshold(),
}


def inputs_of(world, subjects, seed, **settings):
    attempts, impostors, thresholds = world.study(subjects, seed), None, {}
    if hasattr(world, "impostors"):
        rows = world.impostors(subjects, seed)
        impostors = summarize(StoredImpostors([rows]), FMR)
    else:
        thresholds = {FMR: world.threshold}
    analysis = Analysis(fmr=[FMR], bootstrap=0, **settings)
    return Inputs(scored(attempts), impostors, thresholds, analysis, attempts=attempts)


def coverage(world, subjects, seeds):
    """The share of studies whose interval held each truth, and the period's median width.

    A study that gives no interval for a horizon, since its lapses fall short, counts as a miss.
    """
    truths, rows = [world.period(), *map(world.fnmr, HORIZONS)], []
    for seed in seeds:
        everyone = next(each_group(inputs_of(world, subjects, seed)))
        horizons = pd.DataFrame(everyone.rows_at(np.array(HORIZONS, float)))
        _, low, high = everyone.years
        lows, highs = np.r_[low, horizons["low"]], np.r_[high, horizons["high"]]
        rows.append([*(lows <= truths) & (truths <= highs), high - low])
    table = pd.DataFrame(rows, columns=["period", "at 5", "at 10", "width"])
    return table.drop(columns="width").mean().to_dict() | {"width": table["width"].median()}
