"""The sources of impostor scores: all pairs of templates, or another system's stored scores."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from faceage.progress import working
from faceage.scores.impostors import SAMPLE
from faceage.scores.scorer import Scorer
from faceage.scores.tail import Scored

SUBJECTS = ["enroll_subject", "probe_subject"]


class AllPairs:
    """An `ImpostorSource` that computes its scores: each pair once, or twice if order matters."""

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
        # Small blocks of shuffled images let every image count equally in the sample. Each chunk
        # is half references and half probes, so k chunks of n images hold n^2 / 4k pairs.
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
        quick = len(blocks) < 50  # too soon over for a progress bar
        with working("Scoring impostor pairs", len(blocks), quiet=quick) as advance:
            for references, probes in blocks:
                yield self._scorer.impostors_above(references, probes, floor, self._subject)
                advance(1)


class StoredImpostors:
    """An `ImpostorSource` over chunks with `score`, and perhaps the two `SUBJECTS` of each row."""

    def __init__(self, chunks: Callable[[], Iterable[pd.DataFrame]]) -> None:
        self._chunks, self.pairs = chunks, 0
        names: set[str] = set()
        rng, self._sample, keys = np.random.default_rng(0), np.empty(0), np.empty(0)
        self._ends = np.empty(0)
        for rows in self._chunks():
            self.pairs += len(rows)
            self._ends = np.r_[self._ends, rows["score"].agg(["min", "max"]).dropna()]
            if set(SUBJECTS) <= set(rows):
                names.update(*(rows[name].unique() for name in SUBJECTS))
            # The rows with the lowest random keys are an even sample of a stream of any length.
            self._sample = np.concatenate([self._sample, rows["score"]])
            keys = np.concatenate([keys, rng.random(len(rows))])
            kept = keys < SAMPLE / max(1, self.pairs)
            self._sample, keys = self._sample[kept], keys[kept]
        self.subjects = pd.Index(sorted(names)) if names else None

    def sample(self) -> np.ndarray:
        return self._sample

    def unsampled_ends(self) -> np.ndarray:
        """Each chunk's lowest and highest score, unless the sample has it."""
        return np.setdiff1d(self._ends, self._sample)

    def above(self, floor: float) -> Iterator[Scored]:
        for rows in self._chunks():
            rows = rows[rows["score"] >= floor]
            if self.subjects is None:
                yield Scored(rows["score"].to_numpy())
            else:
                first, second = (self.subjects.get_indexer(rows[name]) for name in SUBJECTS)
                yield Scored(rows["score"].to_numpy(), first, second)

    def pairs_within(self, groups: np.ndarray) -> np.ndarray:
        # Subjects who are in just the same groups are of one kind, and kinds are few.
        kinds, kind = np.unique(groups, axis=1, return_inverse=True)
        met = sparse.csr_array((groups.shape[1], kinds.shape[1]), dtype=int)
        for _, first, second in self.above(-np.inf):
            assert first is not None and second is not None
            places = np.r_[first, second], kind[np.r_[second, first]]
            met += sparse.csr_array((np.ones(2 * len(first), int), places), met.shape)
        return groups * (met @ kinds.T.astype(int)).T

    def search(self, genuine: pd.DataFrame) -> pd.DataFrame:
        """The columns of `scores.genuine.search`, with the same rule for ties.

        There are none unless each probe met one template of every enrolled subject.
        """
        if "probe_key" not in genuine or self.subjects is None:
            return pd.DataFrame()
        probes = pd.MultiIndex.from_frame(genuine[["subject", "probe_key"]])
        if probes.has_duplicates:
            return pd.DataFrame()
        mates, best = genuine["score"].to_numpy(), np.full(len(genuine), -np.inf)
        rank, rivals = np.ones(len(genuine), int), np.zeros(len(genuine), int)
        gallery = set(genuine["subject"])
        for rows in self._chunks():
            if "probe_key" not in rows:
                return pd.DataFrame()
            probe = probes.get_indexer(
                pd.MultiIndex.from_frame(rows[["probe_subject", "probe_key"]])
            )
            probe, scores = probe[probe >= 0], rows["score"].to_numpy()[probe >= 0]
            np.maximum.at(best, probe, scores)
            np.add.at(rank, probe, scores >= mates[probe])
            np.add.at(rivals, probe, 1)
        if np.any(rivals != len(gallery) - 1):
            return pd.DataFrame()
        return pd.DataFrame(
            {"rank": rank, "best_impostor": best, "gallery": len(gallery)}, genuine.index
        )
