"""The Lightning module that takes a batch of photos to faces, and faces to results."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule

from faceage.extraction.loading import Batch, batches
from faceage.extraction.settings import Loader
from faceage.extraction.trainer import quiet_lightning, trainer_on
from faceage.extraction.work import Work
from faceage.faces.crop import face_at
from faceage.faces.decode import Photo
from faceage.faces.detect import Detector
from faceage.faces.face import Status, face, stop_if_most_fail
from faceage.progress import working


class Extraction(LightningModule):
    """Fills in whatever the ledgers lack. It sets its own precision, network by network."""

    def __init__(
        self, work: Work, spread: Callable[..., Iterable], advance: Callable[[float], None]
    ) -> None:
        super().__init__()
        self._work, self._spread, self._advance = work, spread, advance
        self._statuses = Counter(str(found["status"]) for found in work.faces.rows.values())

    def on_predict_start(self) -> None:
        device = str(self.trainer.strategy.root_device)
        self._detector = Detector(device, self._spread)
        self._extractors = [reader.extractor(device) for reader, _ in self._work.readers]

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch

    def predict_step(self, batch: Batch) -> None:
        faces = self._work.faces
        unknown = [key for key in batch if key not in faces.rows]
        photos = {key: photo for key, photo in batch.items() if isinstance(photo, Photo)}
        failed = {key: status for key, status in batch.items() if isinstance(status, Status)}
        faces.add(failed, map(face, failed.values()))
        new = {key: photo for key, photo in photos.items() if key not in faces.rows}
        if not self._work.detect:
            faces.add(new, [face(Status.OK) for _ in new])
        else:
            marked = {key: eyes for key in new if (eyes := self._work.files[key].eyes)}
            faces.add(marked, [_marked_face(new.pop(key), eyes) for key, eyes in marked.items()])
            faces.add(new, self._detector(list(new.values())))

        found = [key for key in photos if faces.rows[key]["status"] == Status.OK]
        for (reader, ledger), extract in zip(self._work.readers, self._extractors, strict=True):
            if wanted := [key for key in found if key not in ledger.rows]:
                pairs = ([photos[key] for key in wanted], [faces.rows[key] for key in wanted])
                ledger.add(wanted, extract(np.stack(list(self._spread(reader.crop.cut, *pairs)))))
        self._statuses.update(str(faces.rows[key]["status"]) for key in unknown)
        stop_if_most_fail(self._statuses)
        self._advance(len(batch))


def _marked_face(photo: Photo, coordinates: tuple[float, ...]) -> np.ndarray:
    eyes = np.reshape(coordinates, (2, 2))
    inside = np.all((eyes >= 0) & (eyes <= photo.size))
    return face_at(eyes) if inside and np.ptp(eyes[:, 0]) >= 2 else face(Status.NO_FACE)


def predict(work: Work, keys: list[str], loader: Loader, device: str) -> None:
    """Do the work for these images. Whatever is finished is saved, however the run ends."""
    files = {key: work.files[key] for key in keys}
    with (
        ThreadPoolExecutor(loader.threads) as pool,
        working(f"Reading {len(files):,} images", len(files), quiet=len(files) < 100) as advance,
        quiet_lightning(),
    ):
        try:
            module = Extraction(work, pool.map, advance)
            trainer_on(device).predict(module, batches(files, loader), return_predictions=False)
        finally:
            work.save()
