"""Observed error rates: by lapse, by group, over all thresholds, and in identification."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from faceage.aging.fits import Fit
from faceage.aging.groups import Group, labeled
from faceage.aging.inputs import COVERAGES, Inputs
from faceage.aging.models import MODEL_PERIOD, Period
from faceage.aging.rejections import Rejections
from faceage.datasets.dataset import GROUPS
from faceage.errors import FaceageError
from faceage.scores.impostors import GroupKey, Impostors
from faceage.scores.tail import ScoreCounts
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import (
    OperatingPoint,
    group_fmr,
    lapse_bins,
    rejection_rate,
    subject_rate,
)

MOST_RANKS = 50  # of the cumulative match characteristic


def operating_points(inputs: Inputs) -> pd.DataFrame:
    """A row per FMR: its threshold, and there the FNMR and the share of all attempts rejected."""

    def rejected(point: OperatingPoint) -> Estimate:
        return inputs.decisions(point).share_rejected().estimate if point.exists else Estimate()

    return pd.DataFrame(
        {
            "fmr": point.fmr,
            **estimate(point.threshold, point.replicates).named("threshold"),
            **point.achieved_fmr.named("achieved_fmr"),
            **point.fnmr(inputs.genuine).named("fnmr"),
            **rejected(point).named("rejected"),
            "rough": point.rough,
            "given": bool(inputs.thresholds),
        }
        for point in inputs.points
    )


def fnmr_by_lapse(inputs: Inputs, line: Fit | None) -> pd.DataFrame:
    """A row per FMR and bin. `model_fnmr` is the line's mean FNMR over the bin's own lapses."""
    records = []
    for span, rows in lapse_bins(inputs.genuine):
        trend = line.trend(rows["lapse_years"].to_numpy()) if line else None
        for point in inputs.usable_points:
            expected = trend.fnmr(point.threshold).mean() if trend else np.nan
            observed = point.fnmr(rows).named("fnmr")
            records.append({"fmr": point.fmr, **span, **observed, "model_fnmr": expected})
    return pd.DataFrame(records)


def det_curve(scores: pd.Series, impostors: Impostors) -> tuple[pd.DataFrame, float]:
    """The DET curve as `threshold`, `fmr` and `fnmr`, and the equal error rate."""
    genuine, tail = np.sort(scores), impostors.tail.tally.scores
    rarest = tail[-np.geomspace(len(tail), 1, 200).astype(int)]
    thresholds = np.unique(np.concatenate([genuine, impostors.sample.scores, rarest]))
    fmr, fnmr = impostors.fmr(thresholds), np.searchsorted(genuine, thresholds) / len(genuine)
    equal = np.abs(fmr - fnmr).argmin()
    shown = np.unique(np.searchsorted(-fmr, -np.geomspace(1, 1 / impostors.pairs, 300)))
    curve = pd.DataFrame({"threshold": thresholds, "fmr": fmr, "fnmr": fnmr})
    curve = curve.iloc[shown[shown < len(curve)]].reset_index(drop=True)
    return curve, float(fmr[equal] + fnmr[equal]) / 2


def quality_correlations(inputs: Inputs) -> pd.DataFrame:
    """Pearson's correlation of the score with each image's quality."""
    records = []
    for image in ("enroll", "probe"):
        rows = inputs.genuine.reindex(columns=["subject", "score", f"{image}_quality"]).dropna()
        if rows.nunique().min() > 1:
            x, y = (column - column.mean() for column in rows.iloc[:, 1:].to_numpy(float).T)
            moments = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
            resampled = inputs.resamples.totals(rows["subject"], moments)
            n, sx, sy, sxx, syy, sxy = np.vstack([moments.sum(axis=0), resampled]).T
            with np.errstate(invalid="ignore", divide="ignore"):
                r = (n * sxy - sx * sy) / np.sqrt((n * sxx - sx**2) * (n * syy - sy**2))
            records.append({"image": image, **estimate(r[0], r[1:]).named("correlation")})
    return pd.DataFrame(records)


def large_groups(table: pd.DataFrame, min_group: int) -> list[tuple[str, str, pd.DataFrame]]:
    """Each gender and race with its rows, if its figures can point to no one person."""
    return [
        (attribute, str(level), rows)
        for attribute in table.columns.intersection(GROUPS)
        for level, rows in table.groupby(attribute)
        if rows["subject"].nunique() >= min_group
    ]


class GroupTable:
    """Builds the table `groups`: a row per group and FMR, at the threshold that all share."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._lines: dict[GroupKey, Fit | None] = {}

    def row(self, rejections: Rejections) -> dict[str, object]:
        """The group's error rates, its years, and the test of its difference from the rest."""
        group, point = rejections.group, rejections.point
        attempts = self._inputs.judged.iloc[group.rows]
        scored = attempts.dropna(subset="score")
        return {
            "attribute": group.by,
            "group": group.level,
            "among": group.among,
            "subjects": rejections.decisions.subjects,
            "fmr": point.fmr,
            **self._own_fmr(group, attempts["subject"], point).named("group_fmr"),
            **point.fnmr(scored).named("fnmr"),
            **rejections.decisions.share_rejected().estimate.named("rejected"),
            **rejections.against_rest()._asdict(),
            **Estimate().named("reenrollment") | {"reenrollment_status": None},
            **rejections.period_columns(),
            **_model_years(self._line(group, scored), point, self._inputs.settings.max_fnmr),
        }

    def _own_fmr(self, group: Group, subjects: pd.Series, point: OperatingPoint) -> Estimate:
        impostors = self._inputs.impostors
        if not impostors or impostors.subjects is None:
            return Estimate()
        for tail in filter(None, map(impostors.groups.get, group.possible_keys)):
            counted = impostors.subjects[tail.by_subject.members] if tail.by_subject else []
            if len(counted) and set(counted) <= set(subjects.unique().tolist()):  # and no others
                return group_fmr(tail, point, impostors, self._inputs.resamples)
        return Estimate()

    def _line(self, group: Group, scored: pd.DataFrame) -> Fit | None:
        """Model B_T fitted to a gender or a race alone, as in Deb et al."""
        if group.key not in self._lines:
            self._lines[group.key] = None
            if group.by in GROUPS and "lapse_years" in scored:
                with suppress(FaceageError):
                    rows = scored.assign(lapse=scored["lapse_years"])
                    self._lines[group.key] = Fit.of(rows, "lapse", self._inputs.resamples)
        return self._lines[group.key]


