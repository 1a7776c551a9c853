"""Score any rows of one set of templates against any others."""

import numpy as np

from faceage.matchers.contract import Matcher, VectorMatcher

Rows = slice | np.ndarray


class Scorer:
    """Works with any matcher, through its own comparison."""

    block_size = 2048  # images along each side of a block of pairs

    def __init__(self, matcher: Matcher, templates: np.ndarray) -> None:
        self.symmetric = matcher.symmetric
        self._compare, self._references, self._probes = matcher.compare, templates, templates

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        """The float32 scores, a row per reference."""
        scores = self._compare(self._references[references], self._probes[probes])
        return np.asarray(scores, np.float32)

    def above(self, references: slice, probes: slice, floor: float) -> tuple[np.ndarray, ...]:
        """A block's scores that reach the floor or are NaN, with their rows and columns in it."""
        scores = self.block(references, probes)
        found = np.flatnonzero(~(scores < floor))
        return scores.ravel()[found], *np.divmod(found, scores.shape[1])


class VectorScorer(Scorer):
    """Makes a vector matcher's vectors once, so that a block is one matrix product."""

    def __init__(self, matcher: VectorMatcher, templates: np.ndarray) -> None:
        super().__init__(matcher, templates)
        self._references, self._probes = matcher.vectors(templates)
        self._compare = lambda references, probes: matcher.score(references @ probes.T)
