"""Identification over time, against the gallery of enrollment images."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.analysis.rates import lapse_bins, rejection_rate, subject_rate
from faceage.analysis.resampling import Resamples
from faceage.scoring.tail import Tally

MOST_RANKS = 50


@dataclass(frozen=True)
class Identification:
    """FPIR is measured by searching each probe with its mate taken out of the gallery.

    A mated search fails, and counts toward FNIR, unless the mate is first and reaches the
    threshold. The threshold is NaN if there are too few probes for the FPIR.
    """

    gallery: int
    fpir: float
    threshold: float
    overall: dict[str, float]
    cmc: pd.DataFrame
    by_lapse: pd.DataFrame


def identify(genuine: pd.DataFrame, fpir: float, resamples: Resamples) -> Identification:
    """From the genuine table's `rank` and `best_impostor`."""
    found = Tally.of(genuine["best_impostor"].to_numpy()).threshold(fpir)
    threshold, replicates = (
        np.nan if found is None else found,
        _thresholds(genuine, fpir, resamples),
    )

    def rates(rows: pd.DataFrame) -> dict[str, float]:
        first = rows["rank"] == 1
        fnir = rejection_rate(
            rows["score"].where(first, -np.inf), rows["subject"], threshold, replicates
        )
        values = subject_rate(first, rows["subject"]).named("rank_1") | fnir.named("fnir")
        return values | (dict.fromkeys(fnir.named("fnir"), np.nan) if found is None else {})

    gallery = (
        int(genuine["gallery"].max()) if "gallery" in genuine else genuine["subject"].nunique()
    )
    numbers = pd.Series(pd.factorize(genuine["subject"])[0])
    cmc = [
        {"rank": rank, **subject_rate(genuine["rank"] <= rank, numbers).named("rate")}
        for rank in range(1, min(gallery, MOST_RANKS) + 1)
    ]
    curve = pd.DataFrame(cmc)
    curve["rate_low"] = curve["rate_low"].cummax()  # a bound for one rank holds for all later ones
    by_lapse = pd.DataFrame([span | rates(rows) for span, rows in lapse_bins(genuine)])
    return Identification(gallery, fpir, threshold, rates(genuine), curve, by_lapse)


def _thresholds(genuine: pd.DataFrame, fpir: float, resamples: Resamples) -> np.ndarray:
    """The threshold in each replicate, which resamples the probes and keeps the gallery."""
    top = genuine.nlargest(int(4 * fpir * len(genuine)) + 100, "best_impostor")
    searches = resamples.totals(genuine["subject"], np.ones((len(genuine), 1)))
    accepted = (resamples.of(top["subject"]).cumsum(axis=1) <= fpir * searches).sum(axis=1)
    return top["best_impostor"].to_numpy()[(accepted - 1).clip(0)]
