"""Seeded scores and embeddings whose true model is known."""

from statistics import NormalDist

import numpy as np
import pandas as pd

MEAN, SLOPE, RESIDUAL_SD = 0.70, -0.015, 0.03
COVARIANCE = np.array([[0.04**2, -0.00003], [-0.00003, 0.004**2]])


def genuine_scores(subjects=200, seed=0, covariance=COVARIANCE, most=9, fewest=3):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(subjects), rng.integers(fewest, most + 1, subjects))
    lapse = rng.uniform(0.1, 15, len(who))
    own = rng.multivariate_normal([MEAN, SLOPE], covariance, subjects, method="eigh")[who]
    return pd.DataFrame(
        {
            "subject": [f"s{number:05d}" for number in who],
            "lapse_years": lapse,
            "score": own[:, 0] + own[:, 1] * lapse + rng.normal(0, RESIDUAL_SD, len(who)),
            "gender": np.array(["female", "male"])[who % 2],
            "race": np.array(["a", "B", "c"])[who % 3],
            "enroll_age": rng.uniform(20, 60, subjects)[who],
            "enroll_quality": rng.normal(70, 10, subjects)[who],
            "probe_quality": rng.normal(70, 10, len(who)),
        }
    )


def true_crossing(threshold, below, residual_sd=0.0):
    """The lapse at which a share `below` of trends, or of attempts, is under the threshold."""
    from scipy.optimize import brentq

    def margin(t):
        variance = np.array([1, t]) @ COVARIANCE @ [1, t] + residual_sd**2
        return MEAN + SLOPE * t + NormalDist().inv_cdf(below) * np.sqrt(variance) - threshold

    return brentq(margin, 0, 100)


def embeddings(genuine, dimensions=64, seed=0):
    """A manifest and unit vectors whose cosine with the subject's first is the table's score.

    Different subjects' vectors are independent and uniform on the sphere.
    """
    rng = np.random.default_rng(seed)
    who, names = pd.factorize(genuine["subject"])
    enrolled = rng.normal(size=(len(names), dimensions))
    enrolled /= np.linalg.norm(enrolled, axis=1, keepdims=True)
    aside = rng.normal(size=(len(who), dimensions))
    aside -= np.vecdot(aside, enrolled[who])[:, None] * enrolled[who]
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    cosine = genuine["score"].to_numpy()[:, None]
    probes = cosine * enrolled[who] + np.sqrt(1 - cosine**2) * aside
    first = genuine.drop_duplicates("subject")
    manifest = pd.concat(
        [
            first.assign(age=first["enroll_age"], quality=first["enroll_quality"]),
            genuine.assign(
                age=genuine["enroll_age"] + genuine["lapse_years"], quality=genuine["probe_quality"]
            ),
        ],
        ignore_index=True,
    )[["subject", "age", "gender", "race", "quality"]]
    manifest.insert(0, "path", [f"photo{row}.jpg" for row in manifest.index])
    return manifest, np.vstack([enrolled, probes]).astype(np.float32)


def true_threshold(fmr, dimensions=64):
    """The cosine that this share of independent directions exceeds."""
    from scipy.stats import beta

    return 2 * beta.isf(fmr, (dimensions - 1) / 2, (dimensions - 1) / 2) - 1


def save_embeddings(folder, genuine, **options):
    manifest, vectors = embeddings(genuine, **options)
    manifest.to_csv(folder / "manifest.csv", index=False)
    np.save(folder / "vectors.npy", vectors)
    return folder / "manifest.csv", folder / "vectors.npy"
