"""Find the central face of each photo: large faces first, and finer only where there is none."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch

from faceage.datasets.dataset import Status
from faceage.faces.decode import FACE, Photo, face
from faceage.faces.mtcnn import Cascade

SMALLEST_FACE = 20  # pixels of the file
SURE = 0.9  # a less confident face is used only if no search finds a better one
PATCH = 96
PIXELS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Search:
    """One look at a photo, drawn in the middle of a gray square so that any sizes share a batch."""

    side: int
    smallest: int  # face, in pixels of the square
    fill: float = 1.0  # of the square, by the photo's longer side
    reach: float = np.inf  # a sure face ends the search if its `_offset` is within this

    def zoom(self, photo: Photo) -> float:
        return self.side * self.fill / photo.size.max()

    def corner(self, photo: Photo) -> np.ndarray:
        return (self.side - photo.size * self.zoom(photo)) / 2

    def square(self, photo: Photo) -> np.ndarray:
        matrix = np.column_stack([self.zoom(photo) * np.eye(2), self.corner(photo)])
        return photo.warp(matrix, self.side, self.side)


SEARCHES = (
    Search(256, 48, reach=0.25),  # a face near the edge may be a bystander's, so look again
    Search(256, 36, fill=0.6),  # a face that fills the frame is found only with room around it
    Search(512, 32),
    Search(1024, 20),
)


class Detector:
    """MTCNN on one device. `spread` is a `map` that may use threads."""

    def __init__(self, device: str, spread: Callable[..., Iterable] = map) -> None:
        self._device, self._spread, self._cascade = device, spread, Cascade().to(device)

    @torch.inference_mode()
    def __call__(self, photos: list[Photo]) -> list[np.ndarray]:
        """A `FACE` record for each photo."""
        seen = [np.empty(0, FACE) for _ in photos]
        faces = [face(Status.NO_FACE) for _ in photos]
        open_rows = list(range(len(photos)))
        for search in SEARCHES:
            step = PIXELS_AT_ONCE // search.side**2
            for start in range(0, len(open_rows), step):
                rows = open_rows[start : start + step]
                found = self._look([photos[row] for row in rows], search)
                for row, candidates in zip(rows, found, strict=True):
                    seen[row] = np.concatenate([seen[row], candidates])
                    faces[row] = _central(photos[row], seen[row])
            open_rows = [row for row in open_rows if not _settled(photos[row], faces[row], search)]
        if rows := [row for row, found in enumerate(faces) if found["status"] == Status.OK]:
            self._adjust([photos[row] for row in rows], [faces[row] for row in rows])
        return faces

    def _adjust(self, photos: list[Photo], faces: list[np.ndarray]) -> None:
        """Look once more at each face, now centered, and set its box and landmarks in place.

        A box otherwise depends on which proposals led to it, which a JPEG's noise can change.
        """
        boxes = np.array([found["box"] for found in faces])
        sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
        corners = (boxes[:, :2] + boxes[:, 2:] - sides) / 2

        def patch(photo: Photo, corner: np.ndarray, side: np.ndarray) -> np.ndarray:
            return photo.warp(np.column_stack([np.eye(2), -corner]) * PATCH / side, PATCH, PATCH)

        patches = np.stack(list(self._spread(patch, photos, corners, sides)))
        shares = self._cascade.adjust(torch.from_numpy(patches).to(self._device))
        boxes, landmarks = (part.cpu().numpy() for part in shares)
        for found, corner, side, box, marks in zip(
            faces, corners, sides, boxes, landmarks, strict=True
        ):
            found["box"], found["landmarks"] = (
                np.tile(corner, 2) + side * box,
                corner + side * marks,
            )

    def _look(self, photos: list[Photo], search: Search) -> list[np.ndarray]:
        squares = np.stack(list(self._spread(search.square, photos)))
        corners = np.array([search.corner(photo) for photo in photos], np.float32)
        zooms = np.array([search.zoom(photo) for photo in photos])
        limits = np.hstack([corners, search.side - corners])
        inputs = (torch.from_numpy(array).to(self._device) for array in (squares, limits))
        found = self._cascade(*inputs, search.smallest)
        square, boxes, confidence = (field.cpu().numpy() for field in found)

        faces = np.zeros(len(square), FACE)
        faces["box"] = (boxes - np.tile(corners[square], 2)) / zooms[square, None]
        faces["confidence"] = confidence
        sizes = faces["box"][:, 2:] - faces["box"][:, :2]
        usable = (sizes.max(axis=1) >= SMALLEST_FACE) & (sizes.min(axis=1) > 0)
        return [faces[usable & (square == row)] for row in range(len(photos))]


def _offset(photo: Photo, boxes: np.ndarray) -> np.ndarray:
    """From each box's center to the photo's, as a share of the photo's longer side."""
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2
    return np.linalg.norm(centers - photo.size / 2, axis=-1) / photo.size.max()


def _settled(photo: Photo, found: np.ndarray, search: Search) -> bool:
    return bool(found["confidence"] >= SURE and _offset(photo, found["box"]) <= search.reach)


def _central(photo: Photo, faces: np.ndarray) -> np.ndarray:
    """The face nearest the photo's center, among the sure ones if there are any."""
    if not len(faces):
        return face(Status.NO_FACE)
    if (sure := faces["confidence"] >= SURE).any():
        faces = faces[sure]
    boxes = faces["box"]
    nearest = _offset(photo, boxes).argmin()

    # Several boxes usually cover the one face. Their mean is steadier than the best of them.
    shared = np.minimum(boxes, boxes[nearest])[:, 2:] - np.maximum(boxes, boxes[nearest])[:, :2]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    same = faces[shared.clip(0).prod(axis=1) > 0.7 * np.minimum(areas, areas[nearest])]
    odds = 1 / (1.0001 - same["confidence"])
    box = np.average(same["box"], axis=0, weights=odds)
    return face(Status.OK, box, confidence=same["confidence"].max())
