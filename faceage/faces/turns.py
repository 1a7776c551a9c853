"""A photo turned by right angles, as a scan that lies on its side or upside down must be."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceage.datasets.dataset import Fault
from faceage.errors import Caution
from faceage.faces.decode import Photo

TURNS = (90, 180, 270)  # degrees clockwise


@dataclass(frozen=True)
class View:
    """A photo after a clockwise `turn`. No pixel is moved until some are asked for."""

    photo: Photo
    turn: int = 0

    @property
    def size(self) -> np.ndarray:
        """Full-size width and height."""
        return self.photo.size[::-1] if self.turn % 180 else self.photo.size

    def warp(self, matrix: np.ndarray, width: int, height: int) -> np.ndarray:
        """As `Photo.warp`, from positions in this view."""
        if self.turn:
            rotation, shift = self._motion()
            linear = matrix[:, :2]
            matrix = np.column_stack([linear @ rotation, linear @ shift + matrix[:, 2]])
        return self.photo.warp(matrix, width, height)

    def from_photo(self, points: np.ndarray) -> np.ndarray:
        """Where the photo's points (n, 2) are in this view."""
        rotation, shift = self._motion()
        return points @ rotation.T + shift

    def face_in_photo(self, face: np.ndarray) -> np.ndarray:
        """The `FACE` record of a face in this view, with positions in the photo, and the turn."""
        if not self.turn:
            return face
        rotation, shift = self._motion()
        moved = face.copy()
        moved["box"] = np.sort((face["box"].reshape(2, 2) - shift) @ rotation, axis=0).ravel()
        moved["landmarks"] = (face["landmarks"] - shift) @ rotation
        moved["turn"] = self.turn
        return moved

    def _motion(self) -> tuple[np.ndarray, np.ndarray]:
        """The rotation (2, 2), and then the shift (2,), that take the photo to this view."""
        rotation = np.linalg.matrix_power(np.array([[0, -1], [1, 0]]), self.turn // 90)
        return rotation, (self.size - rotation @ self.photo.size) / 2


class Turned(Fault):
    """The images that were turned upright. They stay in a study."""

    def counted(self, noun: str = "image") -> Caution:
        return Caution("turned_images", super().counted(noun).text)


def turned(turns: np.ndarray, rows: pd.Index) -> list[Fault]:
    """A list with the fault of the rows that have a turn, or an empty list."""
    cause = "the face lay on its side or upside down"
    outcome = "They were turned upright, which faces.turn=false prevents."
    return [Turned(cause, rows[turns != 0], outcome=outcome)] if turns.any() else []
