"""Several matchers on the same comparisons, and differences by a paired subject bootstrap."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from faceage.analysis.models import years_columns
from faceage.analysis.rates import lapse_bins
from faceage.analysis.resampling import Resamples, estimate
from faceage.analysis.settings import COVERAGES, Analysis
from faceage.analysis.study import Study, Thresholds, resamples_for, study
from faceage.analysis.thresholds import OperatingPoint

KEYS = ["figure", "fmr", "coverage", "lapse_from", "lapse_to"]


@dataclass(frozen=True)
class Comparison:
    """`differences` has a row per pair of runs and figure: `run` minus `baseline`."""

    studies: dict[str, Study]
    differences: pd.DataFrame

    @property
    def fmr(self) -> float | None:
        """The first FMR for which every run has a threshold."""
        usable = [[point.fmr for point in found.usable_points] for found in self.studies.values()]
        return next((fmr for fmr in usable[0] if all(fmr in own for own in usable)), None)

    def point(self, run: str) -> OperatingPoint:
        return next(point for point in self.studies[run].points if point.fmr == self.fmr)

    def overview(self) -> pd.DataFrame:
        """A row per run, with its figures at the shared FMR."""
        records = []
        for name, found in self.studies.items():
            record: dict[str, Any] = {"run": name}
            model, point = found.models.get("B_T"), self.point(name) if self.fmr else None
            record |= point.summary(found.genuine) if point else {}
            record |= {"eer": found.tradeoff.eer} if found.tradeoff else {}
            record |= model.slope.named("slope") if model else {}
            if model and point:
                record |= years_columns(
                    "reenrollment", model.reenrollment(point, found.settings.max_fnmr)
                )
                for share in COVERAGES:
                    record |= years_columns(
                        f"tolerated_{100 * share:.0f}", model.tolerated(point, share)
                    )
            records.append(record)
        return pd.DataFrame(records)


def compare_studies(
    runs: dict[str, tuple[pd.DataFrame, Thresholds]], settings: Analysis, seed: int
) -> Comparison:
    """The genuine tables are row for row. Every run is resampled with the same subjects."""
    resamples = resamples_for(list(runs.values()), settings.bootstrap, seed)
    settings = replace(settings, identification=False)
    studies = {
        name: study(genuine, thresholds, settings, resamples=resamples, by_group=False)
        for name, (genuine, thresholds) in runs.items()
    }
    figures = {name: dict(_figures(found, resamples)) for name, found in studies.items()}
    records = [
        {"run": run, "baseline": baseline}
        | dict(zip(KEYS, key, strict=True))
        | _difference(figures[run][key], values)
        for baseline, run in combinations(studies, 2)
        for key, values in figures[baseline].items()
        if key in figures[run]
    ]
    columns = ["run", "baseline", *KEYS, "difference", "difference_low", "difference_high", "p"]
    return Comparison(studies, pd.DataFrame(records, columns=columns))


def _figures(found: Study, resamples: Resamples) -> Iterator[tuple[tuple[Any, ...], np.ndarray]]:
    """Each figure's key, and its value followed by its replicates."""
    genuine, model = found.genuine, found.models.get("B_T")
    if model:
        yield ("slope", None, None, None, None), model.slopes
    for point in found.usable_points:
        yield ("fnmr", point.fmr, None, None, None), _fnmrs(genuine, point, resamples)
        for span, rows in lapse_bins(genuine):
            key = ("fnmr_by_lapse", point.fmr, None, span["lapse_from"], span["lapse_to"])
            yield key, _fnmrs(rows, point, resamples)
        if model:
            yield (
                ("reenrollment", point.fmr, None, None, None),
                model.periods(point, found.settings.max_fnmr),
            )
            for coverage in COVERAGES:
                yield (
                    ("tolerated", point.fmr, coverage, None, None),
                    model.tolerances(point, coverage),
                )


def _fnmrs(rows: pd.DataFrame, point: OperatingPoint, resamples: Resamples) -> np.ndarray:
    """Each replicate counts its own subjects at its own threshold."""
    scores, subjects = rows["score"].to_numpy(), rows["subject"]
    thresholds = np.broadcast_to(point.resampled, len(resamples.weights))
    lowest = thresholds.min(initial=point.threshold)
    surely, trials = resamples.totals(
        subjects, np.column_stack([scores < lowest, np.ones(len(rows))])
    ).T
    close = (scores >= lowest) & (scores < thresholds.max(initial=point.threshold))
    maybe = (resamples.of(subjects[close]) * (scores[close] < thresholds[:, None])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.r_[(scores < point.threshold).mean(), (surely + maybe) / trials]


def _difference(values: np.ndarray, baseline: np.ndarray) -> dict[str, float]:
    with np.errstate(invalid="ignore"):
        difference = np.where(values == baseline, 0, values - baseline)  # never and never are equal
    replicates = difference[1:][~np.isnan(difference[1:])]
    rarer = min((replicates <= 0).sum(), (replicates >= 0).sum())
    p = min(1, 2 * (rarer + 1) / (len(replicates) + 1)) if len(replicates) else np.nan
    return estimate(difference[0], replicates).named("difference") | {"p": p}
