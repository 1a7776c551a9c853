"""What is known about the face in one image, and why there may be none."""

from enum import StrEnum

import numpy as np


class Status(StrEnum):
    """What became of an image."""

    OK = "ok"
    MISSING = "missing"  # no such file
    UNREADABLE = "unreadable"  # not an image, or a damaged one
    TOO_LARGE = "too_large"
    NO_FACE = "no_face"
    NO_TEMPLATE = "no_template"  # the matcher gave nothing usable


# Positions are in pixels of the upright, full-size image, from its top left corner.
FACE = np.dtype(
    [
        ("status", "U12"),
        ("box", "f4", (4,)),  # left, top, right, bottom
        ("landmarks", "f4", (5, 2)),  # eyes, nose, mouth corners; left to right in the image
        ("confidence", "f4"),
    ]
)


def face(
    status: Status,
    box: np.ndarray | float = np.nan,
    landmarks: np.ndarray | float = np.nan,
    confidence: float = np.nan,
) -> np.ndarray:
    """One `FACE` record."""
    return np.array((status.value, box, landmarks, confidence), FACE)
