"""The remedies that learn from data: thresholds by age, and the age adapter.

Subjects are dealt into folds, and a model is fitted without each pair of folds. Every comparison is
then scored by a model that has seen neither of its two subjects. Within a fold, the next fold is
left out as well, so that all the models learn from equally many.
"""

from dataclasses import replace
from functools import cache, cached_property, reduce
from itertools import combinations
from operator import add

import numpy as np
import pandas as pd

from faceage.aging.groups import levels_of, life_stages
from faceage.compensation.evidence import Evidence
from faceage.compensation.impostors import Pairs, Scoring
from faceage.compensation.policies import Remedy, Replay, of_one_reference
from faceage.matchers.age_adapter import AgeAdapter, Sums
from faceage.threads import on_all_cores

MOST_FOLDS, FOLDS_OF_MANY, MANY_SUBJECTS = 10, 5, 500
FEWEST_SUBJECTS = 10
LEVELS = 800  # scores at which impostors are counted, in equal ratios of the FMR
PRIOR_MATCHES = 3  # false matches' worth of belief that two bands need no threshold of their own
UNKNOWN = "unknown"


class Folds:
    """Each image's fold, which is its subject's."""

    def __init__(self, subject: np.ndarray, seed: int) -> None:
        people = subject.max() + 1
        self.count = FOLDS_OF_MANY if people >= MANY_SUBJECTS else MOST_FOLDS
        self.of = (np.random.default_rng(seed).permutation(people) % self.count)[subject]

    def left_out(self, first: int, second: int) -> tuple[int, int]:
        """The folds that the model for a comparison between these two has not seen."""
        second = (first + 1) % self.count if first == second else second
        return min(first, second), max(first, second)

    def others(self, left_out: tuple[int, int]) -> list[int]:
        """The folds that it has seen."""
        return [fold for fold in range(self.count) if fold not in left_out]


class AgeThresholds(Remedy):
    """A threshold for each pair of age bands, at which their impostors have one FMR.

    A score becomes its rarity: minus the log of the share of such impostors who reach it. One
    threshold on that is a threshold for each pair of bands. Only the scores' ranks matter.
    """

    name = "age_thresholds"

    def __init__(self, evidence: Evidence, age_bands: list[int], fmr: float, folds: Folds) -> None:
        super().__init__(evidence)
        bands = levels_of(pd.Series(evidence.age, name="enroll_age"), age_bands)
        bands = bands.add_categories(UNKNOWN).fillna(UNKNOWN).remove_unused_categories()
        self._bands, self._band = list(bands.categories), bands.codes.astype(int)
        stage = life_stages(pd.Series(evidence.age).groupby(self._band).min()).codes
        self._same_stage = (stage[:, None] == stage).astype(float)  # of each two bands
        self._folds, self._prior_pairs = folds, PRIOR_MATCHES / fmr

        scores, references, probes = evidence.strangers.sample(evidence.references)
        ranks = np.geomspace(1, len(scores), LEVELS).astype(int)
        self._levels = np.unique(np.r_[-np.inf, np.sort(scores)[-ranks]])
        shape = folds.count, folds.count, len(self._bands), len(self._bands), len(self._levels)
        cells = np.ravel_multi_index((*self._kinds(references, probes), self._level(scores)), shape)
        counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
        self._reaching = counts[..., ::-1].cumsum(axis=-1)[..., ::-1]

        self._rarity = np.empty(shape)
        for first, second in np.ndindex(folds.count, folds.count):
            seen = folds.others(folds.left_out(first, second))
            self._rarity[first, second] = self._fitted(self._reaching[np.ix_(seen, seen)])
        self._tail = cache(self._rare_pairs)

    def replay(self, threshold: float) -> Replay:
        evidence = self.evidence
        rarity = self._rarity_of(Pairs(evidence.scores, evidence.enrolls, evidence.probes))
        trials, _ = of_one_reference(evidence.strangers, self._tail, evidence.uses, threshold)
        return Replay(~(rarity >= threshold) | np.isnan(evidence.scores), trials, lambda: np.nan)

    def thresholds(self, rarity: float, min_group: int) -> pd.DataFrame:
        """The scores of this rarity, fitted to everyone, for bands with enough subjects."""
        scores = self._scores_at(self._fitted(self._reaching), rarity)
        enrolls, probes = self.evidence.enrolls, self.evidence.probes
        bands = [self._band[enrolls], self._band[probes]]
        sizes = pd.Series(self.evidence.subject[enrolls]).groupby(bands).nunique()
        return pd.DataFrame(
            {
                "reference_age": self._bands[first],
                "probe_age": self._bands[second],
                "threshold": scores[first, second],
            }
            for first, second in sizes.index[sizes >= min_group]
        )

    def _fitted(self, reaching: np.ndarray) -> np.ndarray:
        """The rarity of each level for each pair of bands, from some folds' counts."""
        counts = reaching.sum(axis=(0, 1))
        rates = (counts.sum(axis=(0, 1)) + 0.5) / (counts[..., 0].sum() + 0.5)
        in_stages = np.einsum(
            "ac,bd,cdl->abl", self._same_stage, self._same_stage, counts, optimize=True
        )
        for own in (in_stages, counts):  # few pairs lean on the wider group's
            rates = (own + self._prior_pairs * rates) / (own[..., :1] + self._prior_pairs)
        return -np.log(rates)

    def _scores_at(self, rarities: np.ndarray, least: float) -> np.ndarray:
        return np.append(self._levels, np.inf)[(rarities < least).sum(axis=-1)]

    def _rare_pairs(self, share: float) -> tuple[Pairs, float]:
        least = -np.log(share) if share < 1 else -np.inf
        floors, evidence = self._scores_at(self._rarity, least), self.evidence
        parts = evidence.strangers.above(
            np.flatnonzero(evidence.uses), lambda first, second: floors[self._kinds(first, second)]
        )
        pairs = Pairs.joined(parts)
        return pairs._replace(scores=self._rarity_of(pairs)), least

    def _rarity_of(self, pairs: Pairs) -> np.ndarray:
        return self._rarity[*self._kinds(pairs.references, pairs.probes), self._level(pairs.scores)]

    def _kinds(self, references: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, ...]:
        fold, band = self._folds.of, self._band
        return fold[references], fold[probes], band[references], band[probes]

    def _level(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._levels, scores, side="right") - 1


