"""How often the 95% intervals hold the truth, over simulated studies with a known model.

Each study has its own subjects, genuine scores and impostor scores, and estimates its threshold.
Run from the repository's root:
    python -m scripts.coverage --subjects 500 40
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import ndtr

from faceage.aging.fits import Fit
from faceage.matchers.embeddings import Embeddings
from faceage.scores.impostors import summarize
from faceage.scores.pairs import AllPairs
from faceage.scores.scorer import scorer
from faceage.stats.bootstrap import Resamples, estimate
from faceage.stats.design import variables
from faceage.stats.rates import operating_point
from tests import simulated

FMR = 1e-3
DIMENSIONS = 40  # sets the threshold, and with it a crossing well within the lapses


def true_values() -> dict[str, float]:
    threshold = simulated.true_threshold(FMR, DIMENSIONS)
    t = np.linspace(0.1, 15, 10_000)
    (v0, v01), (_, v1) = simulated.COVARIANCE
    spread = np.sqrt(v0 + 2 * t * v01 + t**2 * v1 + simulated.RESIDUAL_SD**2)
    return {
        "slope": simulated.SLOPE,
        "threshold": threshold,
        "tolerated years, 95% band": simulated.true_crossing(threshold, 0.025),
        "tolerated years, 99% band": simulated.true_crossing(threshold, 0.005),
        "re-enrollment period": simulated.true_crossing(threshold, 0.05, simulated.RESIDUAL_SD),
        "FNMR": ndtr((threshold - simulated.MEAN - simulated.SLOPE * t) / spread).mean(),
    }


def intervals(subjects: int, seed: int) -> list[tuple[float, float]]:
    """One study's intervals, in the order of `true_values`."""
    genuine = simulated.genuine_scores(subjects, seed)
    manifest, vectors = simulated.embeddings(genuine, DIMENSIONS, seed + 1_000_000)
    impostors = summarize(
        AllPairs(manifest["subject"], scorer(Embeddings("vectors.npy"), vectors)), FMR
    )
    resamples = Resamples.draw(impostors.subjects, 1000, seed + 2_000_000)
    point = operating_point(FMR, impostors, resamples)
    fit = Fit.of(variables(genuine), "lapse", resamples)
    figures = [
        fit.slopes() * fit.sd,
        np.append(point.threshold, point.replicates),
        fit.tolerated(point, 0.95),
        fit.tolerated(point, 0.99),
        fit.reenrollment(point, 0.05),
    ]
    estimates = [*(estimate(values[0], values[1:]) for values in figures), point.fnmr(genuine)]
    return [(low, high) for _, low, high in estimates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, nargs="+", default=[500, 40])
    parser.add_argument("--studies", type=int, default=1200)
    options = parser.parse_args()
    table = pd.DataFrame({"truth": true_values()})
    for subjects in options.subjects:
        low, high = np.array([intervals(subjects, seed) for seed in range(options.studies)]).T
        truth = table[["truth"]].to_numpy()
        table[f"{subjects} subjects"] = ((low <= truth) & (truth <= high)).mean(axis=1)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
