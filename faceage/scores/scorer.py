"""Score any rows of one set of templates against any others, the fastest way there is."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from faceage.devices import resolve_device
from faceage.matchers.contract import Matcher, OpaqueMatcher, VectorMatcher

Rows = slice | np.ndarray
Block = tuple[slice, slice]  # of references and of probes, in a scorer's `order`
Pairs = tuple[np.ndarray, ...]  # scores, and the positions of their references and probes


class Scorer:
    """Works with any matcher, through its own comparison.

    All pairs are gone through in blocks of the templates' `order`, which is the scorer's to choose.
    """

    block_size = 2048  # images along each side of a block of pairs

    def __init__(self, matcher: Matcher, templates: np.ndarray) -> None:
        self.symmetric, self.order = matcher.symmetric, np.arange(len(templates))
        self._compare, self._references, self._probes = matcher.compare, templates, templates

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        """The float32 scores, a row per reference."""
        scores = self._compare(self._references[references], self._probes[probes])
        return np.asarray(scores, np.float32)

    def ranks(self, gallery: np.ndarray, probes: np.ndarray, mates: np.ndarray) -> Pairs:
        """Each probe's rank and its best other score. `mates` are positions in the gallery."""
        return ranks_among(self.block(gallery, probes), mates, np)

    def above(self, references: slice, probes: slice, floor: float) -> Pairs:
        """A block's scores that reach the floor or are NaN, with their rows and columns in it."""
        scores = self.block(self.order[references], self.order[probes])
        places = np.flatnonzero(~(scores < floor))
        return scores.ravel()[places], *np.divmod(places, scores.shape[1])

    def impostors_above(self, block: Block, floor: float, subjects: np.ndarray) -> Pairs:
        """Of `above`, the impostor pairs, with positions among all the templates.

        `subjects` has a number for each template. In a symmetric matcher, a pair comes once.
        """
        references, probes = block
        scores, rows, columns = self.above(references, probes, floor)
        first, second = self.order[references][rows], self.order[probes][columns]
        keep = subjects[first] != subjects[second]
        if self.symmetric:
            keep &= (references != probes) | (rows < columns)
            first, second = np.minimum(first, second), np.maximum(first, second)
        return scores[keep], first[keep], second[keep]

    def each(self, function: Callable[[Block], Pairs], blocks: list[Block]) -> Iterator[Pairs]:
        """The pairs that the function gives for each block."""
        return map(function, blocks)


def ranks_among(scores: Any, mates: Any, library: Any) -> Pairs:
    """`Scorer.ranks` from a block of scores, which it spoils. The library is numpy or torch."""
    own = mates, library.arange(len(mates), device=scores.device)
    mate, scores[own] = scores[own], -np.inf
    return 1 + (scores >= mate).sum(0), library.amax(scores, 0)


class RememberingScorer(Scorer):
    """For a matcher that compares one pair at a time: asks it only for what is needed, and once."""

    most_images = 10_000  # whose scores take 500 MB

    def __init__(self, matcher: Matcher, templates: np.ndarray) -> None:
        super().__init__(matcher, templates)
        shape = len(templates), len(templates)
        self._scores, self._known = np.zeros(shape, np.float32), np.zeros(shape, bool)

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        columns = self.order[probes]
        return np.array([self._row(row, columns) for row in self.order[references]])

    def impostors_above(self, block: Block, floor: float, subjects: np.ndarray) -> Pairs:
        references, probes = (self.order[side] for side in block)
        parts = []
        for row in references:
            is_new = (row < probes) | (not self.symmetric)
            columns = probes[is_new & (subjects[probes] != subjects[row])]
            scores = self._row(row, columns)
            keep = ~(scores < floor)
            parts.append((scores[keep], np.full(keep.sum(), row), columns[keep]))
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _row(self, row: int, columns: np.ndarray) -> np.ndarray:
        new = columns[~self._known[row, columns]]
        if len(new):
            scores = super().block(slice(row, row + 1), new)[0]
            self._scores[row, new], self._known[row, new] = scores, True
            if self.symmetric:
                self._scores[new, row], self._known[new, row] = scores, True
        return self._scores[row, columns]


class VectorScorer(Scorer):
    """Makes a vector matcher's vectors once, so that a block is one matrix product."""

    def __init__(self, matcher: VectorMatcher, templates: np.ndarray) -> None:
        super().__init__(matcher, templates)
        self._references, self._probes = matcher.vectors(templates)
        self._compare = lambda references, probes: matcher.score(references @ probes.T)


WORTH_SCREENING = 1 << 34  # images squared, times dimensions


def scorer(matcher: Matcher, templates: np.ndarray, device: str = "cpu") -> Scorer:
    """The fastest scorer that suits this matcher and this many templates."""
    if isinstance(matcher, OpaqueMatcher) and len(templates) <= RememberingScorer.most_images:
        return RememberingScorer(matcher, templates)
    if not isinstance(matcher, VectorMatcher):
        return Scorer(matcher, templates)
    if len(templates) * templates.size >= WORTH_SCREENING:
        from faceage.scores.screening import ScreeningScorer, can_screen

        if can_screen(device := resolve_device(device)):
            with suppress(RuntimeError):  # the vectors do not fit in the device's memory
                return ScreeningScorer(matcher, templates, device)
    return VectorScorer(matcher, templates)
