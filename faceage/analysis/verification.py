"""Observed verification errors: by lapse beside the model's, and over all thresholds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.analysis.models import Model
from faceage.analysis.rates import lapse_bins
from faceage.analysis.resampling import Resamples, estimate
from faceage.analysis.thresholds import OperatingPoint
from faceage.scoring.impostors import Impostors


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
