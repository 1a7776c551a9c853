"""Take batches of photographs to faces and templates, under Lightning."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from threadpoolctl import threadpool_limits

from faceage.datasets.dataset import Status
from faceage.devices import Devices
from faceage.errors import FaceageError
from faceage.extraction.extractor import Loader
from faceage.extraction.work import Batch, Batches, Work
from faceage.faces.crop import face_at
from faceage.faces.decode import Photo, face, stop_if_most_fail
from faceage.faces.detect import Detector
from faceage.networks.fast_paths import full_float32
from faceage.progress import working
from faceage.training.trainer import errors_of_workers, quiet_lightning, trainer_across


class Halving:
    """Wraps a function from a batch to its rows of results. A size that fits is kept."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function, self._most = function, 1 << 30

    def __call__(self, batch: Any) -> list[Any]:
        rows: list[Any] = []
        done = 0
        while done < len(batch):
            part = batch[done : done + self._most]
            try:
                rows.extend(self._function(part))
                done += len(part)
            except RuntimeError as error:
                # MPS has no error type of its own for this.
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(
                    error
                ):
                    raise
                if len(part) == 1:
                    raise FaceageError(
                        "The device has too little free memory for one image. Try device=cpu."
                    ) from error
                self._most = len(part) // 2
        return rows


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


MOST_LANES = 16


class Extraction(LightningModule):
    """Fills in whatever the ledgers lack. It sets its own precision, network by network.

    Each process takes its own share of the images and saves the results to the cache, so nothing
    is gathered, padded or reordered. On a CPU each core runs whole batches in a lane of its own,
    which is faster than splitting every layer among the cores, and much faster if they are busy.
    """

    def __init__(self, work: Work, loader: Loader) -> None:
        super().__init__()
        self._work, self._loader = work, loader
        self._statuses = Counter(str(found["status"]) for found in work.faces.rows.values())

    def setup(self, stage: str) -> None:
        self._device_name = str(self.trainer.strategy.root_device)
        size, trainer = self._loader.batch_on(self._device_name), self.trainer
        self._batches = self._work.batches(size, trainer.global_rank, trainer.world_size)
        self._open = ExitStack()
        self._open.callback(self._work.save)  # however the run ends

    def predict_dataloader(self) -> Iterable[Batch]:
        return Batches(self._batches, self._loader.threads)

    def on_predict_start(self) -> None:
        total, cores = len(self._work.pending()), torch.get_num_threads()
        quiet = total < 100 or not self.trainer.is_global_zero
        self._advance = self._open.enter_context(
            working(f"Reading {total:,} images", sum(map(len, self._batches)), quiet=quiet)
        )
        shareable = all(getattr(reader, "thread_safe", False) for reader, _ in self._work.readers)
        self._lanes = min(cores, MOST_LANES) if shareable and self._device_name == "cpu" else 1
        if self._lanes > 1:
            self._open.enter_context(threadpool_limits(1, "blas"))
            self._open.callback(torch.set_num_threads, cores)
            torch.set_num_threads(cores // self._lanes)
        spread = self._open.enter_context(ThreadPoolExecutor(self._loader.threads)).map
        self._step = Step(self._work, self._device_name, map if self._lanes > 1 else spread)
        self._pool = self._open.enter_context(ThreadPoolExecutor(self._lanes))
        self._running: deque[tuple[int, Future]] = deque()

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch

    def predict_step(self, batch: Batch) -> None:
        self._stop_if_told()
        if self._lanes == 1:  # a vendor's SDK may insist on the thread that loaded it
            self._record(len(batch), self._step(batch))
        else:
            self._running.append((len(batch), self._pool.submit(self._step, batch)))
            self._wait(leaving=self._lanes + 1)

    def on_predict_end(self) -> None:
        self._wait(leaving=0)
        self.close()
        self._stop_if_told()
        self.trainer.strategy.barrier()

    def close(self) -> None:
        if hasattr(self, "_open"):
            self._open.close()

    def _stop_if_told(self) -> None:
        if self.trainer.received_sigterm:  # which Lightning notes, and in prediction ignores
            raise KeyboardInterrupt

    def _wait(self, leaving: int) -> None:
        while len(self._running) > leaving:
            size, future = self._running.popleft()
            self._record(size, future.result())

    def _record(self, size: int, results: list[Any]) -> None:
        for ledger, rows in zip(self._work.ledgers, results, strict=True):
            ledger.add(rows)
        self._statuses.update(str(found["status"]) for found in results[-1].values())
        stop_if_most_fail(self._statuses)
        self._advance(size)


def predict(work: Work, loader: Loader, device: str, devices: Devices) -> None:
    """Do the pending work. What other processes did is then on the shelves, not in the ledgers."""
    module = Extraction(work, loader)
    with quiet_lightning(), errors_of_workers(), full_float32():
        try:
            trainer_across(device, devices, []).predict(module, return_predictions=False)
        finally:
            module.close()
