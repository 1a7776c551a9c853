"""What each subject's own images give: genuine scores, and likely mislabels."""

import math

import numpy as np
import pandas as pd

from faceage.datasets.manifest import SCHEMA
from faceage.errors import require
from faceage.scores.impostors import Impostors
from faceage.scores.scorer import Scorer

MOST_PAIRS = 10_000_000  # genuine ones


def pair_rows(
    subjects: pd.Series, all_pairs: bool = False, usable: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For images in study order, the positions of each comparison's enrollment and probe.

    A subject's first image is enrolled or, with `all_pairs`, each that is `usable`.
    """
    later = subjects.groupby(subjects).cumcount(ascending=False).to_numpy()
    if not all_pairs:
        later = later * ~subjects.duplicated().to_numpy()
    elif usable is not None:
        later = later * usable
    require(
        not all_pairs or later.sum() <= MOST_PAIRS,
        f"protocol.pairs=all would make {later.sum():,} genuine comparisons, and the limit is "
        f"{MOST_PAIRS:,}. Thin out the images with protocol.min_gap_months.",
    )
    enrolls = np.repeat(np.arange(len(later)), later)
    return enrolls, enrolls + 1 + np.arange(len(enrolls)) - (later.cumsum() - later)[enrolls]


def genuine_table(
    images: pd.DataFrame, scorer: Scorer, all_pairs: bool = False, usable: np.ndarray | None = None
) -> pd.DataFrame:
    """A row per comparison of images in study order. A probe that is not `usable` scores NaN.

    The usable images are row for row with the scorer's templates. A column that varies within
    subjects appears twice, as `enroll_NAME` and `probe_NAME`.
    """
    usable = np.ones(len(images), bool) if usable is None else usable
    enrolls, probes = pair_rows(images["subject"], all_pairs, usable)
    starts, counts = np.unique((usable.cumsum() - 1)[enrolls[usable[probes]]], return_counts=True)
    blocks = [
        scorer.block(slice(start, start + 1), slice(start + 1, start + 1 + count))[0]
        for start, count in zip(starts, counts, strict=True)
    ]
    scores = np.full(len(probes), np.nan)
    scores[usable[probes]] = np.concatenate(blocks)
    require(
        np.isfinite(scores[usable[probes]]).all(),
        "The matcher gave scores that are NaN or infinite.",
    )
    enroll, probe = (images.iloc[rows].reset_index(drop=True) for rows in (enrolls, probes))
    lapses = (probe["lapse_years"] - enroll["lapse_years"]).round(9)
    table = probe[["subject"]].assign(lapse_years=lapses, score=scores)

    for name in images.columns[images.notna().any()]:
        per = SCHEMA[name].per if name in SCHEMA else "covariate"
        if per == "subject":
            table[name] = table["subject"].map(images.groupby("subject")[name].first())
        elif per == "covariate" and enroll[name].equals(probe[name]):
            table[name] = probe[name]
        elif per is not None:
            table[f"enroll_{name}"], table[f"probe_{name}"] = enroll[name], probe[name]
    return table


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
