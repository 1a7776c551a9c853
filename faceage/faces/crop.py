"""Cut out the face in the form that a matcher asks for."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from faceage.errors import require
from faceage.faces.decode import Photo
from faceage.settings import require_choice

# Where each alignment puts the first landmarks, as shares of the crop's width and height.
TEMPLATES = {"eyes": np.array([[0.30, 40 / 110], [0.70, 40 / 110]])}


@dataclass(frozen=True)
class Crop:
    """`align="box"` stretches the detector's box, with `margin` pixels of the crop around it.

    `align="eyes"` rotates and scales the face so that the eyes land on fixed points.
    """

    width: int = 160
    height: int = 160
    align: str = "box"
    margin: int = 0

    def __post_init__(self) -> None:
        require_choice("crop.align", self.align, ["box", *TEMPLATES])
        require(
            0 <= self.margin < min(self.width, self.height),
            "crop.margin must be at least 0, and less than the crop's width and height.",
        )

    def cut(self, photo: Photo, face: np.ndarray) -> np.ndarray:
        """The crop, as uint8 RGB (height, width, 3). A face with no box is the whole photo."""
        size = np.array([self.width, self.height])
        if np.isnan(face["box"]).any():
            return self._stretch(photo, np.array([0, 0, *photo.size]))
        if self.align in TEMPLATES:
            template = TEMPLATES[self.align] * size
            matrix = similarity(face["landmarks"][: len(template)], template)
            return photo.warp(matrix, self.width, self.height)
        extra = (face["box"][2:] - face["box"][:2]) * self.margin / (size - self.margin) / 2
        return self._stretch(photo, face["box"] + np.concatenate([-extra, extra]))

    def _stretch(self, photo: Photo, box: np.ndarray) -> np.ndarray:
        photo = photo.at_least(max((self.width, self.height) / (box[2:] - box[:2])))
        region = tuple((box * photo.scale).clip(0, photo.image.size * 2))
        size = (self.width, self.height)
        return np.asarray(photo.image.resize(size, Image.Resampling.BILINEAR, region))


def similarity(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rotation, scale and shift (2, 3) that best takes points (n, 2) to their targets."""
    source, target = points @ [1, 1j], targets @ [1, 1j]
    (turn, shift), *_ = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
