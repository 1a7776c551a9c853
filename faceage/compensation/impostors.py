"""The impostors who try each reference, and the threshold that their scores set."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from faceage.errors import require
from faceage.scores.tail import ScoreCounts, allowed

# An impostor's least score of interest: one number, or one for each reference and probe.
Floor = float | Callable[[np.ndarray, np.ndarray], np.ndarray]
SAMPLE_SIDE = 2500  # references, and probes
SCORES_AT_ONCE = 1 << 23
LOOSER = 2  # a tail reaches this many times the target FMR, to show how rejections move with it


class Pairs(NamedTuple):
    """Scores, each with its reference and its probe image."""

    scores: np.ndarray
    references: np.ndarray
    probes: np.ndarray

    def take(self, rows: np.ndarray) -> "Pairs":
        """The pairs at these positions, or under this mask."""
        return Pairs(*(field[rows] for field in self))

    @classmethod
    def joined(cls, parts: Iterator["Pairs"]) -> "Pairs":
        """All of these, of which there is at least one."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Strangers(ABC):
    """Other people's images, and their scores against any references."""

    @abstractmethod
    def above(self, references: np.ndarray, floor: Floor) -> Iterator[Pairs]:
        """The scores against these references that reach the floor."""

    @abstractmethod
    def sample(self, references: np.ndarray) -> Pairs:
        """A few million of the scores against these references, or all if they are fewer."""

    @abstractmethod
    def counts(self, uses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's trials as a reference and as a probe, if it is a reference so many times."""

    def tail(self, references: np.ndarray) -> Callable[[float], tuple[Pairs, float]]:
        """For any share, the highest scores that are surely that share, and their floor."""
        scores = np.sort(self.sample(references).scores)

        @cache
        def down_to(share: float) -> tuple[Pairs, float]:
            expected = share * len(scores)
            rank = int(expected + 4 * np.sqrt(expected) + 4)  # four SDs of a Poisson count
            floor = float(scores[-rank]) if rank < len(scores) else -np.inf
            return Pairs.joined(self.above(references, floor)), floor

        return down_to


@dataclass(frozen=True)
class Scoring(Strangers):
    """Every probe meets every other subject's references, through a function that gives blocks.

    Args:
        block: The scores (n, m) of references against probe images.
        probes: The images that act as impostors.
        subject: Each image's subject, as a number.
        owner: Each reference's subject, if references are not images.
    """

    block: Callable[[np.ndarray, np.ndarray], np.ndarray]
    probes: np.ndarray
    subject: np.ndarray
    owner: np.ndarray | None = None

    def above(self, references: np.ndarray, floor: Floor) -> Iterator[Pairs]:
        return self._above(references, self.probes, floor)

    def sample(self, references: np.ndarray) -> Pairs:
        rng = np.random.default_rng(0)
        rows = np.sort(rng.permutation(references)[:SAMPLE_SIDE])
        columns = np.sort(rng.permutation(self.probes)[: SAMPLE_SIDE**2 // len(rows)])
        return Pairs.joined(self._above(rows, columns, -np.inf))

    def counts(self, uses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_probe = np.bincount(self.probes, minlength=len(self.subject))

        def of_others(values: np.ndarray) -> np.ndarray:
            return values.sum() - np.bincount(self.subject, values)[self.subject]

        return uses * of_others(is_probe), is_probe * of_others(uses)

    def _above(self, references: np.ndarray, probes: np.ndarray, floor: Floor) -> Iterator[Pairs]:
        owner = self.subject if self.owner is None else self.owner
        for rows in np.array_split(references, 1 + len(references) * len(probes) // SCORES_AT_ONCE):
            scores = self.block(rows, probes)
            least = floor(rows[:, None], probes) if callable(floor) else floor
            places = np.flatnonzero(~(scores < least))
            down, across = np.divmod(places, len(probes))
            found = Pairs(scores.take(places), rows[down].astype("i4"), probes[across].astype("i4"))
            found = found.take(owner[found.references] != self.subject[found.probes])
            require(np.isfinite(found.scores).all(), "The matcher gave NaN or infinite scores.")
            yield found


@dataclass(frozen=True)
class Listed(Strangers):
    """Just the pairs that a table lists."""

    pairs: Pairs

    def above(self, references: np.ndarray, floor: Floor) -> Iterator[Pairs]:
        pairs = self._of(references)
        least = floor(pairs.references, pairs.probes) if callable(floor) else floor
        yield pairs.take(pairs.scores >= least)

    def sample(self, references: np.ndarray) -> Pairs:
        pairs = self._of(references)
        drawn = np.random.default_rng(0).random(len(pairs.scores)) * len(pairs.scores)
        return pairs.take(drawn < SAMPLE_SIDE**2)

    def counts(self, uses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, *sides = self.pairs
        as_reference, as_probe = (np.bincount(side, uses[sides[0]], len(uses)) for side in sides)
        return as_reference, as_probe

    def _of(self, references: np.ndarray) -> Pairs:
        return self.pairs.take(np.isin(self.pairs.references, references, kind="table"))


@dataclass(frozen=True)
class Trials:
    """A remedy's impostor trials that reach a floor, and the number of all of them.

    Args:
        pairs: Their scores and images. For several references, the enrollment stands.
        repeats: How many trials each pair is, since a reference serves several attempts.
        uses: For each image, the attempts whose reference it is or stands for.
    """

    pairs: Pairs
    repeats: np.ndarray
    floor: float
    uses: np.ndarray
    strangers: Strangers

    @cached_property
    def tally(self) -> ScoreCounts:
        """Of the trials from the floor up."""
        scores, places = np.unique(self.pairs.scores, return_inverse=True)
        at_least = np.bincount(places, self.repeats)[::-1].cumsum()[::-1].astype(int)
        total = int(self.strangers.counts(self.uses)[0].sum())
        return ScoreCounts(scores.astype(float), at_least, total)

    def fmr(self, threshold: float) -> float:
        """At a threshold that is not under the floor."""
        return int(self.tally.count(threshold)) / self.tally.total

    def fmr_among(self, threshold: float, chosen: np.ndarray) -> float:
        """The same, of the trials in which both images are `chosen`."""
        scores, references, probes = self.pairs
        matches = self.repeats[(scores >= threshold) & chosen[references] & chosen[probes]].sum()
        trials = self.strangers.counts(self.uses * chosen)[1][chosen].sum()
        return float(matches / trials) if trials else np.nan

    def influence(self, threshold: float, subject: np.ndarray) -> np.ndarray:
        """How far each subject moves the log of the FMR, as a reference's owner or an impostor."""
        matched, people = self.pairs.scores >= threshold, subject.max() + 1
        repeats, (_, *sides) = self.repeats[matched], self.pairs.take(matched)
        matches = sum(np.bincount(subject[side], repeats, people) for side in sides)
        trials = np.bincount(subject, sum(self.strangers.counts(self.uses)), people)
        return matches / max(1, repeats.sum()) - trials / self.tally.total * bool(repeats.sum())


def deep_enough(trials_down_to: Callable[[float], Trials], fmr: float) -> Trials:
    """Trials whose floor is under the threshold for `LOOSER` times this FMR."""
    share = 1.5 * LOOSER * fmr
    while True:
        trials = trials_down_to(min(1, share))
        found = trials.tally.count(trials.floor)
        if share >= 1 or found > allowed(min(1, LOOSER * fmr), trials.tally.total):
            return trials
        share *= 3
