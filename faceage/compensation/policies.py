"""Replay each history under a policy for its stored references.

A policy sees only the past, and a rejected attempt updates nothing. All histories take their first
step together, then their second, and so on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from faceage.compensation.evidence import Evidence
from faceage.compensation.impostors import Pairs, Scoring, Strangers, Trials
from faceage.matchers.contract import unit

Tail = Callable[[float], tuple[Pairs, float]]  # see `Strangers.tail`
ANNIVERSARY = 0.005  # years by which a calendar's N years may fall short of N times 365.25 days


class Replay(NamedTuple):
    """What a remedy made of the attempts at one threshold."""

    rejected: np.ndarray
    trials: Callable[[float], Trials]  # of the impostors, down to about this share of them
    fmr: Callable[[], float]  # at that threshold, however many trials reach it
    updates: float = 0  # of the stored references, for each enrollment
    stored: float = 1  # references at the end of a history


class Remedy(ABC):
    """One way to decide the attempts."""

    name: str
    every_years: float | None = None
    learns = False  # from its own decisions, so that its impostors depend on the threshold

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    @abstractmethod
    def replay(self, threshold: float) -> Replay:
        """Decide every attempt. The impostors are scored only when asked for."""

    def _per_history(self, marks: np.ndarray) -> float:
        return float(marks.sum() / self.evidence.is_last.sum())


def of_one_reference(
    strangers: Strangers, tail: Tail, uses: np.ndarray, threshold: float
) -> tuple[Callable[[float], Trials], Callable[[], float]]:
    """A replay's `trials` and `fmr`, where each attempt has one image as its reference."""

    def trials(share: float) -> Trials:
        pairs, floor = tail(share)
        pairs = pairs.take(uses[pairs.references] > 0)
        return Trials(pairs, uses[pairs.references], floor, uses, strangers)

    def fmr() -> float:
        matches = strangers.above(np.flatnonzero(uses), threshold)
        return (
            sum(uses[part.references].sum() for part in matches) / strangers.counts(uses)[0].sum()
        )

    return trials, fmr


class Policy(Remedy):
    """A remedy that stores images as they are. All such share one tail of impostor scores."""

    def __init__(self, evidence: Evidence, tail: Tail) -> None:
        super().__init__(evidence)
        self._tail = tail


class KeepFirst(Policy):
    """Do nothing."""

    name = "none"

    def replay(self, threshold: float) -> Replay:
        evidence = self.evidence
        impostors = of_one_reference(evidence.strangers, self._tail, evidence.uses, threshold)
        return Replay(~(evidence.scores >= threshold), *impostors)


class Replace(Policy):
    """An accepted image replaces a reference that is `every_years` old, or with None any."""

    learns = True

    def __init__(self, evidence: Evidence, tail: Tail, every_years: float | None = None) -> None:
        super().__init__(evidence, tail)
        self.name, self.every_years = "refresh" if every_years is None else "renew", every_years

    def replay(self, threshold: float) -> Replay:
        evidence, earlier = self.evidence, self.evidence.earlier
        lapse, due = (
            evidence.attempts["lapse_years"].to_numpy(),
            (self.every_years or 0) - ANNIVERSARY,
        )
        held = np.zeros(len(lapse), int)  # the reference's place in the history
        accepted, replaced = np.zeros((2, len(lapse)), bool)
        for step, rows in enumerate(evidence.by_step, 1):
            if step > 1:
                held[rows] = np.where(replaced[rows - 1], step - 1, held[rows - 1])
            stored_at = np.where(held[rows] > 0, lapse[rows - step + held[rows]], 0)
            accepted[rows] = earlier.scores[earlier.starts[rows] + held[rows]] >= threshold
            replaced[rows] = accepted[rows] & (lapse[rows] - stored_at >= due)
        uses = np.bincount(earlier.images[earlier.starts + held], minlength=len(evidence.uses))
        impostors = of_one_reference(evidence.strangers, self._tail, uses, threshold)
        return Replay(~accepted, *impostors, self._per_history(replaced))


