"""Synthetic data whose groups differ in what tells people apart: a positive control for `orb`.

python scripts/orb_planted.py write FOLDER    tiny images and their manifest
python scripts/orb_planted.py coverage 200    how often the intervals hold, over that many cohorts
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from faceage.own_race.design import OrbDesign, make_draws, select, shuffled
from faceage.own_race.intervals import Intervals, draws_needed
from faceage.own_race.searches import PAPER, search

SIDE, TRAITS, VISITS = 16, 30, 3
NOISE, GROUP_GAP = 0.8, 8.0  # in SDs of a trait


def cohort(seed: int, subjects: int = 100, groups: str = "AB") -> tuple[pd.DataFrame, np.ndarray]:
    """A manifest and its pixels. Each group's subjects differ along its own TRAITS patterns."""
    square = np.random.default_rng(0).standard_normal((SIDE**2, SIDE**2))
    patterns = np.linalg.qr(square).Q[: len(groups) * (TRAITS + 1)]
    rng, rows, pixels = np.random.default_rng([1, seed]), [], []
    for group, (center, *traits) in zip(groups, np.split(patterns, len(groups)), strict=True):
        for number in range(subjects):
            face = GROUP_GAP * center + rng.standard_normal(TRAITS) @ np.array(traits)
            for visit in range(VISITS):
                pixels.append(face + NOISE * rng.standard_normal(SIDE**2))
                subject = f"{seed}-{len(rows) // VISITS:04d}"
                rows.append(
                    (f"{subject}_{visit}.png", subject, group, 20 + number % 30 + 4 * visit)
                )
    images = pd.DataFrame(rows, columns=["path", "subject", "race", "age"])
    return images.assign(date=pd.NaT), np.array(pixels, np.float32)


def write(folder: Path) -> Path:
    """Write the first cohort's images, and return the path of their manifest."""
    images, pixels = cohort(0)
    folder.mkdir(parents=True, exist_ok=True)
    gray = (128 + 30 * pixels).clip(0, 255).astype(np.uint8).reshape(-1, SIDE, SIDE)
    for path, picture in zip(images["path"], gray, strict=True):
        Image.fromarray(picture).resize((4 * SIDE,) * 2, Image.Resampling.NEAREST).save(
            folder / path
        )
    images.drop(columns="date").to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def coverage(cohorts: int) -> pd.DataFrame:
    """The truth is the mean over all cohorts, and zero once labels are shuffled."""
    design, rows = OrbDesign(), []
    for seed in range(cohorts):
        images, pixels = cohort(seed)
        pool = select(images, design).images
        for name, labeled in [("space", pool), ("space, shuffled", shuffled(pool, seed))]:
            draws = make_draws(labeled, design, seed, draws_needed(labeled, design))
            searches = search(labeled, pixels.__getitem__, draws, design)
            intervals = Intervals.of(labeled, draws, design)
            everyone = np.ones(searches.by_draw("draw").shape, bool)
            rows.append((name, *intervals.mean(searches.effect("space", design.rank, everyone))))
            if labeled is pool:
                hits = searches.rankings[PAPER].hits(design.rank, everyone)
                rows.append(("rate", *intervals.rate(hits)))
    table = pd.DataFrame(rows, columns=["estimate", "value", "low", "high"])
    truth = table.groupby("estimate")["value"].transform("mean")
    truth = truth.mask(table["estimate"] == "space, shuffled", 0)
    table["covered"] = truth.between(table["low"], table["high"])
    return table.groupby("estimate")[["value", "covered"]].mean()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder]:
            print(write(Path(folder)))
        case ["coverage", cohorts]:
            print(coverage(int(cohorts)))
        case _:
            sys.exit(__doc__)
