"""Cross-validated accuracy and TAR at FMR on labelled pairs, where a NaN score is a failure."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.scores.tail import FIRM, ScoreCounts
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import subject_rate

REPLICATES = 1000


@dataclass(frozen=True)
class Tenfold:
    """`pairs` has `subject_a`, `subject_b`, `same`, `fold`, `score`, and now `correct`."""

    pairs: pd.DataFrame
    folds: pd.DataFrame
    operating_points: pd.DataFrame

    @property
    def accuracy(self) -> dict[str, float]:
        """Over folds, as LFW defines it, and over just the pairs that have a score."""
        folds, scored = self.folds["accuracy"], self.pairs["score"].notna()
        return {
            "mean": folds.mean(),
            "sd": folds.std(),
            "standard_error": folds.sem(),
            "of_scored_pairs": self.pairs["correct"][scored].mean(),
        }


def tenfold(pairs: pd.DataFrame, fmr: list[float], seed: int = 0) -> Tenfold:
    """Judge each fold at the best threshold of the others. A failed pair is an error."""
    scored, correct, folds = pairs["score"].notna(), pd.Series(False, pairs.index), []
    for fold, held in pairs.groupby("fold", sort=False):
        others = pairs[scored & (pairs["fold"] != fold)]
        require(
            others["same"].nunique() == 2,
            f"Outside fold {fold}, no genuine pair or no impostor pair has a score, so no "
            "threshold can be chosen.",
        )
        threshold = best_threshold(others["score"].to_numpy(), others["same"].to_numpy())
        right = held["score"].notna() & ((held["score"].astype(float) >= threshold) == held["same"])
        correct[held.index] = right
        sizes = {"fold": fold, "pairs": len(held), "failed": held["score"].isna().sum()}
        folds.append(sizes | {"threshold": threshold, "accuracy": right.mean()})
    genuine, impostors = pairs[pairs["same"]], pairs[scored & ~pairs["same"]]
    points = [_operating_point(genuine, impostors, rate, seed) for rate in fmr]
    return Tenfold(pairs.assign(correct=correct), pd.DataFrame(folds), pd.DataFrame(points))


def best_threshold(scores: np.ndarray, same: np.ndarray) -> float:
    """Of the cuts midway between distinct scores, the lowest with the fewest errors."""
    distinct = np.unique(scores).astype(float)
    cuts = np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]])
    gain = ScoreCounts.of(scores[same]).count(cuts) - ScoreCounts.of(scores[~same]).count(cuts)
    return float(cuts[np.argmax(gain)])


def _operating_point(
    genuine: pd.DataFrame, impostors: pd.DataFrame, fmr: float, seed: int
) -> dict[str, float]:
    tally = ScoreCounts.of(impostors["score"].to_numpy())
    if (threshold := tally.threshold(fmr)) is None:
        unknown = {"fmr": fmr, "threshold": np.nan, "achieved_fmr": np.nan, "rough": True}
        return unknown | Estimate().named("tar")
    # Resamples show no spread where there is no error, and Wilson's interval fixes the threshold.
    wilson = subject_rate(genuine["score"] >= threshold, genuine["subject_a"])
    resampled = estimate(wilson.value, _resampled_tars(genuine, impostors, fmr, seed))
    tar = Estimate(wilson.value, min(wilson.low, resampled.low), max(wilson.high, resampled.high))
    matched = impostors.loc[impostors["score"] >= threshold, ["subject_a", "subject_b"]]
    return {
        "fmr": fmr,
        "threshold": threshold,
        "achieved_fmr": len(matched) / tally.total,
        "rough": len(set(map(frozenset, matched.to_numpy()))) < FIRM,
    } | tar.named("tar")


def _resampled_tars(
    genuine: pd.DataFrame, impostors: pd.DataFrame, fmr: float, seed: int
) -> np.ndarray:
    """TAR in resamples of the subjects, each at its own threshold.

    An impostor pair is drawn with whichever of its subjects is in more of them. Weighting it by
    both would triple the variance in a list that holds few of all possible pairs.
    """
    first, second = impostors["subject_a"], impostors["subject_b"]
    pairs_of = pd.concat([first, second]).value_counts()
    sides = [genuine["subject_a"], first.where(first.map(pairs_of) >= second.map(pairs_of), second)]
    resamples = Resamples.draw(pd.Index(pd.concat(sides)), REPLICATES, seed)
    genuine_scores, impostor_scores = genuine["score"].to_numpy(), impostors["score"].to_numpy()
    tars = []
    for own, others in zip(*map(resamples.of, sides), strict=True):
        drawn = np.repeat(impostor_scores, others)
        if len(drawn) and own.any():
            threshold = ScoreCounts.of(drawn).threshold(fmr)
            accepted = genuine_scores >= (drawn.max() if threshold is None else threshold)
            tars.append(np.average(accepted, weights=own))
    return np.array(tars)
