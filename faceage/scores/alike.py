"""Stop for a matcher that gives every pair much the same score."""

import numpy as np

from faceage.errors import FaceageError
from faceage.scores.tail import ScoreCounts

NARROW = 1e-3  # the scores' range, as a share of the largest one's size
TELLS_APART = 0.9  # the chance that a genuine score is above an impostor score
CAUSES = (
    "The likely cause is that the model gets other pixels than it was trained on, or has not got "
    "its trained weights. Check the matcher's mean, std, output and weights. A model that scales "
    "its own input needs matcher.mean=0 matcher.std=1."
)


def stop_if_alike(genuine: np.ndarray, impostors: ScoreCounts) -> None:
    """Raise if all the scores are nearly equal, unless they still tell people apart."""
    genuine = genuine[np.isfinite(genuine)]
    if not len(genuine) or not impostors.total:
        return
    scores = np.concatenate([genuine, impostors.scores])
    if not np.isfinite(scores).all() or np.ptp(scores) > NARROW * np.abs(scores).max():
        return
    if 1 - impostors.count(genuine).mean() / impostors.total < TELLS_APART:
        raise FaceageError(
            f"The matcher's scores are all alike, from {scores.min():.6g} to {scores.max():.6g} "
            f"for the same person and for different people. {CAUSES}"
        )
