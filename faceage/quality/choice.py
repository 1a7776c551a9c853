"""Where a study gets the quality of each image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from faceage.errors import require
from faceage.quality.geometry import geometric_quality
from faceage.quality.rqs import RankedQuality
from faceage.settings import require_choice

DESCRIPTIONS = {
    "rqs": "an RQS-style ranker, after Chen, Deng, Bai and Su (2015)",
    "geometry": "eye distance and frontalness",
    "column": "the manifest",
    "none": "",
}


@dataclass(frozen=True)
class Quality:
    """`auto` takes the manifest's `column` if it has one, and otherwise `rqs` with `weights`."""

    measure: str = "auto"
    column: str = "quality"
    weights: Path | None = None

    def __post_init__(self) -> None:
        require_choice("quality.measure", self.measure, ["auto", *DESCRIPTIONS])

    def settled(self, images: pd.DataFrame, *, pixels: bool, landmarks: bool) -> "Quality":
        """Decide `auto`, and refuse a measure that the run has nothing to compute from."""
        measure, column = self.measure, self.column.lower()
        listed = column in images and images[column].notna().any()
        if measure == "auto" and self.weights:
            measure = "rqs"
        elif measure == "auto":
            measure = "column" if listed or column != "quality" else "rqs" if pixels else "none"
        require(
            measure != "column" or (listed and pd.api.types.is_numeric_dtype(images[column])),
            f"quality.column is {column!r}, but the manifest has no column of numbers by that "
            "name.",
        )
        require(measure != "rqs" or pixels, "quality=rqs reads images, and this matcher does not.")
        require(measure != "geometry" or landmarks, "quality=geometry needs the face detector.")
        return Quality(measure, column, self.weights)

    def readers(self) -> list[RankedQuality]:
        """What must see the face crops."""
        return [RankedQuality(self.weights)] if self.measure == "rqs" else []

    def values(self, images: pd.DataFrame, faces: np.ndarray, read: list[np.ndarray]) -> np.ndarray:
        """A quality per image, from its row, its face, and the results of `readers`."""
        if self.measure == "rqs":
            return read[0].ravel().astype(float)
        if self.measure == "geometry":
            return geometric_quality(faces["landmarks"]).astype(float)
        if self.measure == "column":
            return images[self.column].to_numpy(float)
        return np.full(len(images), np.nan)
