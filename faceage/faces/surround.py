"""An aligned face with its surroundings, for a matcher that finds landmarks of its own."""

from dataclasses import dataclass

import numpy as np

from faceage.faces.crop import TEMPLATES, Crop, similarity
from faceage.faces.decode import Photo
from faceage.settings import require_choice


@dataclass(frozen=True)
class Surround(Crop):
    """An aligned crop that is `margin` pixels smaller, in the middle of more of the photograph.

    Unlike a box with a margin, it is never stretched or cut short by the photograph's edge, so the
    face is always at the same place.
    """

    width: int = 240
    height: int = 240
    align: str = "five_points"
    margin: int = 72

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("crop.align", self.align, TEMPLATES)

    def landmarks(self) -> np.ndarray:
        """Where the alignment puts the landmarks, eyes first."""
        inner = np.array([self.width, self.height]) - self.margin
        return TEMPLATES[self.align] * inner + self.margin / 2

    def cut(self, photo: Photo, found: np.ndarray) -> np.ndarray:
        if np.isnan(found["box"]).any():
            inner = Crop(self.width - self.margin, self.height - self.margin).cut(photo, found)
            border = (self.margin // 2, self.margin - self.margin // 2)
            return np.pad(inner, (border, border, (0, 0)), constant_values=128)
        targets = self.landmarks()
        matrix = similarity(found["landmarks"][: len(targets)], targets)
        return photo.warp(matrix, self.width, self.height)