def _model_years(fit: Fit | None, point: OperatingPoint, max_fnmr: float) -> dict[str, object]:
    if fit is None:
        tolerated = {**Estimate().named("tolerated"), "tolerated_status": None}
        return tolerated | Estimate().named(MODEL_PERIOD) | {f"{MODEL_PERIOD}_status": None}
    widest, longest = COVERAGES[-1], fit.longest_lapse
    band = Period.of(point.fmr, widest, fit.tolerated(point, widest), longest)
    period = Period.of(point.fmr, max_fnmr, fit.reenrollment(point, max_fnmr), longest)
    return {**band.named("tolerated"), **period.named(MODEL_PERIOD)}


def disparities(groups: pd.DataFrame) -> pd.DataFrame:
    """NIST's two summaries of how unequal the groups' rates are (NISTIR 8429).

    `max_over_geomean` is 1 and `gini` is 0 for equal rates. A rate of zero leaves the first
    undefined.
    """
    if groups.empty:
        return pd.DataFrame()
    records = []
    parts = groups.groupby(["attribute", "among", "fmr"], sort=False, dropna=False)
    for (attribute, among, fmr), rows in parts:
        for rate, column in (("FMR", "group_fmr"), ("FNMR", "fnmr")):
            rates = rows[column].dropna().to_numpy()
            if len(rates) > 1:
                ratio = rates.max() / np.exp(np.log(rates).mean()) if rates.all() else np.nan
                gaps = np.abs(rates[:, None] - rates).sum()
                gini = gaps / (2 * (len(rates) - 1) * rates.sum()) if rates.any() else 0.0
                summary = {"rate": rate, "max_over_geomean": ratio, "gini": gini}
                records.append({"attribute": attribute, "among": among, "fmr": fmr, **summary})
    return labeled(pd.DataFrame(records))


