"""Search the gallery of enrollments with each probe, mostly from scores that were made anyway."""

import numpy as np
import pandas as pd

from faceage.progress import working
from faceage.scores.genuine import pair_rows
from faceage.scores.scorer import Scorer

SCORES_AT_ONCE = 1 << 24


class Search:
    """Each probe's rank among the subjects' first images, for images in study order.

    It is shown the impostor scores above a floor, as the thresholds are found. They settle a probe
    whose mate and best rival both reach that floor. Only the others meet the gallery again.
    """

    def __init__(self, subjects: pd.Series, scorer: Scorer, mate_scores: np.ndarray) -> None:
        enrolls, self._probes = pair_rows(subjects)
        self._gallery, self._mates = np.unique(enrolls, return_inverse=True)
        self._scorer, self._is_enrolled = scorer, np.zeros(len(subjects), bool)
        self._is_enrolled[self._gallery] = True
        self._mate_score = np.full(len(subjects), np.inf)  # by image, as are the tallies
        self._mate_score[self._probes] = mate_scores
        self.start(np.inf)

    def start(self, floor: float) -> None:
        """Forget what was shown. Every impostor score that reaches this floor will follow."""
        self._floor, images = floor, len(self._mate_score)
        self._rank, self._best = np.ones(images, int), np.full(images, -np.inf)

    def add(self, scores: np.ndarray, references: np.ndarray, probes: np.ndarray) -> None:
        """Take in impostor scores, with the positions of their two images."""
        orders = [(references, probes), (probes, references)]
        for reference, probe in orders if self._scorer.symmetric else orders[:1]:
            wanted = np.flatnonzero(self._is_enrolled[reference])
            probe, rivals = probe[wanted], scores[wanted].astype(float)
            np.maximum.at(self._best, probe, rivals)
            np.add.at(self._rank, probe[rivals >= self._mate_score[probe]], 1)

    def finish(self) -> pd.DataFrame:
        """For each image after its subject's first, the `rank`, `best_impostor` and `gallery`.

        An impostor who ties with the mate ranks ahead of it.
        """
        rank, best = self._rank[self._probes], self._best[self._probes]
        lower = np.minimum(best, self._mate_score[self._probes])
        unsettled = np.flatnonzero(lower < self._floor)
        step = max(256, SCORES_AT_ONCE // len(self._gallery))
        with working(
            "Searching the gallery", len(unsettled), quiet=len(unsettled) <= step
        ) as advance:
            for start in range(0, len(unsettled), step):
                part = unsettled[start : start + step]
                found = self._scorer.ranks(self._gallery, self._probes[part], self._mates[part])
                rank[part], best[part] = found
                advance(len(part))
        return pd.DataFrame({"rank": rank, "best_impostor": best, "gallery": len(self._gallery)})
