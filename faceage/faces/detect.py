"""Find the central face of each photo, and the turn that makes it upright.

Large faces are sought first, and finer ones only where there is none. A photo is tried in other
turns only if it shows no face that is plainly upright.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from faceage.datasets.dataset import Status
from faceage.faces.crop import face_at
from faceage.faces.decode import FACE, Photo, face_record
from faceage.faces.mtcnn import Cascade
from faceage.faces.turns import TURNS, View

SMALLEST_FACE = 20  # pixels of the file
SURE = 0.9  # a less confident face is used only if no scan finds a better one
UNMISTAKABLE = 0.95
FAINT = 0.975  # most faces that are found in the wrong turn are less confident
SAME_FACE = 0.7  # of the smaller box, the share that two boxes of one face have in common
PATCH = 96  # twice the side of the last network's input
PIXELS_AT_ONCE = 1 << 22  # bounds the memory of a scan

# Levels of uprightness, which is a sum of log odds. See `Cascade.uprightness`.
PLAINLY_UPRIGHT = 11  # no other turn is tried
PLAINLY_UPRIGHT_IF_FAINT = 14  # the same, for a face whose confidence is under `FAINT`
WORTH_A_TURN = 8  # the least for a face in another turn
LEAD_FOR_A_TURN = 2  # and by how much it must beat the face in the photo as it is


@dataclass(frozen=True)
class Scan:
    """One look at a photo, drawn in the middle of a gray square so that any sizes share a batch."""

    side: int
    smallest: int  # face, in pixels of the square
    fill: float = 1.0  # of the square, by the photo's longer side
    reach: float = np.inf  # a sure face makes later scans needless if its `_offset` is within this
    glance: bool = False  # for only one face, over the center, which must be `UNMISTAKABLE`
    # The photos that get this scan, by the pixels of their longer side.
    above: float = 0
    up_to: float = np.inf
    turned_from: float = 0  # a smaller one gets it only unturned

    def suits(self, view: View) -> bool:
        """Whether this view gets this scan."""
        longer = view.size.max()
        return self.above < longer <= self.up_to and longer >= self.turned_from * bool(view.turn)

    def zoom(self, view: View) -> float:
        """Pixels of the square per pixel of the photo."""
        return self.side * self.fill / view.size.max()

    def corner(self, view: View) -> np.ndarray:
        """Where the photo's top left corner is in the square."""
        return (self.side - view.size * self.zoom(view)) / 2

    def square(self, view: View) -> np.ndarray:
        """The square's pixels."""
        matrix = np.column_stack([self.zoom(view) * np.eye(2), self.corner(view)])
        return view.warp(matrix, self.side, self.side)


SCANS = (
    Scan(112, 28, glance=True),  # settles most portraits, at a third of the cost of the next
    Scan(256, 48, reach=0.25),  # a face near the edge may be a bystander's, so look again
    Scan(256, 36, fill=0.6),  # a face that fills the frame is found only with room around it
    # These are slow, and a scanner's photograph that needs them is large.
    Scan(512, 32, turned_from=640),
    Scan(512, 20, up_to=512, turned_from=640),
    Scan(1024, 20, above=512, turned_from=640),
)


class Found(NamedTuple):
    """A `FACE` record with positions in a view, and how much it is like an upright face."""

    view: View
    face: np.ndarray
    uprightness: float = -np.inf
    scans: int = 0  # that it took

    def is_plainly_upright(self) -> bool:
        """Whether no other turn need be tried."""
        faint = self.face["confidence"] < FAINT
        return self.uprightness >= (PLAINLY_UPRIGHT_IF_FAINT if faint else PLAINLY_UPRIGHT)

    def beats(self, unturned: "Found") -> bool:
        """Whether this is evidence enough to turn the photo."""
        return self.uprightness >= max(WORTH_A_TURN, unturned.uprightness + LEAD_FOR_A_TURN)


