"""Where a study gets the quality of each image, and the measure from geometry."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.quality.rqs import RankedQuality
from faceage.settings import settings
from faceage.tables import snake_case

EYE_DISTANCE_SCALE = 30  # pixels; the size factor is 0.63 here, 0.86 at 60 and 0.95 at 90
# An average face, in eye distances. The first two are from ArcFace's five-point template.
MOUTH_DROP = 1.155
NOSE_DROP = 0.572
NOSE_DEPTH = 0.5


def geometric_quality(landmarks: np.ndarray) -> np.ndarray:
    """100 * (1 - exp(-eye distance / 30)) * frontalness, for landmarks (n, 5, 2); NaN for NaN."""
    eye_distance = np.linalg.norm(landmarks[:, 1] - landmarks[:, 0], axis=-1)
    return -100 * np.expm1(-eye_distance / EYE_DISTANCE_SCALE) * frontalness(landmarks)


def frontalness(landmarks: np.ndarray) -> np.ndarray:
    """1 / (1 + tan^2 yaw + tan^2 pitch), for landmarks (n, 5, 2). Roll and size do not count.

    The nose stands out from the plane of the eyes and mouth, so a turn moves it across them.
    Landmarks that span no plane give 0.
    """
    left, right, nose, *corners = (landmarks.astype(float) @ [1, 1j]).T
    middle = (left + right) / 2
    across, down, nose = right - left, sum(corners) / 2 - middle, nose - middle
    area = _cross(across, down)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        tan_yaw = _cross(nose, down) / area / NOSE_DEPTH
        tan_pitch = (_cross(across, nose) / area * MOUTH_DROP - NOSE_DROP) / NOSE_DEPTH
        return np.where(area == 0, 0, 1 / (1 + tan_yaw**2 + tan_pitch**2))


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag


DESCRIPTIONS = {
    "rqs": "an RQS-style ranker, after Chen, Deng, Bai and Su (2015)",
    "geometry": "eye distance and frontalness",
    "column": "the manifest",
    "none": "",
}


@settings("quality")
class Quality:
    """Where each image's quality comes from.

    Args:
        measure: rqs, geometry, column or none. auto is the column if there is one, or else rqs.
        column: The manifest's column of qualities.
        weights: A folder from `faceage train quality=rqs`. By default, those that come with rqs.

    Example:
        >>> faceage.Quality("column", "sharpness")
        Quality(measure='column', column='sharpness', weights=None)
    """

    measure: Literal["auto", "rqs", "geometry", "column", "none"] = "auto"
    column: str = "quality"
    weights: str | Path | None = None

    def settled(self, images: pd.DataFrame, *, pixels: bool, landmarks: bool) -> "Quality":
        """Decide `auto`, and refuse a measure that the run has nothing to compute from."""
        measure, column = self.measure, snake_case(self.column)
        listed = column in images and images[column].notna().any()
        if measure == "auto":
            if not self.weights and (listed or column != "quality"):
                measure = "column"
            else:
                measure = "rqs" if self.weights or pixels else "none"
        require(
            measure != "column" or (listed and pd.api.types.is_numeric_dtype(images[column])),
            f"quality.column is {column!r}, but the manifest has no column of numbers by that "
            f"name. It has: {', '.join(images.select_dtypes('number').dropna(axis=1, how='all'))}.",
        )
        fix = f"Pass quality={'column' if listed else 'none'}."
        require(
            measure != "rqs" or pixels,
            f"quality=rqs reads images, and this matcher does not. {fix}",
        )
        require(
            measure != "geometry" or landmarks, f"quality=geometry needs the face detector. {fix}"
        )
        return Quality(measure, column, self.weights)

    def models(self) -> list[RankedQuality]:
        """What must be run on the face crops, for this measure."""
        return [RankedQuality(self.weights)] if self.measure == "rqs" else []

    def values(
        self, images: pd.DataFrame, faces: np.ndarray, outputs: list[np.ndarray]
    ) -> np.ndarray:
        """A quality per image, from its row, its face, and the outputs of `models`."""
        if self.measure == "rqs":
            return outputs[0].ravel().astype(float)
        if self.measure == "geometry":
            return geometric_quality(faces["landmarks"]).astype(float)
        if self.measure == "column":
            return images[self.column].to_numpy(float)
        return np.full(len(images), np.nan)
