"""The differences between studies of the same attempts, each with a paired interval and test."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from faceage.aging.groups import LABELS, labeled
from faceage.aging.inputs import COVERAGES
from faceage.aging.models import MODEL_PERIOD
from faceage.aging.rejections import Rejections, as_table
from faceage.aging.result import Study
from faceage.stats.bootstrap import Resamples, estimate
from faceage.stats.decisions import Difference, Measured
from faceage.stats.rates import OperatingPoint, lapse_bins


class Figure(NamedTuple):
    """What is compared: the first columns of `differences`."""

    figure: str
    fmr: float | None = None
    coverage: float | None = None
    lapse_from: float | None = None
    lapse_to: float | None = None
    years: float | None = None


COLUMNS = ["run", "baseline", *Figure._fields, *LABELS, *Difference._fields]
NONE = Difference(0, 0, 0, p=1)


class Differences(NamedTuple):
    """The table of differences, and each run's own periods and horizons on the shared attempts."""

    differences: pd.DataFrame
    periods: pd.DataFrame
    horizons: pd.DataFrame

    @classmethod
    def of(cls, studies: dict[str, Study], baseline: str | None) -> "Differences":
        """Each run against the baseline or, with none, against each run before it."""
        pairs = list(combinations(studies, 2))
        if baseline:
            pairs = [(baseline, run) for run in studies if run != baseline]
        ranks = {name: study.inputs.judged["score"].rank() for name, study in studies.items()}
        rank_alike = {(base, run): ranks[base].equals(ranks[run]) for base, run in pairs}
        rows, periods, horizons = [], [], []
        for by_run in _groups_side_by_side(studies):
            measured = {name: dict(_measured(group)) for name, group in by_run.items()}
            for name, group in by_run.items():
                periods += [{"run": name, **row} for row in group.period_rows()]
                horizons += [{"run": name, **row} for row in group.horizon_rows()]
            for base, run in pairs:
                labels = by_run[run].group.labels.values()
                # Runs that rank and decide alike are one matcher on two scales.
                first, second = by_run[base].decisions, by_run[run].decisions
                are_one = rank_alike[base, run] and np.array_equal(first.rejected, second.rejected)
                for figure, own in measured[run].items():
                    difference = NONE if are_one else Difference.of(own, measured[base][figure])
                    rows.append((run, base, *figure, *labels, *difference))
        figures = {name: dict(_replicated(study)) for name, study in studies.items()}
        rows += [
            (run, base, *figure, None, None, None, *_difference(figures[run][figure], values))
            for base, run in pairs
            for figure, values in figures[base].items()
            if figure in figures[run]
        ]
        table = labeled(pd.DataFrame(rows, columns=COLUMNS).fillna(np.nan).infer_objects())
        return cls(table, as_table(periods), as_table(horizons))


def _groups_side_by_side(studies: dict[str, Study]) -> Iterator[dict[str, Rejections]]:
    """Each group in every run, at each FMR that all have. The runs' groups are the same."""
    usable = [{point.fmr: point for point in s.inputs.usable_points} for s in studies.values()]
    for fmr in (fmr for fmr in usable[0] if all(fmr in points for points in usable)):
        for group in next(iter(studies.values())).inputs.groups:
            yield {
                name: Rejections(study.inputs, points[fmr], group)
                for (name, study), points in zip(studies.items(), usable, strict=True)
            }


def _measured(group: Rejections) -> Iterator[tuple[Figure, Measured]]:
    """The figures that depend on decisions alone."""
    fmr = group.point.fmr
    if group.curve:
        yield Figure("reenrollment", fmr), group.period[0]
    for years in group.inputs.settings.horizons:
        if share := group.at(years):
            yield Figure("horizon", fmr, years=years), share
    yield Figure("rejected", fmr), group.decisions.share_rejected()


def _replicated(study: Study) -> Iterator[tuple[Figure, np.ndarray]]:
    """Each figure of the scores, with its value followed by its replicates."""
    inputs, fit = study.inputs, study.inputs.fit("B_T") if "B_T" in study.models else None
    if fit:
        yield Figure("slope"), fit.slopes()
    for point in inputs.usable_points:
        yield Figure("fnmr", point.fmr), _fnmrs(inputs.genuine, point, inputs.resamples)
        for span, rows in lapse_bins(inputs.genuine):
            figure = Figure("fnmr_by_lapse", point.fmr, None, span["lapse_from"], span["lapse_to"])
            yield figure, _fnmrs(rows, point, inputs.resamples)
        if fit:
            yield (
                Figure(MODEL_PERIOD, point.fmr),
                fit.reenrollment(point, inputs.settings.max_fnmr),
            )
            for coverage in COVERAGES:
                yield Figure("tolerated", point.fmr, coverage), fit.tolerated(point, coverage)


def _fnmrs(rows: pd.DataFrame, point: OperatingPoint, resamples: Resamples) -> np.ndarray:
    """Each replicate counts its own subjects at its own threshold."""
    scores, subjects = rows["score"].to_numpy(), rows["subject"]
    thresholds = np.broadcast_to(point.resampled, len(resamples.weights))
    lowest = thresholds.min(initial=point.threshold)
    highest = thresholds.max(initial=point.threshold)
    counted = np.column_stack([scores < lowest, np.ones(len(rows))])
    always_rejected, trials = resamples.totals(subjects, counted).T
    close = (scores >= lowest) & (scores < highest)
    sometimes = (resamples.of(subjects[close]) * (scores[close] < thresholds[:, None])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.r_[(scores < point.threshold).mean(), (always_rejected + sometimes) / trials]


def _difference(values: np.ndarray, baseline: np.ndarray) -> tuple[float, ...]:
    """The difference, the ends of its interval, and its two-sided p."""
    with np.errstate(invalid="ignore"):
        difference = np.where(values == baseline, 0, values - baseline)  # never and never are equal
    replicates = difference[1:][~np.isnan(difference[1:])]
    rarer = min((replicates <= 0).sum(), (replicates >= 0).sum())
    p = min(1, 2 * (rarer + 1) / (len(replicates) + 1)) if len(replicates) else np.nan
    return *estimate(difference[0], replicates), p
