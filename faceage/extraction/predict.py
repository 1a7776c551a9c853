"""Decode, detect, crop and embed the images that the cache lacks, a few batches at a time."""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from faceage.datasets.dataset import Status
from faceage.devices import cores_shared_among
from faceage.errors import require
from faceage.extraction.extractor import (
    DecodedBatches,
    ExtractionState,
    Faces,
    ImageFile,
    Loader,
    Photos,
)
from faceage.faces.decode import Photo, face_record, stop_if_most_fail
from faceage.faces.detect import Detector
from faceage.networks.fast_paths import full_float32
from faceage.progress import working
from faceage.threads import in_threads

Rows = dict[str, np.ndarray]  # faces or a model's outputs, by image key
Done = tuple[int, Rows, list[Rows]]  # a batch's size, its new faces, and each model's new outputs
MOST_BATCHES_ON_CPU, BATCHES_ON_GPU = 16, 3  # at once. Each takes memory of its own.
FEWEST_FOR_A_BAR = 100  # images


def predict(
    state: ExtractionState,
    faces: Faces,
    loader: Loader,
    device: str,
    rank: int = 0,
    processes: int = 1,
) -> None:
    """Fill in one process's share of what `state` lacks, and save it to the cache."""
    batches = state.batches(loader.batch_on(device), rank, processes)
    statuses = Counter(str(face["status"]) for face in state.faces.rows.values())
    total = len(state.pending())
    quiet = total < FEWEST_FOR_A_BAR or rank > 0
    with ExitStack() as stack:
        enter = stack.enter_context
        stack.callback(state.save)  # however the run ends
        enter(_sigterm_as_interrupt())
        enter(full_float32())
        advance = enter(working(f"Reading {total:,} images", sum(map(len, batches)), quiet=quiet))

        at_once, map_ = _batches_at_once(state, device), map
        if at_once > 1 and device == "cpu":
            enter(cores_shared_among(at_once))
        else:
            map_ = enter(ThreadPoolExecutor(loader.threads)).map  # type: ignore[assignment]
        process = BatchProcessor(state, faces, device, map_)
        if at_once == 1:  # a vendor's SDK may insist on the thread that loaded it
            results: Iterable[Done] = map(process, DecodedBatches(batches, loader.threads))
        else:
            results = enter(closing(in_threads(process.from_files, batches, at_once)))

        for size, new_faces, new_outputs in results:
            state.add(new_faces, new_outputs)
            statuses.update(str(face["status"]) for face in new_faces.values())
            stop_if_most_fail(statuses)
            advance(size)


def _batches_at_once(state: ExtractionState, device: str) -> int:
    """How many batches are under way, each in a thread of its own.

    On a CPU there is one for each core, which is faster than splitting every layer among the
    cores. On a GPU, the host warps the pixels of one while the networks run on another.
    """
    if not all(getattr(model, "thread_safe", False) for model in state.models):
        return 1
    if device == "cpu":
        return min(torch.get_num_threads(), MOST_BATCHES_ON_CPU)
    return BATCHES_ON_GPU if device.startswith("cuda") else 1  # MPS is not safe in threads


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """So that a job that is told to end saves what it has."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore.callback(signal.signal, signal.SIGTERM, before)
        yield


class BatchProcessor:
    """From photos to the faces and outputs that `state` lacks. Threads may share one."""

    def __init__(
        self, state: ExtractionState, faces: Faces, device: str, map_: Callable[..., Iterable]
    ) -> None:
        self._state, self._cropped, self._map = state, faces.cropped, map_
        detector = Detector(device, map_, faces.turn)
        self._detect, self._place = WithinMemory(detector), WithinMemory(detector.at_eyes)
        self._extractors = [WithinMemory(model.extractor(device)) for model in state.models]

    def __call__(self, photos: Photos) -> Done:
        """Process one batch."""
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
        return len(photos), new_faces, new_outputs

    def from_files(self, files: list[ImageFile]) -> Done:
        """Decode one batch, and process it."""
        photos = self._map(ImageFile.load, files)
        return self(dict(zip((file.key for file in files), photos, strict=True)))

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
