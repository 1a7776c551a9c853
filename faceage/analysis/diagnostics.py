"""Where the basic model fits badly, and which subjects it fits worst."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from faceage.analysis.models import Model
from faceage.analysis.rates import subject_rate
from faceage.analysis.resampling import Estimate, Resamples
from faceage.errors import FaceageError

TAIL = 0.01
# With thousands of subjects any misfit is significant, so it must also be large enough to matter.
BEND_P, BEND_SD, TAIL_RATIO = 0.01, 0.1, 1.25


@dataclass(frozen=True)
class Diagnostics:
    """Of B_T. Effects and residuals are in SDs of the genuine scores."""

    residuals: np.ndarray
    subjects: pd.DataFrame  # each one's own `intercept`, `slope`, and `side` of the 95% band
    bend_p: float  # of the likelihood-ratio test for a term in lapse squared
    bend_sd: float  # how far that term moves the mean, over the middle 95% of lapses
    low_tail: Estimate  # the share of scores below the model's first percentile

    @property
    def bends(self) -> bool:
        return self.bend_p < BEND_P and self.bend_sd > BEND_SD

    @property
    def tail_misfits(self) -> bool:
        share, low, high = self.low_tail
        return not (low <= TAIL <= high or 1 / TAIL_RATIO < share / TAIL < TAIL_RATIO)


def diagnose(model: Model) -> Diagnostics:
    """Check a model whose only term is the lapse."""
    rows, fit = model.design.rows, model.fit
    _, z = model.design.matrices(rows)
    subject, names = pd.factorize(rows["subject"], sort=True)
    covariance, residual = fit.covariance[0], fit.residual[0]
    deviations = (rows["score"].to_numpy() - model.center) / model.sd - z @ fit.fixed[0]

    # Each subject's expected effects: b = G inv(Z'Z G + sigma^2 I) Z'r, which allows a singular G.
    zz, zr = np.zeros((len(names), 2, 2)), np.zeros((len(names), 2, 1))
    np.add.at(zz, subject, z[:, :, None] * z[:, None, :])
    np.add.at(zr, subject, (z * deviations[:, None])[..., None])
    effects = (covariance @ np.linalg.solve(zz @ covariance + residual * np.eye(2), zr))[..., 0]
    own = np.vecdot(z, effects[subject])

    between = np.vecdot(z @ covariance, z).clip(1e-300)
    offsets = pd.Series(own / np.sqrt(between)).groupby(subject)
    edge = ndtri(0.975)
    side = np.select([offsets.min() < -edge, offsets.max() > edge], ["below", "above"], "inside")
    subjects = pd.DataFrame(effects + fit.fixed[0], columns=["intercept", "slope"])
    low = pd.Series(deviations / np.sqrt(between + residual) < ndtri(TAIL))
    return Diagnostics(
        deviations - own,
        subjects.assign(subject=names, side=side)[["subject", "side", "intercept", "slope"]],
        *_bend(model),
        subject_rate(low, rows["subject"]),
    )


def _bend(line: Model) -> tuple[float, float]:
    rows = line.design.rows
    no_replicates = Resamples.draw(pd.Index(rows["subject"]), 0, 0)
    try:
        curve = Model.of(rows, "lapse + I(lapse**2)", no_replicates)
    except FaceageError:
        return np.nan, np.nan
    lapses = np.linspace(rows["lapse"].quantile(0.025), rows["lapse"].quantile(0.975), 50)
    gap = curve.trend(curve.fit, lapses).mean - line.trend(line.fit, lapses).mean
    gain = max(0, line.fit.deviance[0] - curve.fit.deviance[0])
    return float(chdtrc(1, gain)), float(np.abs(gap).max() / line.sd)
