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
        unknown = [digest for digest in batch if digest not in faces.rows]
        photos = {digest: photo for digest, photo in batch.items() if isinstance(photo, Photo)}
        failed = {digest: status for digest, status in batch.items() if isinstance(status, Status)}
        faces.add(failed, map(face, failed.values()))
        new = {digest: photo for digest, photo in photos.items() if digest not in faces.rows}
        if self._work.detect:
            faces.add(new, self._detector(list(new.values())))
        else:
            faces.add(new, [face(Status.OK) for _ in new])

        found = [digest for digest in photos if faces.rows[digest]["status"] == Status.OK]
        for (reader, ledger), extract in zip(self._work.readers, self._extractors, strict=True):
            if wanted := [digest for digest in found if digest not in ledger.rows]:
                pairs = ([photos[d] for d in wanted], [faces.rows[d] for d in wanted])
                ledger.add(wanted, extract(np.stack(list(self._spread(reader.crop.cut, *pairs)))))
        self._statuses.update(str(faces.rows[digest]["status"]) for digest in unknown)
        stop_if_most_fail(self._statuses)
        self._advance(len(batch))


def predict(work: Work, digests: list[str], loader: Loader, device: str) -> None:
    """Do the work for these images. Whatever is finished is saved, however the run ends."""
    files = {digest: work.files[digest] for digest in digests}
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
