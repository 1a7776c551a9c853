"""95% intervals for what a draw would give, on average, with new subjects in every role.

A result is the mean of some draws from one pool of subjects, so it errs in two ways:

    variance = that between pools + that between one pool's draws / the draws reported

The first is the sum of each subject's squared influence (the infinitesimal jackknife). A subject
has influence as a probe, as a rival in the gallery and as a trainer. The three are added before
they are squared, since one face plays all three parts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import stats

from faceage.own_race.design import Draw, OrbDesign, training_chances
from faceage.own_race.searches import Outcomes
from faceage.stats.bootstrap import CONFIDENCE, Estimate
from faceage.stats.rates import Z, wilson

FEWEST_DRAWS, MOST_DRAWS = 50, 1000


def draws_needed(pool: pd.DataFrame, design: OrbDesign) -> int:
    """How many draws the intervals use: those reported, and more to measure influence.

    Over n draws, the variance between pools has a standard error of `noise` / n times that between
    draws. This n brings it down to the reported draws' own share of the variance.
    """
    odds = _odds(training_chances(pool, design).to_numpy())
    noise = np.sqrt(2 * odds @ odds)
    return max(design.draws, int(np.clip(noise * design.draws, FEWEST_DRAWS, MOST_DRAWS)))


def _odds(chances: np.ndarray) -> np.ndarray:
    """The odds of training in a draw. Zero stands in where it is certain, and so shows nothing."""
    return np.divide(chances, 1 - chances, out=np.zeros_like(chances), where=chances < 1)


@dataclass(frozen=True)
class Intervals:
    """Estimates from the first draws, with intervals from all of them. Subjects are numbers.

    Args:
        tested, trained: The subjects in those roles, each (draws, groups, subjects).
        odds: Each subject's odds of training in a draw.
        strata: Equal for the subjects of one group who have the same odds.
        reported: How many draws the estimates use.
    """

    tested: np.ndarray
    trained: np.ndarray
    odds: np.ndarray
    strata: np.ndarray
    reported: int

    @classmethod
    def of(cls, pool: pd.DataFrame, draws: list[Draw], design: OrbDesign) -> "Intervals":
        """For these draws from this pool."""
        chances = training_chances(pool, design)
        numbers = chances.index.get_level_values("subject").get_indexer(pool["subject"])

        def subjects(rows: np.ndarray) -> np.ndarray:
            return numbers[pool.index.get_indexer(pd.Index(rows.ravel()))].reshape(rows.shape)

        return cls(
            tested=subjects(np.array([draw.probes for draw in draws])),
            trained=subjects(np.array([draw.training for draw in draws])),
            odds=_odds(chances.to_numpy()),
            strata=chances.groupby(["group", chances]).ngroup().to_numpy(),
            reported=design.draws,
        )

    def rate(self, outcomes: Outcomes) -> Estimate:
        """The mean of values from 0 to 1, with Wilson's interval."""
        values, subjects = self._reported(outcomes)
        variance = self.variance(outcomes) * (_student(subjects) / Z) ** 2
        return wilson(float(values.mean()), variance, len(values), subjects)

    def mean(self, outcomes: Outcomes) -> Estimate:
        """The mean of any values, such as paired differences, with Student's interval."""
        values, subjects = self._reported(outcomes)
        center = float(values.mean()) if len(values) else np.nan
        if subjects < 2:
            return Estimate(center)
        half = _student(subjects) * np.sqrt(self.variance(outcomes))
        return Estimate(center, center - half, center + half)

    def variance(self, outcomes: Outcomes) -> float:
        """The variance of the reported mean, over new pools and new draws."""
        values, counted = outcomes.values, outcomes.counted
        per_draw = counted.sum() / len(counted)
        as_probe = np.where(counted, values - values[counted].mean(), 0) / per_draw
        deviations = as_probe.sum(axis=1)  # of each draw from the mean of all
        as_rival = outcomes.rival_effects / per_draw
        between_pools = self._between_pools(deviations, as_probe, as_rival)
        return between_pools + float(deviations.var(ddof=1)) / self.reported

    def _between_pools(
        self, deviations: np.ndarray, as_probe: np.ndarray, as_rival: np.ndarray
    ) -> float:
        """The sum of the subjects' squared influences, less what is only noise in them.

        A trainer's influence is their chance of training, times the mean of the draws that they
        train less the mean of the rest. The rest hold their part as a test subject, which is put
        back. So an influence is the mean over all draws of this term:

            deviation                                               where the subject trains
            -odds * deviation                                       where they are left out
            -odds * deviation + (1 + odds) * (as_probe + as_rival)  where they are tested
        """
        draws, by_draw, odds = len(deviations), deviations[:, None, None], self.odds

        def centered(parts: np.ndarray) -> np.ndarray:
            by_group = parts.reshape(self.tested.shape)
            return by_group - by_group.mean(axis=(0, 2), keepdims=True)  # groups' shares are fixed

        def total(subjects: np.ndarray, terms: np.ndarray) -> np.ndarray:
            terms = np.broadcast_to(terms, subjects.shape)
            return np.bincount(subjects.ravel(), terms.ravel(), len(odds))

        # Take every draw's term as if the subject were left out, where the deviations sum to zero,
        # and add the change for each role. A subject who trains every draw shows no influence.
        stretch, weights = self._small_pool_factors
        as_tested = centered(as_probe) + stretch[self.tested] * centered(as_rival)
        tested, left_out = (1 + odds[self.tested]) * as_tested, -odds[self.tested] * by_draw
        trains = np.where(odds > 0, 1 + odds, 0)
        sums = trains * total(self.trained, by_draw) + total(self.tested, tested)
        squares = (
            odds**2 * (deviations @ deviations)
            + trains * (1 - odds) * total(self.trained, by_draw**2)
            + total(self.tested, tested * (tested + 2 * left_out))
        )
        # Two draws' noise is independent, so products of different draws' terms are free of it.
        pairs = draws * (draws - 1)
        unbiased = weights @ (sums**2 - squares) / pairs
        by_stratum = np.bincount(self.strata, weights * squares) ** 2 / np.bincount(self.strata)
        return _given_positive(unbiased, error=np.sqrt(2 * by_stratum.sum()) / pairs)

    @cached_property
    def _small_pool_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """For each subject, n / (n - 1) and the weight of their squared influence.

        Both tend to 1. They allow for a subject being compared with only the n - 1 others of their
        stratum, and for never being their own rival or trainer. Where the roles' effects add up,
        they make the variance exactly the jackknife's.
        """
        n = np.bincount(self.strata)[self.strata]
        stretch = n / (n - 1).clip(1)
        testable = np.isin(self.strata, self.strata[self.tested])
        scale = np.divide(n, n - 1 - self.odds, out=np.ones(len(n)), where=testable)
        return stretch, scale**2 / stretch

    def _reported(self, outcomes: Outcomes) -> tuple[np.ndarray, int]:
        """The values in the reported draws, and how many subjects they come from."""
        counted = outcomes.counted[: self.reported]
        subjects = self.tested[: self.reported].reshape(counted.shape)[counted]
        return outcomes.values[: self.reported][counted], len(np.unique(subjects))


def _student(subjects: int) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, max(subjects - 1, 1)))


def _given_positive(measured: float, error: float) -> float:
    """What to expect of a quantity that cannot be negative, measured with this standard error."""
    if not error:
        return 0.0
    ratio = measured / error
    return float(measured + error * np.exp(stats.norm.logpdf(ratio) - stats.norm.logcdf(ratio)))
