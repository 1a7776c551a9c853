"""Find the central face of each photo: large faces first, and finer only where there is none."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch

from faceage.datasets.dataset import Status
from faceage.faces.decode import FACE, Photo, face_record
from faceage.faces.mtcnn import Cascade

SMALLEST_FACE = 20  # pixels of the file
SURE = 0.9  # a less confident face is used only if no scan finds a better one
SAME_FACE = 0.7  # of the smaller box, the share that two boxes of one face have in common
PATCH = 96  # twice the side of the last network's input
PIXELS_AT_ONCE = 1 << 22  # bounds the memory of a scan


@dataclass(frozen=True)
class Scan:
    """One look at a photo, drawn in the middle of a gray square so that any sizes share a batch."""

    side: int
    smallest: int  # face, in pixels of the square
    fill: float = 1.0  # of the square, by the photo's longer side
    reach: float = np.inf  # a sure face makes later scans needless if its `_offset` is within this

    def zoom(self, photo: Photo) -> float:
        """Pixels of the square per pixel of the photo."""
        return self.side * self.fill / photo.size.max()

    def corner(self, photo: Photo) -> np.ndarray:
        """Where the photo's top left corner is in the square."""
        return (self.side - photo.size * self.zoom(photo)) / 2

    def square(self, photo: Photo) -> np.ndarray:
        """The square's pixels."""
        matrix = np.column_stack([self.zoom(photo) * np.eye(2), self.corner(photo)])
        return photo.warp(matrix, self.side, self.side)


SCANS = (
    Scan(256, 48, reach=0.25),  # a face near the edge may be a bystander's, so look again
    Scan(256, 36, fill=0.6),  # a face that fills the frame is found only with room around it
    Scan(512, 32),
    Scan(1024, 20),
)


class Detector:
    """MTCNN on one device. `map_` is a `map` that may use threads."""

    def __init__(self, device: str, map_: Callable[..., Iterable] = map) -> None:
        self._device, self._map, self._cascade = device, map_, Cascade().to(device)

    @torch.inference_mode()
    def __call__(self, photos: list[Photo]) -> list[np.ndarray]:
        """A `FACE` record for each photo."""
        seen = [np.empty(0, FACE) for _ in photos]
        faces = [face_record(Status.NO_FACE) for _ in photos]
        open_rows = list(range(len(photos)))
        for scan in SCANS:
            step = PIXELS_AT_ONCE // scan.side**2
            for start in range(0, len(open_rows), step):
                rows = open_rows[start : start + step]
                new = self._look([photos[row] for row in rows], scan)
                for row, candidates in zip(rows, new, strict=True):
                    seen[row] = np.concatenate([seen[row], candidates])
                    faces[row] = _central(photos[row], seen[row])
            open_rows = [row for row in open_rows if not _settled(photos[row], faces[row], scan)]
        if rows := [row for row, face in enumerate(faces) if face["status"] == Status.OK]:
            self._adjust([photos[row] for row in rows], [faces[row] for row in rows])
        return faces

    def _adjust(self, photos: list[Photo], faces: list[np.ndarray]) -> None:
        """Look once more at each face, now centered, and set its box and landmarks in place.

        A box otherwise depends on which proposals led to it, which a JPEG's noise can change.
        """
        boxes = np.array([face["box"] for face in faces])
        sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
        corners = (boxes[:, :2] + boxes[:, 2:] - sides) / 2

        def patch(photo: Photo, corner: np.ndarray, side: np.ndarray) -> np.ndarray:
            return photo.warp(np.column_stack([np.eye(2), -corner]) * PATCH / side, PATCH, PATCH)

        patches = np.stack(list(self._map(patch, photos, corners, sides)))
        shares = self._cascade.adjust(torch.from_numpy(patches).to(self._device))
        boxes, landmarks = (part.cpu().numpy() for part in shares)
        for face, corner, side, box, marks in zip(
            faces, corners, sides, boxes, landmarks, strict=True
        ):
            face["box"] = np.tile(corner, 2) + side * box
            face["landmarks"] = corner + side * marks

    def _look(self, photos: list[Photo], scan: Scan) -> list[np.ndarray]:
        squares = np.stack(list(self._map(scan.square, photos)))
        corners = np.array([scan.corner(photo) for photo in photos], np.float32)
        zooms = np.array([scan.zoom(photo) for photo in photos])
        limits = np.hstack([corners, scan.side - corners])
        inputs = (torch.from_numpy(array).to(self._device) for array in (squares, limits))
        candidates = self._cascade(*inputs, scan.smallest)
        square, boxes, confidence = (field.cpu().numpy() for field in candidates)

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


def _settled(photo: Photo, face: np.ndarray, scan: Scan) -> bool:
    return bool(face["confidence"] >= SURE and _offset(photo, face["box"]) <= scan.reach)


def _central(photo: Photo, faces: np.ndarray) -> np.ndarray:
    """The face nearest the photo's center, among the sure ones if there are any."""
    if not len(faces):
        return face_record(Status.NO_FACE)
    if (sure := faces["confidence"] >= SURE).any():
        faces = faces[sure]
    boxes = faces["box"]
    nearest = _offset(photo, boxes).argmin()

    # Several boxes usually cover the one face. Their mean is steadier than the best of them.
    shared = np.minimum(boxes, boxes[nearest])[:, 2:] - np.maximum(boxes, boxes[nearest])[:, :2]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    same = faces[shared.clip(0).prod(axis=1) > SAME_FACE * np.minimum(areas, areas[nearest])]
    odds = 1 / (1.0001 - same["confidence"])  # finite at a confidence of 1
    box = np.average(same["box"], axis=0, weights=odds)
    return face_record(Status.OK, box, confidence=same["confidence"].max())
