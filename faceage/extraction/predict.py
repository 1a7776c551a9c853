"""The Lightning module that takes a batch of photos to faces, and faces to results."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule
from torch.multiprocessing import ProcessRaisedException

from faceage.devices.processes import trainer_across
from faceage.devices.settings import Devices
from faceage.devices.trainer import quiet_lightning
from faceage.errors import FaceageError
from faceage.extraction.halving import Halving
from faceage.extraction.loading import Batch, Batches
from faceage.extraction.settings import Loader
from faceage.extraction.work import Work
from faceage.faces.crop import face_at
from faceage.faces.decode import Photo
from faceage.faces.detect import Detector
from faceage.faces.face import Status, face, stop_if_most_fail
from faceage.progress import working


class Extraction(LightningModule):
    """Fills in whatever the ledgers lack. It sets its own precision, network by network.

    Each process takes its own share of the images and saves the results to the cache, so nothing
    is gathered, padded or reordered.
    """

    def __init__(self, work: Work, loader: Loader) -> None:
        super().__init__()
        self._work, self._loader = work, loader
        self._statuses = Counter(str(found["status"]) for found in work.faces.rows.values())

    def setup(self, stage: str) -> None:
        self._share = self._work.pending(self.trainer.global_rank, self.trainer.world_size)
        self._open = ExitStack()
        self._open.callback(self._work.save)  # however the run ends

    def predict_dataloader(self) -> Iterable[Batch]:
        return Batches({key: self._work.files[key] for key in self._share}, self._loader)

    def on_predict_start(self) -> None:
        device, mine, total = (
            str(self.trainer.strategy.root_device),
            len(self._share),
            len(self._work.pending()),
        )
        self._spread = self._open.enter_context(ThreadPoolExecutor(self._loader.threads)).map
        quiet = total < 100 or not self.trainer.is_global_zero
        self._advance = self._open.enter_context(
            working(f"Reading {total:,} images", mine, quiet=quiet)
        )
        self._detector = Halving(Detector(device, self._spread))
        self._extractors = [Halving(reader.extractor(device)) for reader, _ in self._work.readers]

    def on_predict_end(self) -> None:
        self.close()
        self.trainer.strategy.barrier()

    def close(self) -> None:
        if hasattr(self, "_open"):
            self._open.close()

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch

    def predict_step(self, batch: Batch) -> None:
        if self.trainer.received_sigterm:  # which Lightning notes, and in prediction ignores
            raise KeyboardInterrupt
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


def predict(work: Work, loader: Loader, device: str, devices: Devices) -> None:
    """Do the pending work. What other processes did is then on the shelves, not in the ledgers."""
    module = Extraction(work, loader)
    with quiet_lightning():
        try:
            trainer_across(device, devices, []).predict(module, return_predictions=False)
        except ProcessRaisedException as error:
            _, ours, message = str(error).rpartition(f"{FaceageError.__name__}: ")
            if not ours:
                raise
            raise FaceageError(message.strip()) from error
        finally:
            module.close()
