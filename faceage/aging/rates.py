"""Observed error rates: by lapse, by group, over all thresholds, and in identification."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.aging.models import Model, years_columns
from faceage.aging.settings import COVERAGES, Analysis
from faceage.datasets.dataset import GROUPS
from faceage.errors import FaceageError
from faceage.scores.impostors import Impostors
from faceage.scores.tail import ScoreCounts
from faceage.stats.bootstrap import Estimate, Resamples, estimate
from faceage.stats.rates import OperatingPoint, group_fmr, lapse_bins, rejection_rate, subject_rate


def fnmr_by_lapse(
    genuine: pd.DataFrame, points: list[OperatingPoint], model: Model | None
) -> pd.DataFrame:
    """A row per FMR and bin. `model_fnmr` is the model's mean over the bin's own lapses."""
    records = []
    for span, rows in lapse_bins(genuine):
        trend = model.trend(model.fit, rows["lapse_years"].to_numpy()) if model else None
        for point in points:
            expected = trend.fnmr(point.threshold).mean() if trend else np.nan
            observed = point.fnmr(rows).named("fnmr")
            records.append({"fmr": point.fmr, **span, **observed, "model_fnmr": expected})
    return pd.DataFrame(records)


@dataclass(frozen=True)
class Tradeoff:
    """The DET curve as `threshold`, `fmr` and `fnmr`, and where the two rates are closest."""

    curve: pd.DataFrame
    eer: float
    eer_threshold: float


def tradeoff(scores: pd.Series, impostors: Impostors) -> Tradeoff:
    genuine, tail = np.sort(scores), impostors.tail.tally.scores
    rarest = tail[-np.geomspace(len(tail), 1, 200).astype(int)]
    thresholds = np.unique(np.concatenate([genuine, impostors.sample.scores, rarest]))
    fmr, fnmr = impostors.fmr(thresholds), np.searchsorted(genuine, thresholds) / len(genuine)
    equal = np.abs(fmr - fnmr).argmin()
    shown = np.unique(np.searchsorted(-fmr, -np.geomspace(1, 1 / impostors.pairs, 300)))
    curve = pd.DataFrame({"threshold": thresholds, "fmr": fmr, "fnmr": fnmr})
    eer = float(fmr[equal] + fnmr[equal]) / 2
    return Tradeoff(curve.iloc[shown[shown < len(curve)]], eer, float(thresholds[equal]))


def quality_correlations(genuine: pd.DataFrame, resamples: Resamples) -> pd.DataFrame:
    """Pearson's correlation of the score with each image's quality."""
    records = []
    for image in ("enroll", "probe"):
        rows = genuine.reindex(columns=["subject", "score", f"{image}_quality"]).dropna()
        if rows.nunique().min() > 1:
            x, y = (column - column.mean() for column in rows.iloc[:, 1:].to_numpy(float).T)
            moments = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
            sums = np.vstack([moments.sum(axis=0), resamples.totals(rows["subject"], moments)])
            n, sx, sy, sxx, syy, sxy = sums.T
            with np.errstate(invalid="ignore", divide="ignore"):
                r = (n * sxy - sx * sy) / np.sqrt((n * sxx - sx**2) * (n * syy - sy**2))
            records.append({"image": image, **estimate(r[0], r[1:]).named("correlation")})
    return pd.DataFrame(records)


def large_groups(
    table: pd.DataFrame, attribute: str, min_group: int
) -> list[tuple[str, pd.DataFrame]]:
    """Each level with its rows, if it is large enough that its figures point to nobody."""
    groups = table.groupby(attribute)
    return [(level, rows) for level, rows in groups if rows["subject"].nunique() >= min_group]


def group_errors(
    genuine: pd.DataFrame,
    points: list[OperatingPoint],
    impostors: Impostors | None,
    settings: Analysis,
    resamples: Resamples,
) -> pd.DataFrame:
    """A row per group and FMR. Years come from B_T fitted to the group alone."""
    records = []
    for attribute in genuine.columns.intersection(GROUPS) if points else []:
        for group, rows in large_groups(genuine, attribute, settings.min_group):
            subjects, model = rows["subject"].nunique(), None
            if "lapse_years" in rows:
                with suppress(FaceageError):
                    model = Model.of(rows.assign(lapse=rows["lapse_years"]), "lapse", resamples)
            for point in points:
                within = Estimate()
                if impostors and impostors.subjects is not None:
                    tail = impostors.groups.get((attribute, str(group)))
                    within = (
                        group_fmr(tail, point, impostors.subjects, resamples) if tail else within
                    )
                record = {"attribute": attribute, "group": group, "subjects": subjects}
                record |= {"fmr": point.fmr} | within.named("group_fmr")
                record |= point.fnmr(rows).named("fnmr")
                record |= years_columns(
                    "tolerated", model.tolerated(point, COVERAGES[-1]) if model else None
                )
                record |= years_columns(
                    "reenrollment", model.reenrollment(point, settings.max_fnmr) if model else None
                )
                records.append(record)
    return pd.DataFrame(records)


def disparities(groups: pd.DataFrame) -> pd.DataFrame:
    """NIST's two summaries of how unequal the groups' rates are (NISTIR 8429).

    `max_over_geomean` is 1 and `gini` is 0 for equal rates. A rate of zero leaves the first
    undefined.
    """
    records = []
    for (attribute, fmr), rows in (
        groups.groupby(["attribute", "fmr"], sort=False) if len(groups) else []
    ):
        for rate, column in (("FMR", "group_fmr"), ("FNMR", "fnmr")):
            if (n := len(x := rows[column].dropna().to_numpy())) > 1:
                ratio = x.max() / np.exp(np.log(x).mean()) if x.all() else np.nan
                gini = np.abs(x[:, None] - x).sum() / (2 * (n - 1) * x.sum()) if x.any() else 0.0
                summary = {"rate": rate, "max_over_geomean": ratio, "gini": gini}
                records.append({"attribute": attribute, "fmr": fmr, **summary})
    return pd.DataFrame(records)


def failures_to_acquire(attempts: pd.DataFrame, min_group: int) -> pd.DataFrame:
    """The share of attempts that `failed`: in all, by group and by lapse."""
    parts = [({"by": "all", "group": "all"}, attempts)]
    for attribute in attempts.columns.intersection(GROUPS):
        for group, rows in large_groups(attempts, attribute, min_group):
            parts.append(({"by": attribute, "group": group}, rows))
    for span, rows in lapse_bins(attempts):
        parts.append(
            ({"by": "lapse", "group": "{lapse_from:g} to {lapse_to:g}".format(**span)}, rows)
        )
    return pd.DataFrame(
        label
        | {"attempts": len(rows), "failed": int(rows["failed"].sum())}
        | subject_rate(rows["failed"], rows["subject"]).named("rate")
        for label, rows in parts
    )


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
    found = ScoreCounts.of(genuine["best_impostor"].to_numpy()).threshold(fpir)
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
