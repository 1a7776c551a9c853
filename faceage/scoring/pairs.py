"""Every pair of images of different subjects, a block at a time."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from faceage.progress import working
from faceage.scoring.impostors import SAMPLE
from faceage.scoring.scorer import Scorer
from faceage.scoring.tail import Scored


class AllPairs:
    """An impostor source that computes its scores: each pair once, or twice if order matters."""

    def __init__(self, subjects: pd.Series, scorer: Scorer) -> None:
        self._subject, self.subjects = pd.factorize(subjects, sort=True)
        self._scorer, self._orders = scorer, 1 if scorer.symmetric else 2
        self.pairs = int(self.pairs_within(np.ones((1, len(self.subjects)), bool)).sum()) // 2

    def pairs_within(self, groups: np.ndarray) -> np.ndarray:
        images = groups * np.bincount(self._subject)
        return self._orders * images * (images.sum(axis=1, keepdims=True) - images)

    def sample(self) -> np.ndarray:
        if self.pairs <= SAMPLE:
            return np.concatenate([part.scores for part in self.above(-np.inf)])
        # Small blocks of shuffled images let every image count equally in the sample.
        order = np.random.default_rng(0).permutation(len(self._subject))
        parts = []
        for chunk in np.array_split(order, 1 + len(order) ** 2 // (4 * SAMPLE)):
            rows, columns = np.array_split(chunk, 2)
            different = self._subject[rows, None] != self._subject[columns]
            parts.append(self._scorer.block(rows, columns)[different])
        return np.concatenate(parts)

    def above(self, floor: float) -> Iterator[Scored]:
        for scores, references, probes in self.images_above(floor):
            yield Scored(scores, self._subject[references], self._subject[probes])

    def images_above(self, floor: float) -> Iterator[tuple[np.ndarray, ...]]:
        """Scores that reach the floor, with the positions of their reference and probe images."""
        size = self._scorer.block_size
        parts = [slice(start, start + size) for start in range(0, len(self._subject), size)]
        people = [set(self._subject[part].tolist()) for part in parts]
        blocks = [
            (parts[row], parts[column])
            for row in range(len(parts))
            for column in range(row if self._scorer.symmetric else 0, len(parts))
            if len(people[row]) > 1 or people[row] != people[column]  # or it has no impostor pair
        ]
        with working("Scoring impostor pairs", len(blocks), quiet=len(blocks) < 50) as advance:
            for references, probes in blocks:
                yield self._scorer.impostors_above(references, probes, floor, self._subject)
                advance(1)