class KeepAll(Policy):
    """Every accepted image is stored too, and the best of the scores counts."""

    name, learns = "keep_all", True

    def replay(self, threshold: float) -> Replay:
        evidence, earlier = self.evidence, self.evidence.earlier
        accepted = np.zeros(len(evidence.step) + 1, bool)
        accepted[-1] = True  # which is the enrollment's `source`
        for step, rows in enumerate(evidence.by_step, 1):
            own = earlier.starts[rows, None] + np.arange(step)
            matches = (earlier.scores[own] >= threshold) & accepted[earlier.source[own]]
            accepted[rows] = matches.any(axis=1)
        held = accepted[earlier.source]
        added = self._per_history(accepted[:-1])

        def trials(share: float) -> Trials:
            pairs, floor = self._tail(share)
            best = self._best_of_held(pairs, held)
            return Trials(
                best, np.ones(len(best.scores), "i4"), floor, evidence.uses, evidence.strangers
            )

        def fmr() -> float:
            pairs = Pairs.joined(evidence.strangers.above(evidence.references, threshold))
            trials = evidence.strangers.counts(evidence.uses)[0].sum()
            return len(self._best_of_held(pairs, held).scores) / trials

        return Replay(~accepted[:-1], trials, fmr, added, 1 + added)

    def _best_of_held(self, pairs: Pairs, held: np.ndarray) -> Pairs:
        """For each attempt and each impostor, the best score against the references then held."""
        evidence, earlier, images = self.evidence, self.evidence.earlier, len(self.evidence.uses)
        pairs = pairs.take(pairs.scores.argsort())
        # A pair is known by its rank, from 1, so that the larger number is the higher score.
        ranks = np.arange(1, len(pairs.scores) + 1, dtype="i4")
        table = sparse.csr_array((ranks, (pairs.references, pairs.probes)), (images, images))
        parts = []
        for rows, best in _running_best(evidence, table, held[earlier.starts + evidence.step - 1]):
            found = best.tocoo()
            owners = evidence.enrolls[rows].astype("i4")[found.row]
            parts.append(Pairs(pairs.scores[found.data - 1], owners, found.col))
        return Pairs.joined(iter(parts))


def _running_best(
    evidence: Evidence, table: sparse.csr_array, is_newest_held: np.ndarray
) -> list[tuple[np.ndarray, sparse.csr_array]]:
    """At each step, its attempts and the largest of the table's rows for what they hold."""
    first, *later = evidence.by_step
    steps = [(first, table[evidence.enrolls[first]])]
    for rows in later:
        before, best = steps[-1]
        newest = table[evidence.probes[rows - 1]].multiply(is_newest_held[rows, None]).tocsr()
        steps.append((rows, best[np.searchsorted(before, rows - 1)].maximum(newest)))
    return steps


class Average(Remedy):
    """The reference is the mean of the templates of the enrollment and of every accepted image.

    If the matcher ignores their length, as the cosine does, they are first made equally long.
    """

    name, learns = "average", True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        assert evidence.vectors
        self._vectors, self._matcher = evidence.vectors, evidence.vectors.matcher
        few = self._vectors.of(evidence.references[:8]).astype(np.float32)
        plain, doubled = (self._matcher.vectors(times * few)[0] for times in (1, 2))
        self._ignores_length = np.allclose(plain, doubled)

    def replay(self, threshold: float) -> Replay:
        evidence, matcher = self.evidence, self._matcher
        means = self._points(evidence.enrolls)  # the reference that each attempt meets
        accepted, sizes = np.zeros(len(means), bool), np.ones(len(means), np.float32)
        for step, rows in enumerate(evidence.by_step, 1):
            if step > 1:
                means[rows], sizes[rows] = means[rows - 1], sizes[rows - 1] + accepted[rows - 1]
                grown = rows[accepted[rows - 1]]
                change = self._points(evidence.probes[grown - 1]) - means[grown]
                means[grown] += (change.T / sizes[grown]).T
            if (scored := rows[~np.isnan(evidence.scores[rows])]).size:
                probes = matcher.vectors(self._vectors.of(evidence.probes[scored]))[1]
                products = np.vecdot(matcher.vectors(means[scored])[0], probes)
                accepted[scored] = matcher.score(products) >= threshold

        def block(attempts: np.ndarray, probes: np.ndarray) -> np.ndarray:
            return matcher.compare(means[attempts], self._vectors.of(probes))

        assert isinstance(evidence.strangers, Scoring)
        owner, attempts = evidence.subject[evidence.enrolls], np.arange(len(means))
        strangers = replace(evidence.strangers, block=block, owner=owner)

        def trials(share: float) -> Trials:
            pairs, floor = strangers.tail(attempts)(share)
            pairs = pairs._replace(references=evidence.enrolls[pairs.references])
            once = np.ones(len(pairs.scores), "i4")
            return Trials(pairs, once, floor, evidence.uses, evidence.strangers)

        def fmr() -> float:
            matches = sum(len(part.scores) for part in strangers.above(attempts, threshold))
            return matches / strangers.counts(evidence.uses)[0].sum()

        return Replay(~accepted, trials, fmr, self._per_history(accepted))

    def _points(self, images: np.ndarray) -> np.ndarray:
        """What is averaged, as a new array."""
        templates = self._vectors.of(images).astype(np.float32, copy=False)
        return unit(templates) if self._ignores_length else templates