def failures_to_acquire(inputs: Inputs) -> pd.DataFrame:
    """The share of images, or else of comparisons, that failed: in all, by group and by lapse."""
    attempts = inputs.acquisitions
    if attempts is None:
        if inputs.attempts is None:
            return pd.DataFrame()
        attempts = inputs.attempts.assign(failed=inputs.attempts["score"].isna())
    parts = [("all", "all", attempts), *large_groups(attempts, inputs.settings.min_group)]
    for span, rows in lapse_bins(attempts):
        parts.append(("lapse", "{lapse_from:g} to {lapse_to:g}".format(**span), rows))
    return pd.DataFrame(
        {"by": by, "group": group, "attempts": len(rows), "failed": int(rows["failed"].sum())}
        | subject_rate(rows["failed"], rows["subject"]).named("rate")
        for by, group, rows in parts
    )


@dataclass(frozen=True)
class Identification:
    """How well each probe finds its subject among the enrollment images.

    The FPIR is measured by searching each probe with its mate taken out of the gallery.
    """

    gallery: int
    fpir: float
    threshold: float  # NaN if there are too few probes for the FPIR
    rank_1: Estimate  # the share of searches whose mate comes first
    fnir: Estimate  # the share whose mate is not both first and at the threshold
    cmc: pd.DataFrame = field(repr=False)
    by_lapse: pd.DataFrame = field(repr=False)


def identify(inputs: Inputs) -> Identification:
    """From the genuine table's `rank` and `best_impostor`."""
    genuine, fpir = inputs.genuine.dropna(subset="rank"), inputs.settings.fpir
    threshold = ScoreCounts.of(genuine["best_impostor"].to_numpy()).threshold(fpir)
    replicates = _search_thresholds(genuine, fpir, inputs.resamples)

    def rates(rows: pd.DataFrame) -> tuple[Estimate, Estimate]:
        first, fnir = rows["rank"] == 1, Estimate()
        if threshold is not None:
            scores = rows["score"].where(first, -np.inf)
            fnir = rejection_rate(scores, rows["subject"], threshold, replicates)
        return subject_rate(first, rows["subject"]), fnir

    numbers = pd.Series(pd.factorize(genuine["subject"])[0])  # which are quicker to group by
    gallery = int(genuine["gallery"].max()) if "gallery" in genuine else numbers.nunique()
    cmc = pd.DataFrame(
        {"rank": rank, **subject_rate(genuine["rank"] <= rank, numbers).named("rate")}
        for rank in range(1, min(gallery, MOST_RANKS) + 1)
    )
    cmc["rate_low"] = cmc["rate_low"].cummax()  # a bound for one rank holds for all later ones
    by_lapse = []
    for span, rows in lapse_bins(genuine):
        rank_1, fnir = rates(rows)
        by_lapse.append(span | rank_1.named("rank_1") | fnir.named("fnir"))
    level = np.nan if threshold is None else threshold
    return Identification(gallery, fpir, level, *rates(genuine), cmc, pd.DataFrame(by_lapse))


def _search_thresholds(genuine: pd.DataFrame, fpir: float, resamples: Resamples) -> np.ndarray:
    """The threshold in each replicate, which resamples the probes and keeps the gallery."""
    # No replicate's threshold lies four times as deep as the observed one.
    top = genuine.nlargest(int(4 * fpir * len(genuine)) + 100, "best_impostor")
    searches = resamples.totals(genuine["subject"], np.ones((len(genuine), 1)))
    accepted = (resamples.of(top["subject"]).cumsum(axis=1) <= fpir * searches).sum(axis=1)
    return top["best_impostor"].to_numpy()[(accepted - 1).clip(0)]
