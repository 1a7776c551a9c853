"""Decode, detect, crop and embed the images that the cache lacks, in batches under Lightning."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from threadpoolctl import threadpool_limits

from faceage.datasets.dataset import Status
from faceage.devices import Devices
from faceage.errors import require
from faceage.extraction.extractor import DecodedBatches, ExtractionState, Faces, Loader, Photos
from faceage.faces.decode import Photo, face_record, stop_if_most_fail
from faceage.faces.detect import Detector
from faceage.progress import working
from faceage.training.trainer import lightning_context, make_trainer

Rows = dict[str, np.ndarray]  # faces or a model's outputs, by image key
MOST_BATCHES_AT_ONCE = 16  # on a CPU. Each takes memory of its own.
FEWEST_FOR_A_BAR = 100  # images


def predict(
    state: ExtractionState, faces: Faces, loader: Loader, device: str, devices: Devices
) -> None:
    """Fill in what `state` lacks. What other processes compute goes only to the cache."""
    module = ExtractionModule(state, faces, loader)
    with lightning_context():
        try:
            make_trainer(device, devices).predict(module, return_predictions=False)
        finally:
            module.resources.close()


class BatchProcessor:
    """From photos to the faces and outputs that `state` lacks. Threads may share one."""

    def __init__(
        self, state: ExtractionState, faces: Faces, device: str, map_: Callable[..., Iterable]
    ) -> None:
        self._state, self._cropped, self._map = state, faces.cropped, map_
        detector = Detector(device, map_, faces.turn)
        self._detect, self._place = WithinMemory(detector), WithinMemory(detector.at_eyes)
        self._extractors = [WithinMemory(model.extractor(device)) for model in state.models]

    def __call__(self, photos: Photos) -> tuple[Rows, list[Rows]]:
        """The new faces, and each model's new outputs."""
        state, known = self._state, self._state.faces.rows
        new_faces = self._faces({key: photo for key, photo in photos.items() if key not in known})
        faces = {key: new_faces[key] if key in new_faces else known[key] for key in photos}
        usable = [
            key
            for key, photo in photos.items()
            if isinstance(photo, Photo) and faces[key]["status"] == Status.OK
        ]
        new_outputs = []
        for model, extract, done in zip(state.models, self._extractors, state.outputs, strict=True):
            keys = [key for key in usable if key not in done.rows]
            crops = self._map(model.crop.cut, map(photos.get, keys), map(faces.get, keys))
            new_outputs.append(dict(zip(keys, extract(np.array(list(crops))), strict=True)))
        return new_faces, new_outputs

    def _faces(self, photos: Photos) -> Rows:
        faces, to_place, to_detect = {}, {}, {}
        for key, photo in photos.items():
            if isinstance(photo, Status):
                faces[key] = face_record(photo)
            elif self._cropped:
                faces[key] = face_record(Status.OK)
            elif eyes := self._state.files[key].eyes:
                to_place[key] = photo, np.reshape(eyes, (2, 2))
            else:
                to_detect[key] = photo
        faces |= dict(zip(to_place, self._place(list(to_place.values())), strict=True))
        return faces | dict(zip(to_detect, self._detect(list(to_detect.values())), strict=True))


@dataclass
class WithinMemory:
    """Runs a function on a batch, in parts that are halved for good whenever memory runs out."""

    function: Callable[[Any], Iterable]
    part_size: int = sys.maxsize

    def __call__(self, batch: Any) -> list[Any]:
        """The function's rows of results."""
        rows: list[Any] = []
        done = 0
        while done < len(batch):
            part = batch[done : done + self.part_size]
            try:
                rows.extend(self.function(part))
                done += len(part)
            except RuntimeError as error:  # MPS has no error type of its own for this
                if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                    raise
                require(
                    len(part) > 1,
                    "The device has too little free memory for one image. Try device=cpu.",
                )
                self.part_size = len(part) // 2
        return rows


class ExtractionModule(LightningModule):
    """Runs a `BatchProcessor` on each device. The networks set their own precision.

    Each process takes its own share of the images and saves the results to the cache, so nothing
    is gathered, padded or reordered. On a CPU each core runs whole batches in a thread of its own,
    which is faster than splitting every layer among the cores, and much faster if they are busy.
    """

    def __init__(self, state: ExtractionState, faces: Faces, loader: Loader) -> None:
        super().__init__()
        self._state, self._faces, self._loader = state, faces, loader
        self._statuses = Counter(str(face["status"]) for face in state.faces.rows.values())
        self.resources = ExitStack()

    def setup(self, stage: str) -> None:
        self._device_name = str(self.trainer.strategy.root_device)
        size = self._loader.batch_on(self._device_name)
        self._batches = self._state.batches(size, self.global_rank, self.trainer.world_size)
        self.resources.callback(self._state.save)  # however the run ends

    def predict_dataloader(self) -> Iterable[Photos]:
        return DecodedBatches(self._batches or [[]], self._loader.threads)  # Lightning needs one

    def on_predict_start(self) -> None:
        state, enter, cores = self._state, self.resources.enter_context, torch.get_num_threads()
        total, own = len(state.pending()), sum(map(len, self._batches))
        quiet = total < FEWEST_FOR_A_BAR or not self.trainer.is_global_zero
        self._advance = enter(working(f"Reading {total:,} images", own, quiet=quiet))

        shareable = all(getattr(model, "thread_safe", False) for model in state.models)
        on_cpu = self._device_name == "cpu"
        self._at_once = min(cores, MOST_BATCHES_AT_ONCE) if shareable and on_cpu else 1
        map_: Callable[..., Iterable] = map
        if self._at_once > 1:
            enter(threadpool_limits(1, "blas"))
            self.resources.callback(torch.set_num_threads, cores)
            torch.set_num_threads(cores // self._at_once)
        else:
            map_ = enter(ThreadPoolExecutor(self._loader.threads)).map
        self._process = BatchProcessor(state, self._faces, self._device_name, map_)
        self._pool = enter(ThreadPoolExecutor(self._at_once))
        self._running: deque[tuple[int, Future]] = deque()

    def transfer_batch_to_device(self, batch: Any, *_: Any, **__: Any) -> Any:
        return batch

    def predict_step(self, photos: Photos) -> None:
        self._stop_if_told()
        if self._at_once == 1:  # a vendor's SDK may insist on the thread that loaded it
            self._record(len(photos), *self._process(photos))
        else:
            self._running.append((len(photos), self._pool.submit(self._process, photos)))
            self._wait(leaving=self._at_once + 1)

    def on_predict_end(self) -> None:
        self._wait(leaving=0)
        self.resources.close()
        self._stop_if_told()
        self.trainer.strategy.barrier()

    def _stop_if_told(self) -> None:
        if self.trainer.received_sigterm:  # which Lightning notes, and in prediction ignores
            raise KeyboardInterrupt

    def _wait(self, leaving: int) -> None:
        while len(self._running) > leaving:
            size, future = self._running.popleft()
            self._record(size, *future.result())

    def _record(self, size: int, faces: Rows, outputs: list[Rows]) -> None:
        for known, new in zip(self._state.outputs, outputs, strict=True):
            known.add(new)
        self._state.faces.add(faces)
        self._statuses.update(str(face["status"]) for face in faces.values())
        stop_if_most_fail(self._statuses)
        self._advance(size)
