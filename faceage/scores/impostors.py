"""Reduce any number of impostor scores to what a study needs, in one pass and little memory.

A sample says roughly where the thresholds lie. One pass over all the pairs then counts every
score above a floor somewhat below them, so the thresholds are exact whatever the sample was.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import neg
from typing import Protocol

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.scores.tail import ScoreCounter, ScoreCounts, Scored, SubjectCounter, Tail, allowed

SAMPLE = 1 << 22  # scores
GRID_STEPS = 48  # scores at which each subject's false matches are counted

GroupKey = tuple[str, str]  # such as ("gender", "female")


class ImpostorSource(Protocol):
    """Impostor scores that can be gone through more than once."""

    @property
    def pairs(self) -> int:
        """The number of scores."""

    @property
    def subjects(self) -> pd.Index | None:
        """The sorted IDs that the subjects' numbers stand for, if they are known."""

    def pairs_within(self, groups: np.ndarray) -> np.ndarray:
        """For masks (K, subjects), each member's number of pairs with other members."""

    def sample(self) -> np.ndarray:
        """All the scores if there are at most `SAMPLE`, and otherwise about so many."""

    def above(self, floor: float) -> Iterator[Scored]:
        """Every score that is at least the floor, or NaN."""


@dataclass(frozen=True)
class Impostors:
    """The exact tail, the tails of pairs within each group, and a sample for the bulk."""

    tail: Tail
    groups: dict[GroupKey, Tail]
    sample: ScoreCounts
    subjects: pd.Index | None

    @property
    def pairs(self) -> int:
        """The number of scores."""
        return self.tail.tally.total

    def fmr(self, thresholds: np.ndarray) -> np.ndarray:
        """The FMR at each threshold: exact in the tail, and from the sample below it."""
        tail = self.tail.tally
        exact = tail.count(thresholds) / tail.total
        rough = np.maximum(exact, self.sample.count(thresholds) / self.sample.total)
        return np.where(thresholds >= tail.scores[0], exact, rough)


def summarize(
    source: ImpostorSource,
    fmr: float,
    members: Mapping[GroupKey, pd.Index] | None = None,
    lowest: float = np.inf,
) -> Impostors:
    """Count the tail far enough for any FMR up to `fmr`, and for thresholds down to `lowest`.

    `members` has the subjects of each group whose own pairs are to be counted too.
    """
    scores = source.sample()
    _require_finite(scores)
    sample = ScoreCounts.of(scores)
    groups: dict[GroupKey, np.ndarray] = {}
    if source.subjects is not None and members:
        groups = {key: source.subjects.isin(subjects) for key, subjects in members.items()}

    # The tail must also hold the thresholds of resampled subjects, whose FMR differs from `fmr` by
    # a factor with a log in proportion to 1 / sqrt(subjects). The constants are generous margins:
    # 5 times the FMR for 100 subjects, 1.8 times for 1,000, and at most 10 times, to bound memory.
    people = np.inf if source.subjects is None else len(source.subjects)
    reach = fmr * min(10, 1.1 * np.exp(15 / np.sqrt(people)))
    reach = max(reach, float(sample.count(lowest)) / sample.total)
    while True:
        grid = _grid(sample, reach)
        grid = np.union1d(grid, [lowest]) if lowest < grid[0] else grid
        tail, *within = _count(source, grid, list(groups.values()))
        if grid[0] == -np.inf or tail.tally.count(grid[0]) > allowed(fmr, source.pairs):
            return Impostors(tail, dict(zip(groups, within, strict=True)), sample, source.subjects)
        # The sample misled us, so count again from further down.
        reach = max(4 * reach, 4 / sample.total)


def _grid(sample: ScoreCounts, rate: float) -> np.ndarray:
    """Scores at FMRs in equal ratios from a safe margin above `rate`, and on past the sample."""
    # The sample's count at a score is about Poisson, so this is 4 SDs above it.
    count = rate * sample.total + 4 * np.sqrt(rate * sample.total) + 4
    ranks = np.geomspace(min(count, sample.total), 1, GRID_STEPS)
    grid = sample.scores[
        [bisect_right(sample.at_least, -(rank // 1), key=neg) - 1 for rank in ranks]
    ]
    beyond = grid[-1] + (grid[-1] - grid[0]) * np.linspace(0, 1, GRID_STEPS // 4)
    floor = [-np.inf] if count >= sample.total else []
    return np.unique([*grid, *beyond, *floor])


def _count(source: ImpostorSource, grid: np.ndarray, groups: list[np.ndarray]) -> list[Tail]:
    """The tail of all pairs, then that of each group."""
    if source.subjects is None:
        tally = ScoreCounter()
        for part in source.above(grid[0]):
            tally.add(part.scores)
        return [Tail(tally.finish(source.pairs), None)]

    masks = np.array([np.ones(len(source.subjects), bool), *groups])
    pairs = source.pairs_within(masks)
    counters = [(ScoreCounter(), SubjectCounter(grid, own)) for own in pairs]
    for scores, first, second in source.above(grid[0]):
        assert first is not None and second is not None
        _require_finite(scores)
        steps = np.searchsorted(grid, scores, side="right") - 1
        for mask, (tally, by_subject) in zip(masks, counters, strict=True):
            inside = slice(None) if mask.all() else np.flatnonzero(mask[first] & mask[second])
            own = scores[inside]
            tally.add(own)
            by_subject.add(own, steps[inside], first[inside], second[inside])
    return [
        Tail(tally.finish(int(own.sum()) // 2), by_subject.finish())
        for own, (tally, by_subject) in zip(pairs, counters, strict=True)
    ]


def _require_finite(scores: np.ndarray) -> None:
    require(np.isfinite(scores).all(), "The matcher gave scores that are NaN or infinite.")
