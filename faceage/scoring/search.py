"""Search every probe against the gallery of enrollment images."""

import numpy as np
import pandas as pd

from faceage.progress import working
from faceage.scoring.genuine import pair_rows
from faceage.scoring.scorer import Scorer

SCORES_AT_ONCE = 1 << 24


def search(subjects: pd.Series, scorer: Scorer) -> pd.DataFrame:
    """For each row of the genuine table, the mate's `rank`, `best_impostor` and `gallery` size.

    An impostor who ties with the mate ranks ahead of it.
    """
    enrolls, probes = pair_rows(subjects)
    gallery, mates = np.unique(enrolls, return_inverse=True)
    rank, best = np.ones(len(probes), int), np.empty(len(probes))
    step = max(256, SCORES_AT_ONCE // len(gallery))
    with working("Searching the gallery", len(probes)) as advance:
        for start in range(0, len(probes), step):
            part = slice(start, start + step)
            scores = scorer.block(gallery, probes[part])
            own = mates[part], np.arange(scores.shape[1])
            mate, scores[own] = scores[own], -np.inf
            best[part] = scores.max(axis=0)
            beaten = np.flatnonzero(best[part] >= mate)
            rank[start + beaten] += (scores.take(beaten, axis=1) >= mate[beaten]).sum(axis=0)
            advance(scores.shape[1])
    return pd.DataFrame({"rank": rank, "best_impostor": best, "gallery": len(gallery)})
