"""The genuine-score table: each subject's first image against each of their others."""

import numpy as np
import pandas as pd

from faceage.data.dataset import EYES, GROUPS
from faceage.errors import require
from faceage.scoring.scorer import Scorer

PER_IMAGE = ["path", "sha256", "age", "quality"]
LEFT_OUT = ["subject", "date", "birth_date", "file", "digest", "status"]
LEFT_OUT += ["lapse_years", "lapse_calendar"]


def pair_rows(subjects: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """For images in study order, the positions of each comparison's enrollment and probe."""
    enrolled = ~subjects.duplicated().to_numpy()
    probes = np.flatnonzero(~enrolled)
    return np.flatnonzero(enrolled)[enrolled.cumsum()[probes] - 1], probes


def genuine_table(images: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
    """A row per comparison. `images` are in study order, row for row with the scorer's templates.

    A column that varies within subjects appears twice, as `enroll_NAME` and `probe_NAME`.
    """
    enrolls, probes = pair_rows(images["subject"])
    starts, counts = np.unique(enrolls, return_counts=True)
    scores = [
        scorer.block(slice(start, start + 1), slice(start + 1, start + 1 + count))[0]
        for start, count in zip(starts, counts, strict=True)
    ]
    enroll, probe = (images.iloc[rows].reset_index(drop=True) for rows in (enrolls, probes))
    table = probe[["subject", "lapse_years"]].assign(score=np.concatenate(scores).astype(float))
    require(np.isfinite(table["score"]).all(), "The matcher gave scores that are NaN or infinite.")

    for name in images.columns.difference(LEFT_OUT + EYES, sort=False):
        if images[name].isna().all():
            continue
        if name in GROUPS:
            table[name] = table["subject"].map(images.groupby("subject")[name].first())
        elif name not in PER_IMAGE and enroll[name].equals(probe[name]):
            table[name] = probe[name]
        else:
            table[f"enroll_{name}"], table[f"probe_{name}"] = enroll[name], probe[name]
    return table
