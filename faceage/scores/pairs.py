"""The sources of impostor scores: all pairs of templates, or another system's stored scores."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from tempfile import SpooledTemporaryFile

import numpy as np
import pandas as pd

from faceage.progress import working
from faceage.scores.impostors import SAMPLE
from faceage.scores.scorer import Pairs, Scorer
from faceage.scores.search import Search
from faceage.scores.tail import Scored

SUBJECTS = ["enroll_subject", "probe_subject"]
PAIRS_AT_ONCE = 1 << 16  # that are passed on to be counted
MOST_HELD = 500_000_000  # bytes of stored impostors, which take 16 a pair


class AllPairs:
    """An `ImpostorSource` that computes its scores: each pair once, or twice if order matters.

    A `search` is shown the scores too.
    """

    def __init__(self, subjects: pd.Series, scorer: Scorer, search: Search | None = None) -> None:
        self._search = search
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
        if self._search:
            self._search.start(floor)
        for scores, references, probes in self.images_above(floor):
            if self._search:
                self._search.add(scores, references, probes)
            yield Scored(scores, self._subject[references], self._subject[probes])

    def images_above(self, floor: float) -> Iterator[Pairs]:
        """Scores that reach the floor, with the positions of their reference and probe images."""
        size = self._scorer.block_size
        parts = [slice(start, start + size) for start in range(0, len(self._subject), size)]
        people = [set(self._subject[self._scorer.order[part]].tolist()) for part in parts]
        blocks = [
            (parts[row], parts[column])
            for row in range(len(parts))
            for column in range(row if self._scorer.symmetric else 0, len(parts))
            if len(people[row]) > 1 or people[row] != people[column]  # or it has no impostor pair
        ]
        quick = len(self._subject) < 20_000  # too soon over for a progress bar
        with working("Scoring impostor pairs", len(blocks), quiet=quick) as advance:
            score = partial(self._scorer.impostors_above, floor=floor, subjects=self._subject)
            waiting: list[Pairs] = []
            held = 0
            for done, pairs in enumerate(self._scorer.each(score, blocks), 1):
                waiting.append(pairs)
                held += len(pairs[0])
                if held >= PAIRS_AT_ONCE or done == len(blocks):
                    yield tuple(map(np.concatenate, zip(*waiting, strict=True)))
                    waiting, held = [], 0
                advance(1)


class StoredImpostors:
    """An `ImpostorSource` over chunks with `score`, and perhaps the two `SUBJECTS` of each row.

    The chunks are read once, and kept as numbers: in memory or, if many, in a temporary file.
    `again` gives the chunks once more, with those of the named columns that they have.
    """

    def __init__(
        self,
        chunks: Iterable[pd.DataFrame],
        again: Callable[..., Iterable[pd.DataFrame]] | None = None,
    ) -> None:
        self._again, self._file = again, SpooledTemporaryFile(MOST_HELD)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._sizes: list[int] = []
        names, self._ends = pd.Index([]), np.empty(0)
        for rows in filter(len, chunks):
            scores = rows["score"].to_numpy(float)
            self._sizes.append(len(scores))
            self._ends = np.r_[self._ends, scores.min(), scores.max()]
            self._file.write(scores.tobytes())
            for side in SUBJECTS if set(SUBJECTS) <= set(rows) else []:
                coded = rows[side].astype("category").cat
                is_used = np.bincount(coded.codes, minlength=len(coded.categories)) > 0
                new = coded.categories[is_used & (names.get_indexer(coded.categories) < 0)]
                names = names.append(new) if len(names) else new
                self._file.write(names.get_indexer(coded.categories).astype(np.int32)[coded.codes])
        self.pairs = sum(self._sizes)
        self.subjects = names.sort_values() if len(names) else None
        self._places = np.argsort(names.argsort())  # of each name among the sorted ones

    def sample(self) -> np.ndarray:
        return self._sample

    @cached_property
    def _sample(self) -> np.ndarray:
        rng, share = np.random.default_rng(0), SAMPLE / max(1, self.pairs)
        return np.concatenate(
            [scores[rng.random(len(scores)) < share] for scores, *_ in self._parts()]
        )

    def unsampled_ends(self) -> np.ndarray:
        """Each chunk's lowest and highest score, if it is beyond the sample's."""
        return self._ends[(self._ends < self._sample.min()) | (self._ends > self._sample.max())]

    def is_repeated(self) -> bool:
        """Whether the rows are one list several times over.

        That changes no rate. It narrows the intervals, which past `SAMPLE` rows no longer shows.
        """
        if self.pairs > SAMPLE or len(np.unique(self._sample[:1000])) < 10:
            return False
        columns = [np.concatenate(parts) for parts in zip(*self._parts(), strict=True)]
        return any(
            all(
                (column.reshape(copies, -1) == column[: self.pairs // copies]).all()
                for column in columns
            )
            for copies in (2, 3, 5)
            if self.pairs % copies == 0
        )

    def above(self, floor: float) -> Iterator[Scored]:
        for scores, *sides in self._parts():
            kept = np.flatnonzero(scores >= floor)
            yield Scored(scores[kept], *(self._places[side[kept]] for side in sides))

    def pairs_within(self, groups: np.ndarray) -> np.ndarray:
        # Subjects who are in just the same groups are of one kind, and kinds are few.
        kinds, kind = np.unique(groups[:, self._places], axis=1, return_inverse=True)
        met = np.zeros((len(kind), kinds.shape[1]), int)
        for _, first, second in self._parts():
            for own, other in ((first, second), (second, first)):
                np.add.at(met.reshape(-1), own * np.int64(kinds.shape[1]) + kind.take(other), 1)
        return groups * (met @ kinds.T.astype(int))[np.argsort(self._places)].T

    def _parts(self) -> Iterator[list[np.ndarray]]:
        """Each chunk's scores and subjects, who are numbered in the order that they were seen."""
        types = [np.dtype(float), *[np.dtype(np.int32)] * (0 if self.subjects is None else 2)]
        self._file.seek(0)
        for size in self._sizes:
            yield [np.frombuffer(self._file.read(size * kind.itemsize), kind) for kind in types]

    def table(self, *columns: str) -> pd.DataFrame:
        """All the rows, with their subjects and those of these columns that they have."""
        assert self._again
        wanted = ["score", *SUBJECTS, *columns]
        return pd.concat((rows.filter(wanted) for rows in self._again(*columns)), ignore_index=True)

    def search(self, genuine: pd.DataFrame) -> pd.DataFrame:
        """The columns of `Search.finish`, with the same rule for ties.

        There are none unless each probe met one template of every enrolled subject.
        """
        needed = len(genuine) * (genuine["subject"].nunique() - 1)
        if (
            "probe_key" not in genuine
            or self.subjects is None
            or not self._again
            or self.pairs < needed
        ):
            return pd.DataFrame()
        probes = pd.MultiIndex.from_frame(genuine[["subject", "probe_key"]])
        if probes.has_duplicates:
            return pd.DataFrame()
        mates, best = genuine["score"].to_numpy(), np.full(len(genuine), -np.inf)
        rank, rivals = np.ones(len(genuine), int), np.zeros(len(genuine), int)
        gallery = set(genuine["subject"])
        for rows in self._again("probe_key"):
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
