"""Means over probes from overlapping draws, with intervals over subjects.

A subject tested in 20 draws is still one person, so more draws cannot shrink an interval past what
the number of subjects allows. Probes of one draw also share its spaces and router, which adds to
the variance: V = V_subject + max(V_draw - V_probe, 0), after two-way clustering.
"""

import numpy as np
import pandas as pd
from scipy import stats

from faceage.analysis.rates import wilson
from faceage.analysis.resampling import CONFIDENCE, Estimate


def rate(events: np.ndarray, probes: pd.DataFrame) -> Estimate:
    """The mean of values from 0 to 1, one for each row of `probes`."""
    subjects = probes["subject"].nunique()
    return wilson(float(events.mean()), variance(events, probes), len(events), subjects)


def mean(values: np.ndarray, probes: pd.DataFrame) -> Estimate:
    """The mean of any values, such as paired differences, with Student's interval."""
    subjects, center = probes["subject"].nunique(), float(values.mean()) if len(values) else np.nan
    if subjects < 2:
        return Estimate(center)
    half = stats.t.ppf((1 + CONFIDENCE) / 2, subjects - 1) * np.sqrt(variance(values, probes))
    return Estimate(center, center - half, center + half)


def variance(values: np.ndarray, probes: pd.DataFrame) -> float:
    """The variance of the values' mean."""
    excess = (values - values.mean()) / len(values)

    def clustered(name: str) -> float:
        totals = np.bincount(pd.factorize(probes[name])[0], excess)
        return float(totals @ totals) * len(totals) / max(len(totals) - 1, 1)

    return clustered("subject") + max(clustered("draw") - float(excess @ excess), 0)
