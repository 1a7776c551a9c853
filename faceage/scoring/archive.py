"""Keep enough of a study's impostors in its run folder to compare the run with others later."""

from pathlib import Path

import numpy as np
import pandas as pd

from faceage.scoring.impostors import Impostors
from faceage.scoring.tail import SubjectCounts, Tail, Tally

MOST_SCORES = 4000


def save_impostors(impostors: Impostors, fmrs: list[float], path: Path) -> None:
    """The thresholds for these FMRs stay exact. The groups' tails are not kept."""
    tally, counts = impostors.tail.tally, impostors.tail.by_subject
    exact = [threshold for fmr in fmrs if (threshold := tally.threshold(fmr)) is not None]
    parts = {
        "tail": _thinned(tally, exact),
        "sample": _thinned(impostors.sample, []),
        "by_subject": counts,
    }
    arrays = {
        f"{name}.{key}": value
        for name, part in parts.items()
        if part
        for key, value in vars(part).items()
    }
    if impostors.subjects is not None:
        arrays["subjects"] = impostors.subjects.to_numpy(str)
    np.savez_compressed(path, **arrays)


def load_impostors(path: Path) -> Impostors:
    with np.load(path) as file:

        def part(name: str) -> dict:
            return {
                key.partition(".")[2]: file[key][()] for key in file if key.startswith(f"{name}.")
            }

        known = "subjects" in file
        tail = Tail(Tally(**part("tail")), SubjectCounts(**part("by_subject")) if known else None)
        return Impostors(
            tail, {}, Tally(**part("sample")), pd.Index(file["subjects"]) if known else None
        )


def _thinned(tally: Tally, kept: list[float]) -> Tally:
    """Scores at ranks in equal ratios, so the rarest are all there."""
    ranks = np.geomspace(1, len(tally.scores), MOST_SCORES).round().astype(int)
    at = np.union1d(len(tally.scores) - ranks, np.searchsorted(tally.scores, kept))
    return Tally(tally.scores[at], tally.at_least[at], tally.total)
