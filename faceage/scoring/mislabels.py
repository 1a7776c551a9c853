"""Find the images that are likely of someone other than their subject."""

import math

import numpy as np
import pandas as pd

from faceage.scoring.impostors import Impostors
from faceage.scoring.scorer import Scorer

MATCH_FMR = 0.01  # a pair matches if no more than this share of impostors score as high
FEWEST_IMAGES = 3  # of two that differ, either may be the wrong one
NEIGHBORS = 500  # a subject's images are compared in runs of at most this many, in order of time
COLUMNS = ["row", "path", "subject", "best_genuine", "fmr", "others_best_genuine"]


def likely_mislabeled(
    images: pd.DataFrame, scorer: Scorer, genuine: pd.DataFrame, impostors: Impostors
) -> pd.DataFrame:
    """Images that match none of their subject's others, while over half of those match another.

    `images` are in study order, row for row with the scorer's templates. The best score is used
    because aging lowers the others: an image should still match its neighbors in time.
    """

    def fmr(scores: np.ndarray) -> np.ndarray:
        return impostors.sample.count(scores) / impostors.sample.total

    # Such an image fails against the enrollment, or is it, so other subjects need no look.
    doubted = genuine["subject"][fmr(genuine["score"].to_numpy()) > MATCH_FMR]
    who = pd.factorize(images["subject"])[0]
    _, starts, sizes = np.unique(who, return_index=True, return_counts=True)
    looked = images["subject"].iloc[starts].isin(doubted).to_numpy() & (sizes >= FEWEST_IMAGES)
    best = np.full(len(images), np.nan)
    for start, size in zip(starts[looked], sizes[looked], strict=True):
        for own in np.array_split(np.arange(start, start + size), math.ceil(size / NEIGHBORS)):
            part = slice(own[0], own[-1] + 1)
            scores = np.where(np.eye(len(own), dtype=bool), -np.inf, scorer.block(part, part))
            best[own] = np.maximum(scores, scores.T).max(axis=1)

    table = images[["path", "subject"]].assign(row=images.index, best_genuine=best).dropna()
    table["fmr"] = fmr(table["best_genuine"].to_numpy())
    matches = table["fmr"] <= MATCH_FMR
    agreed = matches.groupby(table["subject"]).transform("mean") > 0.5
    matched = table["best_genuine"].where(matches).groupby(table["subject"])
    table["others_best_genuine"] = matched.transform("median")
    return table.loc[agreed & ~matches, COLUMNS].sort_values(["best_genuine", "path"])
