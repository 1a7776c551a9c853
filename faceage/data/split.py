"""Set subjects aside for training, the same ones whatever the matcher."""

import pandas as pd

from faceage.errors import require
from faceage.storage.digests import settings_digest


def training_subjects(subjects: pd.Series, share: float, seed: int) -> set[str]:
    """A share of the subjects that depends only on their IDs and the seed."""
    require(0 < share <= 1, f"train_share is {share}; it must be above 0 and at most 1.")
    shuffled = sorted(subjects.unique(), key=lambda subject: settings_digest(seed, subject))
    return set(shuffled[: max(1, round(share * len(shuffled)))])
