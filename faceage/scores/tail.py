"""The exact upper tail of the impostor scores, and the thresholds that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

FIRM = 30  # Doddington's rule of 30: a threshold that rests on fewer pairs of subjects is rough
MERGE_EVERY = 1 << 24  # scores


class Scored(NamedTuple):
    """Impostor scores, and the numbers of the two subjects in each, where they are known."""

    scores: np.ndarray
    first: np.ndarray | None = None
    second: np.ndarray | None = None


def allowed(rate: float, total: int) -> int:
    """The most errors out of `total` within the rate, without floating-point error."""
    return int(Fraction(str(rate)) * total)


@dataclass(frozen=True)
class ScoreCounts:
    """The distinct highest scores out of `total`, ascending, and how many are at least each."""

    scores: np.ndarray
    at_least: np.ndarray
    total: int

    @classmethod
    def of(cls, scores: np.ndarray) -> "ScoreCounts":
        """The counts of all these scores."""
        ordered = np.sort(scores)
        firsts = np.flatnonzero(np.r_[len(scores) > 0, ordered[1:] != ordered[:-1]])
        distinct = ordered[firsts].astype(float)
        return cls(distinct, np.subtract(len(scores), firsts, out=firsts), len(scores))

    def count(self, threshold: float | np.ndarray) -> np.ndarray:
        """How many scores are accepted, that is, at least the threshold."""
        at = np.searchsorted(self.scores, threshold)
        if not len(self.scores):
            return np.zeros_like(at)
        return np.where(at < len(self.scores), self.at_least.take(at, mode="clip"), 0)

    def threshold(self, rate: float) -> float | None:
        """The lowest score that accepts at most this share, ties included; None if none does."""
        at = np.count_nonzero(self.at_least > allowed(rate, self.total))
        return float(self.scores[at]) if at < len(self.scores) else None

    def take(self, places: np.ndarray) -> "ScoreCounts":
        """The scores at these places, each once. A place past the end is skipped."""
        places = np.unique(places[places < len(self.scores)])
        return ScoreCounts(self.scores[places], self.at_least[places], self.total)

    def thinned(self, most: int, kept: Sequence[float] = ()) -> "ScoreCounts":
        """Scores at ranks in equal ratios (so all the rarest), and those that `kept` needs."""
        ranks = np.geomspace(1, max(1, len(self.scores)), most).round().astype(int)
        spread = (len(self.scores) - ranks).clip(0)
        return self.take(np.concatenate([spread, np.searchsorted(self.scores, kept)]))

    def joined(self, other: "ScoreCounts") -> "ScoreCounts":
        """The scores of two selections from the same counts."""
        scores, first = np.unique(np.r_[self.scores, other.scores], return_index=True)
        return ScoreCounts(scores, np.r_[self.at_least, other.at_least][first], self.total)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The score closest to each value."""
        upper = np.searchsorted(self.scores, values)
        below, above = (self.scores.take(upper - step, mode="clip") for step in (1, 0))
        return np.where(values - below < above - values, below, above)


@dataclass(frozen=True)
class SubjectCounts:
    """Each subject's impostor pairs, and their false matches at each score on a grid."""

    members: np.ndarray  # (n,), the subjects' numbers
    pairs: np.ndarray  # (n,)
    grid: np.ndarray  # (G,), ascending
    matches: np.ndarray  # (n, G)
    firm_up_to: float  # the highest threshold at which `FIRM` pairs of subjects match


@dataclass(frozen=True)
class Tail:
    """Every impostor score from the grid's lowest up."""

    tally: ScoreCounts
    by_subject: SubjectCounts | None

    def is_rough(self, threshold: float) -> bool:
        """Whether fewer than `FIRM` pairs of subjects, or of images, match at the threshold."""
        if self.by_subject is None:
            return bool(self.tally.count(threshold) < FIRM)
        return threshold > self.by_subject.firm_up_to


class ScoreCounter:
    """Builds `ScoreCounts` from a stream, holding each distinct score once however many tie."""

    def __init__(self) -> None:
        self._counts = ScoreCounts.of(np.empty(0))
        self._waiting: list[np.ndarray] = []
        self._size = 0

    def add(self, scores: np.ndarray) -> None:
        """Count these scores."""
        self._waiting.append(scores)
        self._size += len(scores)
        if self._size > max(MERGE_EVERY, len(self._counts.scores)):
            self._merge()

    def finish(self, total: int) -> ScoreCounts:
        """The counts, of scores that are the highest out of `total`."""
        self._merge()
        return replace(self._counts, total=total)

    def _merge(self) -> None:
        if self._waiting:
            old, new = self._counts, ScoreCounts.of(np.concatenate(self._waiting))
            if old.total:
                scores = np.union1d(old.scores, new.scores)
                new = ScoreCounts(
                    scores, old.count(scores) + new.count(scores), old.total + new.total
                )
            self._counts, self._waiting, self._size = new, [], 0


class SubjectCounter:
    """Builds `SubjectCounts` for the subjects who have `pairs`, from a stream of their scores."""

    def __init__(self, grid: np.ndarray, pairs: np.ndarray) -> None:
        self._grid, self._members = grid, np.flatnonzero(pairs)
        self._pairs, self._row = pairs[self._members], np.cumsum(pairs > 0) - 1
        self._bins = np.zeros(len(self._members) * len(grid), int)
        self._best, self._couples = np.empty(0), np.empty(0, int)

    def add(
        self, scores: np.ndarray, steps: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> None:
        """Count scores for both their subjects. `steps` are their places on the grid."""
        for subject in (first, second):
            np.add.at(self._bins, self._row[subject] * len(self._grid) + steps, 1)

        # Keep the best score of each of the `FIRM` best pairs of subjects.
        if (new := scores > self._firm_up_to()).any():
            low, high = np.sort([first[new], second[new]], axis=0)
            couples = np.concatenate([self._couples, low * len(self._row) + high])
            best = np.concatenate([self._best, scores[new]])
            order = np.argsort(-best)
            keep = order[np.sort(np.unique(couples[order], return_index=True)[1])[:FIRM]]
            self._best, self._couples = best[keep], couples[keep]

    def finish(self) -> SubjectCounts:
        """The counts of all the scores added."""
        matches = self._bins.reshape(-1, len(self._grid))[:, ::-1].cumsum(axis=1)[:, ::-1]
        return SubjectCounts(self._members, self._pairs, self._grid, matches, self._firm_up_to())

    def _firm_up_to(self) -> float:
        return float(self._best[-1]) if len(self._best) == FIRM else -np.inf
