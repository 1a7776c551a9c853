"""Which subjects validate a network, and the figure that they give."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from faceage.datasets.protocols import training_subjects
from faceage.errors import require

FMRS = np.geomspace(1e-3, 1e-1, 9)
MOST_SUBJECTS, MOST_IMAGES_EACH = 200, 12  # every pair is scored at every check


def held_out(subjects: pd.Series, share: float, seed: int) -> set[str]:
    """Subjects to validate on, from those with a genuine pair. Two or more are left to train."""
    counts = subjects.value_counts()
    require(len(counts) >= 2, "Training needs at least 2 subjects.")
    if not share:
        return set()
    paired = counts.index[counts >= 2].to_series()
    wanted = min(MOST_SUBJECTS, max(2, round(share * len(paired))))
    require(
        wanted <= min(len(paired), len(counts) - 2),
        f"Too few subjects to validate on {wanted} with two images each and train on 2 others. "
        "Add subjects, or set matcher.training.validation_share=0.",
    )
    return training_subjects(paired, wanted / len(paired), seed)


def verification(directions: np.ndarray, subjects: np.ndarray) -> dict[str, float]:
    """Over all pairs of unit vectors: 1 - FNMR at FMR 1%, and `validation`, its mean over `FMRS`.

    With a few subjects the rate at any one FMR is too coarse to choose between checkpoints.
    """
    first, second = np.triu_indices(len(subjects), 1)
    scores, genuine = (
        (directions @ directions.T)[first, second],
        subjects[first] == subjects[second],
    )
    fmr, accepted, _ = roc_curve(genuine, np.nan_to_num(scores, nan=-1), drop_intermediate=False)
    *rates, at_one_percent = (accepted[fmr <= limit].max() for limit in [*FMRS, 0.01])
    return {"validation": float(np.mean(rates)), "tar_at_fmr_0.01": float(at_one_percent)}
