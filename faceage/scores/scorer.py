"""Score any rows of one set of templates against any others, the fastest way there is."""

from contextlib import suppress

import numpy as np

from faceage.devices import resolve_device
from faceage.matchers.contract import Matcher, OpaqueMatcher, VectorMatcher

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
        places = np.flatnonzero(~(scores < floor))
        return scores.ravel()[places], *np.divmod(places, scores.shape[1])

    def impostors_above(
        self, references: slice, probes: slice, floor: float, subjects: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Of `above`, the impostor pairs, with positions among all the templates.

        `subjects` has a number for each template. If order does not matter, a pair comes once.
        """
        scores, rows, columns = self.above(references, probes, floor)
        rows, columns = rows + references.start, columns + probes.start
        keep = self._are_impostors(rows, columns, subjects)
        return scores[keep], rows[keep], columns[keep]

    def _are_impostors(
        self, rows: np.ndarray, columns: np.ndarray, subjects: np.ndarray
    ) -> np.ndarray:
        different = subjects[rows] != subjects[columns]
        return different & (rows < columns) if self.symmetric else different


class RememberingScorer(Scorer):
    """For a matcher that compares one pair at a time: asks it only for what is needed, and once."""

    most_images = 10_000  # whose scores take 500 MB

    def __init__(self, matcher: Matcher, templates: np.ndarray) -> None:
        super().__init__(matcher, templates)
        self._positions, shape = np.arange(len(templates)), (len(templates), len(templates))
        self._scores, self._known = np.zeros(shape, np.float32), np.zeros(shape, bool)

    def block(self, references: Rows, probes: Rows) -> np.ndarray:
        columns = self._positions[probes]
        return np.array([self._row(row, columns) for row in self._positions[references]])

    def impostors_above(
        self, references: slice, probes: slice, floor: float, subjects: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        parts, offered = [], self._positions[probes]
        for row in self._positions[references]:
            columns = offered[self._are_impostors(row, offered, subjects)]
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


WORTH_TORCH = 1 << 38  # images squared, times dimensions: enough work to repay importing torch


def scorer(matcher: Matcher, templates: np.ndarray, device: str = "cpu") -> Scorer:
    """The fastest scorer that suits this matcher and this many templates."""
    if isinstance(matcher, OpaqueMatcher) and len(templates) <= RememberingScorer.most_images:
        return RememberingScorer(matcher, templates)
    if not isinstance(matcher, VectorMatcher):
        return Scorer(matcher, templates)
    if len(templates) * templates.size >= WORTH_TORCH:
        from faceage.scores.screening import ScreeningScorer, can_screen

        if can_screen(device := resolve_device(device)):
            with suppress(RuntimeError):  # the vectors do not fit in the device's memory
                return ScreeningScorer(matcher, templates, device)
    return VectorScorer(matcher, templates)