class Detector:
    """MTCNN on one device. `map_` is a `map` that may use threads. `turn` is `faces.turn`."""

    def __init__(self, device: str, map_: Callable[..., Iterable] = map, turn: bool = True) -> None:
        self._device, self._map, self._cascade = device, map_, Cascade().to(device)
        self._turn = turn

    @torch.inference_mode()
    def __call__(self, photos: list[Photo]) -> list[np.ndarray]:
        """A `FACE` record for each photo."""
        found = self._find([View(photo) for photo in photos], SCANS)
        doubtful = self._doubtful(found)
        righted: dict[int, View] = {}
        for depth, scan in enumerate(SCANS):
            # A face is as large in any turn, so no scan is needed beyond those that found it.
            rows = [row for row in doubtful if row not in righted and depth < found[row].scans]
            rows = [row for row in rows if scan.suits(View(photos[row], TURNS[0]))]
            others = self._find([View(photos[row], t) for row in rows for t in TURNS], [scan])
            righted |= {row: best.view for row, best in _better(found, rows, others).items()}
        # From the start, so that the face is the one that the upright photograph would give.
        for row, again in zip(righted, self._find(list(righted.values()), SCANS), strict=True):
            found[row] = again
        return [each.view.face_in_photo(each.face) for each in found]

    @torch.inference_mode()
    def at_eyes(self, marked: list[tuple[Photo, np.ndarray]]) -> list[np.ndarray]:
        """A `FACE` record for each photo and its two eyes (2, 2), which do not say what is up."""

        def placed(rows: Iterable[int], turns: Iterable[int]) -> list[Found]:
            pairs = [(View(marked[row][0], t), marked[row][1]) for row in rows for t in turns]
            found = [Found(view, face_at(view.from_photo(eyes), view.size)) for view, eyes in pairs]
            return self._examined(found, adjust=False) if self._turn else found

        found = placed(range(len(marked)), [0])
        rows = self._doubtful(found)
        for row, best in _better(found, rows, placed(rows, TURNS)).items():
            found[row] = best
        return [each.view.face_in_photo(each.face) for each in found]

    def _doubtful(self, found: list[Found]) -> list[int]:
        """The rows that are to be tried in other turns."""
        doubtful = [row for row, each in enumerate(found) if not each.is_plainly_upright()]
        return doubtful if self._turn else []

    def _find(self, views: list[View], scans: Iterable[Scan]) -> list[Found]:
        seen = [np.empty(0, FACE) for _ in views]
        found = [Found(view, face_record(Status.NO_FACE)) for view in views]
        open_rows = list(range(len(views)))
        for number, scan in enumerate(scans, 1):
            step = PIXELS_AT_ONCE // scan.side**2
            suited = [row for row in open_rows if scan.suits(views[row])]
            for start in range(0, len(suited), step):
                rows = suited[start : start + step]
                new = self._look([views[row] for row in rows], scan)
                for row, candidates in zip(rows, new, strict=True):
                    seen[row] = np.concatenate([seen[row], candidates])
                    found[row] = Found(views[row], _central(views[row], seen[row]), scans=number)
            open_rows = [r for r in open_rows if not _settled(views[r], found[r].face, scan)]
        return self._examined(found, adjust=True)

    def _examined(self, found: list[Found], *, adjust: bool) -> list[Found]:
        """Look once more at each face, now centered, for its uprightness.

        `adjust` also sets its box and landmarks, in place. A box otherwise depends on which
        proposals led to it, which a JPEG's noise can change.
        """
        rows = [row for row, each in enumerate(found) if each.face["status"] == Status.OK]
        if not rows:
            return found
        boxes = np.array([found[row].face["box"] for row in rows])
        sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True)
        corners = (boxes[:, :2] + boxes[:, 2:] - sides) / 2

        def patch(row: int, corner: np.ndarray, side: np.ndarray) -> np.ndarray:
            matrix = np.column_stack([np.eye(2), -corner]) * PATCH / side
            return found[row].view.warp(matrix, PATCH, PATCH)

        patches = np.stack(list(self._map(patch, rows, corners, sides)))
        pixels = torch.from_numpy(patches).to(self._device)
        *shares, odds = self._cascade.adjust(pixels)
        boxes, landmarks = (part.cpu().numpy() for part in shares)
        uprightness = (self._cascade.uprightness(pixels, odds) if self._turn else odds).tolist()
        examined = list(found)
        for at, row in enumerate(rows):
            examined[row] = found[row]._replace(uprightness=uprightness[at])
            if adjust:
                found[row].face["box"] = np.tile(corners[at], 2) + sides[at] * boxes[at]
                found[row].face["landmarks"] = corners[at] + sides[at] * landmarks[at]
        return examined

    def _look(self, views: list[View], scan: Scan) -> list[np.ndarray]:
        squares = np.stack(list(self._map(scan.square, views)))
        corners = np.array([scan.corner(view) for view in views], np.float32)
        zooms = np.array([scan.zoom(view) for view in views])
        limits = np.hstack([corners, scan.side - corners])
        inputs = (torch.from_numpy(array).to(self._device) for array in (squares, limits))
        candidates = self._cascade(*inputs, scan.smallest, scan.glance)
        square, boxes, confidence = (field.cpu().numpy() for field in candidates)

        faces = np.zeros(len(square), FACE)
        faces["box"] = (boxes - np.tile(corners[square], 2)) / zooms[square, None]
        faces["confidence"] = confidence
        sizes = faces["box"][:, 2:] - faces["box"][:, :2]
        usable = (sizes.max(axis=1) >= SMALLEST_FACE) & (sizes.min(axis=1) > 0)
        if scan.glance:
            usable &= confidence >= UNMISTAKABLE
        return [faces[usable & (square == row)] for row in range(len(views))]


