"""Cut out the face in the form that a matcher asks for."""

from typing import Literal

import numpy as np
from PIL import Image
from pydantic import NonNegativeInt, PositiveInt

from faceage.datasets.dataset import Status
from faceage.errors import require
from faceage.faces.decode import GRAY, Photo, face_record
from faceage.settings import settings

# Where each alignment puts the first landmarks, as shares of the crop's width and height.
_ARCFACE = [
    (38.2946, 51.6963),
    (73.5318, 51.5014),
    (56.0252, 71.7366),
    (41.5493, 92.3655),
    (70.7299, 92.2041),
]
TEMPLATES = {
    "eyes": np.array([[0.30, 40 / 110], [0.70, 40 / 110]]),
    "five_points": np.array(_ARCFACE) / 112,
}
BLACK = 0  # what InsightFace pads a five-point crop with, and so what its networks have seen
BOX_AROUND_EYES = np.array([-1.07, -1.09, 1.07, 1.69])  # the detector's usual box, in eye distances


@settings("matcher.crop")
class Crop:
    """The part of a photograph that a matcher is given, and its size.

    Args:
        width: In pixels.
        height: In pixels.
        align: box stretches the face's box; eyes or five_points fits landmarks to fixed places.
        margin: Pixels of the crop's width and height that lie around the face. Needs align=box.

    Example:
        >>> faceage.Crop(112, 112, "five_points")  # ArcFace's
        Crop(width=112, height=112, align='five_points', margin=0)
    """

    width: PositiveInt = 160
    height: PositiveInt = 160
    align: Literal["box", "eyes", "five_points"] = "box"
    margin: NonNegativeInt = 0

    def __post_init__(self) -> None:
        require(
            self.align == "box" or not self.margin or type(self) is not Crop,
            "crop.margin goes with crop.align=box.",
        )
        require(
            self.margin < min(self.width, self.height),
            "crop.margin must be less than the crop's width and height.",
        )

    def landmarks(self) -> np.ndarray:
        """Where `eyes` or `five_points` puts the landmarks, from the crop's top left corner."""
        template = TEMPLATES[self.align] * [self.width, self.height]
        # ArcFace's template counts from the center of the first pixel, as OpenCV does.
        return template + 0.5 if self.align == "five_points" else template

    def cut(self, photo: Photo, face: np.ndarray) -> np.ndarray:
        """The upright crop, as uint8 RGB (height, width, 3). With no box, it is the whole photo."""
        size = np.array([self.width, self.height])
        if np.isnan(face["box"]).any():
            return _stretch(photo, np.array([0, 0, *photo.size]), size)
        if self.align in TEMPLATES:  # fitting the landmarks also makes a turned face upright
            targets, fill = self.landmarks(), BLACK if self.align == "five_points" else GRAY
            matrix = similarity(face["landmarks"][: len(targets)], targets)
            return photo.warp(matrix, self.width, self.height, fill)
        size = size[::-1] if face["turn"] % 180 else size  # of the crop before it is turned
        extra = (face["box"][2:] - face["box"][:2]) * self.margin / (size - self.margin) / 2
        crop = _stretch(photo, face["box"] + np.concatenate([-extra, extra]), size)
        return np.ascontiguousarray(np.rot90(crop, -face["turn"] // 90))


def _stretch(photo: Photo, box: np.ndarray, size: np.ndarray) -> np.ndarray:
    photo = photo.at_least(max(size / (box[2:] - box[:2])))
    region = tuple((box * photo.scale).clip(0, photo.image.size * 2))
    return np.asarray(photo.image.resize(size.tolist(), Image.Resampling.BILINEAR, region))


def similarity(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rotation, scale and shift (2, 3) that best takes points (n, 2) to their targets."""
    source, target = points @ [1, 1j], targets @ [1, 1j]
    (turn, shift), *_ = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def face_at(eyes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The `FACE` record of an average upright face with these two eyes, given in either order.

    Eyes that are outside a photo of this size, or not side by side, give no face.
    """
    if not np.all((eyes >= 0) & (eyes <= size)) or np.ptp(eyes[:, 0]) < 2:
        return face_record(Status.NO_FACE)
    eyes, average = eyes[np.argsort(eyes[:, 0])], TEMPLATES["five_points"]
    matrix = similarity(average[:2], eyes)
    box = np.tile(eyes.mean(axis=0), 2) + BOX_AROUND_EYES * np.linalg.norm(eyes[1] - eyes[0])
    return face_record(Status.OK, box, average @ matrix[:, :2].T + matrix[:, 2])


@settings("matcher.crop")
class Surround(Crop):
    """An aligned crop in the middle of more of the photograph.

    Unlike a box with a margin, it is never stretched or cut short by the photograph's edge, so the
    face is always at the same place.

    Args:
        align: eyes or five_points: the landmarks that are fitted to fixed places.
        margin: Pixels of the crop's width and height that lie around the aligned face.

    Example:
        >>> faceage.Surround(120, 120, "eyes", margin=20).landmarks()[:, 0].tolist()
        [40.0, 80.0]
    """

    width: PositiveInt = 240
    height: PositiveInt = 240
    align: Literal["eyes", "five_points"] = "five_points"
    margin: NonNegativeInt = 72

    def landmarks(self) -> np.ndarray:
        """Where the alignment puts the landmarks, eyes first."""
        inner = np.array([self.width, self.height]) - self.margin
        return TEMPLATES[self.align] * inner + self.margin / 2

    def cut(self, photo: Photo, face: np.ndarray) -> np.ndarray:
        if np.isnan(face["box"]).any():
            inner = Crop(self.width - self.margin, self.height - self.margin).cut(photo, face)
            border = (self.margin // 2, self.margin - self.margin // 2)
            return np.pad(inner, (border, border, (0, 0)), constant_values=GRAY)
        targets = self.landmarks()
        matrix = similarity(face["landmarks"][: len(targets)], targets)
        return photo.warp(matrix, self.width, self.height)
