"""Impostor scores that someone else computed, streamed from their file."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pandas as pd

from faceage.data.score_files import SUBJECTS
from faceage.scoring.impostors import SAMPLE
from faceage.scoring.tail import Scored


class StoredImpostors:
    """An impostor source over chunks with `score`, and perhaps the two subjects of each row."""

    def __init__(self, chunks: Callable[[], Iterable[pd.DataFrame]]) -> None:
        self._chunks, self.pairs = chunks, 0
        names: set[str] = set()
        rng, self._sample, keys = np.random.default_rng(0), np.empty(0), np.empty(0)
        for rows in self._rows():
            self.pairs += len(rows)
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

    def above(self, floor: float) -> Iterator[Scored]:
        for rows in self._rows():
            rows = rows[rows["score"] >= floor]
            if self.subjects is None:
                yield Scored(rows["score"].to_numpy())
            else:
                first, second = (self.subjects.get_indexer(rows[name]) for name in SUBJECTS)
                yield Scored(rows["score"].to_numpy(), first, second)

    def pairs_within(self, groups: np.ndarray) -> np.ndarray:
        pairs = np.zeros(groups.shape, int)
        for _, first, second in self.above(-np.inf):
            assert first is not None and second is not None
            for counts, mask in zip(pairs, groups, strict=True):
                inside = mask[first] & mask[second]
                counts += np.bincount(np.r_[first[inside], second[inside]], minlength=len(mask))
        return pairs

    def search(self, genuine: pd.DataFrame) -> pd.DataFrame:
        """`rank` and `best_impostor`, if each probe met one template of every enrolled subject."""
        if "probe_key" not in genuine or self.subjects is None:
            return pd.DataFrame()
        probes = pd.MultiIndex.from_frame(genuine[["subject", "probe_key"]])
        if probes.has_duplicates:
            return pd.DataFrame()
        mates, best = genuine["score"].to_numpy(), np.full(len(genuine), -np.inf)
        rank, rivals = np.ones(len(genuine), int), np.zeros(len(genuine), int)
        gallery = set(genuine["subject"])
        for rows in self._rows():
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

    def _rows(self) -> Iterator[pd.DataFrame]:
        for chunk in self._chunks():
            wanted = chunk["score"].notna()
            yield chunk[wanted & ~chunk["genuine"] if "genuine" in chunk else wanted]
