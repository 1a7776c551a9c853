"""Find the central face of each photo: large faces first, and finer only where there is none."""

from dataclasses import dataclass

import numpy as np
import torch

from faceage.faces.decode import Photo
from faceage.faces.face import Status, face
from faceage.faces.mtcnn import Cascade

SMALLEST_FACE = 20  # pixels of the file
SURE = 0.95
PIXELS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Search:
    """One look at a photo, drawn in the middle of a gray square so that any sizes share a batch."""

    side: int
    smallest: int  # face, in pixels of the square
    fill: float = 1.0  # of the square, by the photo's longer side

    def zoom(self, photo: Photo) -> float:
        return self.side * self.fill / photo.size.max()

    def corner(self, photo: Photo) -> np.ndarray:
        return (self.side - photo.size * self.zoom(photo)) / 2

    def square(self, photo: Photo) -> np.ndarray:
        matrix = np.column_stack([self.zoom(photo) * np.eye(2), self.corner(photo)])
        return photo.warp(matrix, self.side, self.side)


PORTRAIT = Search(256, 48)
SEARCHES = (
    PORTRAIT,
    Search(256, 48, fill=0.6),  # a face that fills the frame is found only with room around it
    Search(512, 32),
    Search(1024, 20),
)


class Detector:
    """MTCNN on one device."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._cascade = device, Cascade().to(device)

    @torch.inference_mode()
    def __call__(self, photos: list[Photo]) -> list[np.ndarray]:
        """A `FACE` record for each photo."""
        faces = [face(Status.NO_FACE) for _ in photos]
        unsure = list(range(len(photos)))
        for search in SEARCHES:
            step = PIXELS_AT_ONCE // search.side**2
            for start in range(0, len(unsure), step):
                rows = unsure[start : start + step]
                found = self._look([photos[row] for row in rows], search)
                for row, record in zip(rows, found, strict=True):
                    if faces[row]["status"] != Status.OK or record["confidence"] >= SURE:
                        faces[row] = record
            unsure = [row for row in unsure if not faces[row]["confidence"] >= SURE]
        return faces

    def _look(self, photos: list[Photo], search: Search) -> list[np.ndarray]:
        squares = torch.from_numpy(np.stack([search.square(photo) for photo in photos]))
        corners = np.array([search.corner(photo) for photo in photos], np.float32)
        limits = torch.from_numpy(np.hstack([corners, search.side - corners]))
        found, marks = self._cascade(
            squares.to(self._device), limits.to(self._device), search.smallest
        )
        square, boxes, confidence, marks = (field.cpu().numpy() for field in (*found, marks))
        faces = []
        for row, (photo, corner) in enumerate(zip(photos, corners, strict=True)):
            own, zoom = square == row, search.zoom(photo)
            own_boxes = (boxes[own] - np.tile(corner, 2)) / zoom
            faces.append(_central(photo, own_boxes, (marks[own] - corner) / zoom, confidence[own]))
        return faces


def _central(
    photo: Photo, boxes: np.ndarray, landmarks: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    """The face nearest the photo's center, among the sure ones if there are any."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    usable = (sizes.max(axis=1) >= SMALLEST_FACE) & (sizes.min(axis=1) > 0)
    if not usable.any():
        return face(Status.NO_FACE)
    if (sure := usable & (confidence >= SURE)).any():
        usable = sure
    distance = np.linalg.norm(boxes[:, :2] + sizes / 2 - photo.size / 2, axis=1)
    nearest = np.where(usable, distance, np.inf).argmin()

    # Several boxes usually cover the one face. Their mean is steadier than the best of them.
    shared = np.minimum(boxes[:, 2:], boxes[nearest, 2:]) - np.maximum(boxes, boxes[nearest])[:, :2]
    areas = sizes.prod(axis=1)
    same = usable & (shared.clip(0).prod(axis=1) > 0.7 * np.minimum(areas, areas[nearest]))
    odds = 1 / (1.0001 - confidence[same])
    box, marks = (np.average(values[same], axis=0, weights=odds) for values in (boxes, landmarks))
    return face(Status.OK, box, marks, confidence[same].max())
