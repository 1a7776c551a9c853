"""Take one batch of photos to faces, and the faces to each reader's results."""

from collections.abc import Callable, Iterable

import numpy as np

from faceage.extraction.halving import Halving
from faceage.extraction.loading import Batch
from faceage.extraction.work import Work
from faceage.faces.crop import face_at
from faceage.faces.decode import Photo
from faceage.faces.detect import Detector
from faceage.faces.face import Status, face

Rows = dict[str, np.ndarray]


class Step:
    """Computes what the ledgers lack, and changes none of them, so threads may share it."""

    def __init__(self, work: Work, device: str, spread: Callable[..., Iterable]) -> None:
        self._work, self._spread = work, spread
        self._detector = Halving(Detector(device, spread))
        self._extractors = [Halving(reader.extractor(device)) for reader, _ in work.readers]

    def __call__(self, batch: Batch) -> list[Rows]:
        """The new rows for each of `work.ledgers`."""
        known = self._work.faces.rows
        new = self._faces({key: photo for key, photo in batch.items() if key not in known})
        faces = {key: new[key] if key in new else known[key] for key in batch}
        found = [
            key
            for key, photo in batch.items()
            if isinstance(photo, Photo) and faces[key]["status"] == Status.OK
        ]
        results = []
        for (reader, ledger), extract in zip(self._work.readers, self._extractors, strict=True):
            keys = [key for key in found if key not in ledger.rows]
            crops = self._spread(reader.crop.cut, map(batch.get, keys), map(faces.get, keys))
            results.append(dict(zip(keys, extract(np.array(list(crops))), strict=True)))
        return [*results, new]

    def _faces(self, batch: Batch) -> Rows:
        faces, unplaced = {}, {}
        for key, photo in batch.items():
            if isinstance(photo, Status):
                faces[key] = face(photo)
            elif not self._work.detect:
                faces[key] = face(Status.OK)
            elif eyes := self._work.files[key].eyes:
                faces[key] = _marked_face(photo, eyes)
            else:
                unplaced[key] = photo
        return faces | dict(zip(unplaced, self._detector(list(unplaced.values())), strict=True))


def _marked_face(photo: Photo, coordinates: tuple[float, ...]) -> np.ndarray:
    eyes = np.reshape(coordinates, (2, 2))
    inside = np.all((eyes >= 0) & (eyes <= photo.size))
    return face_at(eyes) if inside and np.ptp(eyes[:, 0]) >= 2 else face(Status.NO_FACE)
