"""How often a fitted remedy shows a clear gain on embeddings that have no age in them.

    python -m scripts.remedies_by_chance [STUDIES]

It also gives how often the interval for refreshing holds the truth, which in these studies is no
difference: every image of a person is equally like every other.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

import faceage
from faceage.aging.inputs import Provenance
from faceage.aging.photographs import Cohort, acquire_for_study
from faceage.compensation.evidence import of_cohort
from faceage.compensation.result import try_remedies
from faceage.extraction.extractor import Extractor
from faceage.storage.cache import Cache

SIZES, FMR = (60, 300), 0.01


def ageless(subjects: int, seed: int, dimensions: int = 32) -> tuple[pd.DataFrame, np.ndarray]:
    """People aged 0 to 60, some steadier than others, whose vectors do not depend on age."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(subjects), rng.integers(3, 9, subjects))
    age = rng.uniform(0, 45, subjects)[who] + rng.uniform(0, 15, len(who))
    noise = rng.lognormal(0, 0.2, subjects)[who, None] * rng.normal(size=(len(who), dimensions))
    rows = pd.DataFrame({"path": range(len(who)), "subject": who, "age": age})
    return rows, rng.normal(size=(subjects, dimensions))[who] + noise


def tried(rows: pd.DataFrame, vectors: np.ndarray, fmr: float = FMR) -> pd.DataFrame:
    """The table of `faceage remedies` by remedy, with nothing written."""
    cache, matcher = Cache.at(None), faceage.Embeddings(vectors)
    extractor = Extractor(faceage.Frame(rows).load(cache), cache)
    quality, devices = faceage.Quality("none"), faceage.Devices()
    acquired = acquire_for_study(extractor, matcher, quality, 1, 0, devices, None, False, None)
    evidence = of_cohort(Cohort.select(acquired, faceage.ALL, "cpu"), fmr, seed=0)
    analysis = faceage.Analysis(fmr=[fmr], horizons=[], groups=[])
    result = try_remedies(evidence, analysis, Provenance(matcher=matcher.card()))
    return result.remedies.set_index("remedy")


def shares(subjects: int, studies: int) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for seed in range(studies):
        found = tried(*ageless(subjects, seed))
        for remedy in ("age_adapter", "age_thresholds"):
            counts[f"{remedy} gains"] += int(found["difference_high"][remedy] < 0)
        low, high = found.loc["refresh", ["difference_low", "difference_high"]]
        counts["refresh holds zero"] += int(low <= 0 <= high)
    return {name: count / studies for name, count in counts.items()}


def main(studies: str = "200") -> None:
    table = pd.DataFrame({f"{n} subjects": shares(n, int(studies)) for n in SIZES})
    print(table.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main(*sys.argv[1:])