class Adapter(Remedy):
    """Compare vectors from which an `AgeAdapter` has removed what age does."""

    name = "age_adapter"

    def __init__(self, evidence: Evidence, folds: Folds) -> None:
        super().__init__(evidence)
        assert evidence.vectors and isinstance(evidence.strangers, Scoring)
        self._folds, self._vectors = folds, evidence.vectors
        usable = evidence.references
        sums = [
            Sums.of(self._vectors.of(own), evidence.age[own], evidence.subject[own])
            for own in (usable[folds.of[usable] == fold] for fold in range(folds.count))
        ]

        def fit(left_out: tuple[int, int]) -> AgeAdapter:
            return AgeAdapter.fit(reduce(add, (sums[fold] for fold in folds.others(left_out))))

        pairs = list(combinations(range(folds.count), 2))
        self._models = dict(zip(pairs, on_all_cores(fit, pairs), strict=True))
        self._impostors = evidence.strangers.probes
        self._adapted_impostors = cache(self._impostors_against)
        self._strangers = replace(evidence.strangers, block=self._block)
        self._tail = self._strangers.tail(np.flatnonzero(evidence.uses))

    def replay(self, threshold: float) -> Replay:
        is_on_one_scale = self._vectors.are_compared_by_cosine(self._impostors)
        trials, fmr = of_one_reference(self._strangers, self._tail, self.evidence.uses, threshold)
        return Replay(
            ~(self._scores >= threshold), trials, fmr if is_on_one_scale else lambda: np.nan
        )

    @cached_property
    def _scores(self) -> np.ndarray:
        evidence = self.evidence
        scores, fold_of = evidence.scores.copy(), self._folds.of[evidence.enrolls]
        for fold in range(self._folds.count):
            rows = np.flatnonzero((fold_of == fold) & ~np.isnan(scores))
            for part in np.array_split(rows, 1 + len(rows) // 16_384):
                sides = (
                    self._adapted(side[part], fold, fold)
                    for side in (evidence.enrolls, evidence.probes)
                )
                scores[part] = np.vecdot(*sides)
        return scores

    def _adapted(self, images: np.ndarray, first: int, second: int) -> np.ndarray:
        model = self._models[self._folds.left_out(first, second)]
        return model(self._vectors.of(images), self.evidence.age[images])

    def _impostors_against(self, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
        """The second fold's impostors, and their vectors for meeting the first fold."""
        images = self._impostors[self._folds.of[self._impostors] == second]
        return images, self._adapted(images, first, second)

    def _block(self, references: np.ndarray, probes: np.ndarray) -> np.ndarray:
        scores, fold = np.empty((len(references), len(probes)), np.float32), self._folds.of
        for first, second in np.ndindex(self._folds.count, self._folds.count):
            rows, columns = (
                np.flatnonzero(fold[references] == first),
                np.flatnonzero(fold[probes] == second),
            )
            if len(rows) and len(columns):
                images, vectors = self._adapted_impostors(first, second)
                theirs = vectors[np.searchsorted(images, probes[columns])]
                scores[np.ix_(rows, columns)] = (
                    self._adapted(references[rows], first, second) @ theirs.T
                )
        return scores
