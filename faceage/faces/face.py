"""What is known about the face in one image, and why there may be none."""

from collections import Counter
from enum import StrEnum

import numpy as np

from faceage.errors import FaceageError


class Status(StrEnum):
    """What became of an image."""

    OK = "ok"
    MISSING = "missing"  # no such file
    UNREADABLE = "unreadable"  # not an image, or a damaged one
    TOO_LARGE = "too_large"
    NO_FACE = "no_face"
    NO_TEMPLATE = "no_template"  # the matcher gave nothing usable
    DUPLICATE = "duplicate"  # a copy of another image of its subject
    TWO_SUBJECTS = "two_subjects"  # the same photograph is listed under someone else


ADVICE: dict[str, str] = {
    Status.MISSING: "Paths are relative to the manifest's folder.",
    Status.UNREADABLE: (
        "Check that the files are whole images, and not links or placeholders. Convert HEIC, AVIF "
        "and raw files to JPEG."
    ),
    Status.TOO_LARGE: "Reduce the images to under 150 megapixels.",
    Status.NO_FACE: "If the images are already cropped to the face, pass faces.cropped=true.",
    Status.NO_TEMPLATE: "The matcher's output is NaN or zero. Check its weights.",
    Status.DUPLICATE: "These files or vectors are identical to others of their subject.",
    Status.TWO_SUBJECTS: "These files or vectors are identical to another subject's.",
}
FEWEST_TO_JUDGE = 100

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


def explain_failures(statuses: Counter[str]) -> str:
    """How many images failed, why, and what to do about the most common cause."""
    failed = [(status, number) for status, number in statuses.most_common() if status != Status.OK]
    if not failed:
        return ""
    causes = ", ".join(f"{status}: {number:,}" for status, number in failed)
    total = statuses.total()
    return (
        f"{total - statuses[Status.OK]:,} of {total:,} images failed ({causes}). "
        f"{ADVICE[failed[0][0]]}"
    )


def stop_if_most_fail(statuses: Counter[str]) -> None:
    """Raise once a random share of the images shows, by three SDs, that over half of all fail."""
    total = statuses.total()
    if total >= FEWEST_TO_JUDGE and statuses[Status.OK] < total / 2 - 1.5 * np.sqrt(total):
        raise FaceageError(f"Stopped, because {explain_failures(statuses)}")