def _better(found: list[Found], rows: list[int], others: list[Found]) -> dict[int, Found]:
    """The best turn of each row that has a better one. `others` has each row in each of `TURNS`."""
    turns = (others[at : at + len(TURNS)] for at in range(0, len(others), len(TURNS)))
    best = (max(three, key=lambda each: each.uprightness) for three in turns)
    return {row: one for row, one in zip(rows, best, strict=True) if one.beats(found[row])}


def _offset(view: View, boxes: np.ndarray) -> np.ndarray:
    """From each box's center to the photo's, as a share of the photo's longer side."""
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2
    return np.linalg.norm(centers - view.size / 2, axis=-1) / view.size.max()


def _settled(view: View, face: np.ndarray, scan: Scan) -> bool:
    is_sure = bool(face["confidence"] >= SURE)
    return is_sure and (scan.reach == np.inf or bool(_offset(view, face["box"]) <= scan.reach))


def _central(view: View, faces: np.ndarray) -> np.ndarray:
    """The face nearest the photo's center, among the sure ones if there are any."""
    if not len(faces):
        return face_record(Status.NO_FACE)
    if len(faces) == 1:
        return face_record(Status.OK, faces["box"][0], confidence=faces["confidence"][0])
    if (sure := faces["confidence"] >= SURE).any():
        faces = faces[sure]
    boxes = faces["box"]
    nearest = _offset(view, boxes).argmin()

    # Several boxes usually cover the one face. Their mean is steadier than the best of them.
    shared = np.minimum(boxes, boxes[nearest])[:, 2:] - np.maximum(boxes, boxes[nearest])[:, :2]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    same = faces[shared.clip(0).prod(axis=1) > SAME_FACE * np.minimum(areas, areas[nearest])]
    odds = 1 / (1.0001 - same["confidence"])  # finite at a confidence of 1
    box = np.average(same["box"], axis=0, weights=odds)
    return face_record(Status.OK, box, confidence=same["confidence"].max())
