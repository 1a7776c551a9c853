"""The tables behind `lme4.json`, which `scripts/reference_values.py` fits with lme4."""

import numpy as np
import pandas as pd

from faceage.stats.bootstrap import Resamples
from tests.simulated import genuine_scores

RESAMPLES = 12


def resampled_table():
    table = genuine_scores(30, seed=20)
    return table, Resamples.draw(pd.Index(table["subject"]), RESAMPLES, seed=0)


def cases():
    """Each case's table, fixed effects and random effects."""
    boundaries = {
        "ordinary": [[0.0016, -0.00003], [-0.00003, 0.000016]],
        "no_slope_variance": [[0.0016, 0], [0, 0]],
        "no_intercept_variance": [[0, 0], [0, 0.000016]],
        "no_variance": [[0, 0], [0, 0]],
        "correlation_plus_one": [[0.0016, 0.00016], [0.00016, 0.000016]],
        "correlation_minus_one": [[0.0016, -0.00016], [-0.00016, 0.000016]],
        "huge_variance": [[25, 0], [0, 0.25]],
    }
    found = {
        f"{name}_{subjects}": (genuine_scores(subjects, seed, covariance), "lapse", "lapse")
        for seed, (name, covariance) in enumerate(boundaries.items())
        for subjects in (5, 25, 300)
    }
    unbalanced = genuine_scores(80, seed=10, fewest=1, most=6)
    found |= {
        "unbalanced_B_T": (unbalanced, "lapse", "lapse"),
        "unbalanced_C_GR": (unbalanced, "lapse * (gender + race)", "lapse"),
        "unbalanced_Q_T": (unbalanced, "lapse * enroll_quality * probe_quality", "lapse"),
        "quadratic": (unbalanced, "lapse + I(lapse**2) + enroll_age", "lapse"),
    }
    varied = genuine_scores(120, seed=11, fewest=8, most=14)
    own = np.random.default_rng(0).normal(0, 0.002, 120)[pd.factorize(varied["subject"])[0]]
    varied["score"] += own * (varied["probe_quality"] - 70)
    found["equation_4"] = (
        varied,
        "lapse * enroll_quality * probe_quality",
        "lapse * probe_quality",
    )

    table, resamples = resampled_table()
    for number, weights in enumerate(resamples.weights):
        drawn = enumerate(np.repeat(resamples.subjects, weights))
        people = [table[table["subject"] == old].assign(subject=new) for new, old in drawn]
        found[f"resample_{number}"] = (pd.concat(people), "lapse", "lapse")
    return found
