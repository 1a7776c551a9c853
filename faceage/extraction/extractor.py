"""From a data set's files to a face and a template per image, computing only what is not cached.

`Extractor.run` finds what the cache lacks, and `predict.py` computes it.
"""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from faceage.datasets.dataset import EYES, Dataset, Fault, Status, copies, fault
from faceage.devices import Devices, resolve_device
from faceage.errors import FaceageError, require
from faceage.faces.crop import Crop
from faceage.faces.decode import (
    ADVICE,
    FACE,
    Photo,
    Undecodable,
    decode,
    face_record,
    header_status,
    stop_if_most_fail,
)
from faceage.matchers.trainable import TrainableMatcher
from faceage.settings import describe, settings
from faceage.storage.cache import Cache, RowCache, exclusive
from faceage.storage.keys import file_digest, settings_digest

Photos = dict[str, Photo | Status]  # a decoded batch, by image key
ABSENT = {Status.MISSING.value, Status.UNREADABLE.value}  # stand in for the digest of such a file
SAVE_EVERY_SECONDS = 5
FILES_PER_TASK = 256  # a thread's task for each small file would cost more than reading it


@settings("faces")
class Faces:
    """How the face in each image is found.

    Args:
        cropped: True if each image is one face already. It is only resized, and no detector runs.
        eyes: detector, or manifest to place a face by its row's eye coordinates, if it has any.
        turn: Right an image whose face is on its side or upside down. Cropped images never are.

    Example:
        >>> faceage.Faces(cropped=True)
        Faces(cropped=True, eyes='detector', turn=True)
    """

    cropped: bool = False
    eyes: Literal["detector", "manifest"] = "detector"
    turn: bool = True


@settings("loader")
class Loader:
    """How images are read.

    Args:
        batch_size: Images in a batch. By default 32 on a CPU and 64 on a GPU.
        workers: Threads that decode images. By default one per core, up to 16.

    Example:
        >>> faceage.Loader(workers=4).threads
        4
    """

    batch_size: PositiveInt | None = None
    workers: NonNegativeInt | None = None

    def batch_on(self, device: str) -> int:
        """The batch size on this torch device."""
        return self.batch_size or (32 if device == "cpu" else 64)

    @property
    def threads(self) -> int:
        """The number of decoding threads."""
        return max(1, min(16, os.cpu_count() or 1) if self.workers is None else self.workers)


class CropModel(Protocol):
    """Computes one array from each face crop: an `ImageMatcher`, or a quality measure.

    One whose `thread_safe` is true may have its extractor called by several threads at once.
    """

    @property
    def crop(self) -> Crop: ...

    def fingerprint(self) -> object: ...

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]: ...


class Extracted(NamedTuple):
    """A `FACE` record per row, and an array per model. Rows with no face hold NaN, or zeros."""

    faces: np.ndarray
    arrays: list[np.ndarray]


@dataclass(frozen=True)
class Extractor:
    """Finds the faces of one data set and runs models on their crops, through the cache."""

    dataset: Dataset
    cache: Cache
    faces: Faces = field(default_factory=Faces)
    loader: Loader = field(default_factory=Loader)
    requested_device: str = "auto"

    @cached_property
    def device(self) -> str:
        """The torch device, with `auto` decided."""
        return resolve_device(self.requested_device)

    @cached_property
    def images(self) -> pd.DataFrame:
        """The manifest, with each `file` and its `digest`, or as `digest` why it has none."""
        files = self.dataset.files()
        digests = list(map(str, digest_files(files, self.loader)))
        return self.dataset.images.assign(file=files, digest=digests)

    def run(
        self,
        models: Sequence[CropModel] = (),
        rows: pd.Index | None = None,
        devices: Devices = Devices(),
    ) -> Extracted:
        """Find the faces of these rows, or of all, and give their crops to each model."""
        files = self._files(rows)
        state = self._state(models, files)
        if devices.launcher:  # every process must take part, so none may wait for another's lock
            self._predict(state, devices)
        if state.pending():
            with state.locked(self.dataset.population.name):
                if devices.processes > 1 and not devices.launcher and state.pending():
                    self._predict(state, devices)
                if state.pending():
                    self._predict(state, Devices())

        keys = [file.key for file in files]
        faces = [face_record(Status(k)) if k in ABSENT else state.faces.rows[k] for k in keys]
        return Extracted(np.array(faces, FACE), [output.stacked(keys) for output in state.outputs])

    def contribute(self, models: Sequence[CropModel], devices: Devices) -> None:
        """As a later process of `srun` or `torchrun`, put a share of the results in the cache."""
        self._predict(self._state(models, self._files()), devices)

    def crops(self, crop: Crop, rows: pd.Index) -> np.ndarray:
        """The crops of these rows, as uint8 RGB (n, height, width, 3)."""
        return self.run([_CropPixels(crop)], rows).arrays[0]

    def photos(self, rows: pd.Index | None = None) -> Iterator[tuple[Photo, np.ndarray]]:
        """Each distinct image in which a face is found, decoded, with that face."""
        pairs = zip(self._files(rows), self.run(rows=rows).faces, strict=True)
        distinct = {file.key: (file, face) for file, face in pairs if face["status"] == Status.OK}
        files, size = [file for file, _ in distinct.values()], self.loader.batch_on("cpu")
        batches = [files[at : at + size] for at in range(0, len(files), size)]
        for batch in DecodedBatches(batches, self.loader.threads):
            yield from ((p, distinct[key][1]) for key, p in batch.items() if isinstance(p, Photo))

    def trial_crops(self, crop: Crop) -> np.ndarray:
        """The crops of the images in a run's first batch, which are the same in any row order."""
        keys = pd.Series([file.key for file in self._files()], self.images.index)
        present = keys[~keys.isin(ABSENT)].drop_duplicates().sort_values()
        rows = present.index[: self.loader.batch_on(self.device)]
        return np.array([crop.cut(photo, face) for photo, face in self.photos(rows)])

    # The cache keys. Each lists all that its entry depends on, besides the code and the libraries,
    # which `Cache.entry` adds. Within the first two, an image's row is under `ImageFile.key`.

    def faces_entry(self) -> Path:
        """Where the cache keeps the positions of faces."""
        return self._entry("faces")

    def templates_entry(self, model: CropModel) -> Path:
        """Where the cache keeps a model's outputs."""
        return self._entry("templates", model.fingerprint())

    def crops_entry(self, crop: Crop, rows: pd.DataFrame) -> Path:
        """Where the cache keeps the crops of these rows of `images`, in one file for training."""
        content = rows[["digest", *rows.columns.intersection(EYES)]].to_csv(index=False)
        return self._entry("crops", describe([self.faces, crop]), content)

    def matcher_entry(self, matcher: TrainableMatcher, rows: pd.DataFrame, seed: int) -> Path:
        """Where the cache keeps a matcher that is fitted to these rows of `images`."""
        content = rows.drop(columns=["path", "file"]).to_csv(index=False)
        origin = describe([self.faces, self.dataset.name, self.dataset.population])
        return self._entry("matchers", matcher.recipe(self.cache), origin, seed, content)

    def _entry(self, kind: str, *inputs: object) -> Path:
        """Every entry depends on where the faces are, which differs by the kind of device."""
        faces, device = self.faces, self.device.partition(":")[0]
        return self.cache.entry(kind, faces.cropped, faces.turn, device, *inputs)

    def _files(self, rows: pd.Index | None = None) -> list["ImageFile"]:
        images = self.images if rows is None else self.images.loc[rows]
        if self.faces.eyes == "detector":
            return list(map(ImageFile, images["file"], images["digest"]))
        require(
            set(EYES) <= set(images), f"faces.eyes=manifest needs the columns {', '.join(EYES)}."
        )
        marked = images[EYES].notna().all(axis=1) & ~images["digest"].isin(ABSENT)
        coordinates = zip(images[EYES].to_numpy().tolist(), marked, strict=True)
        eyes = [tuple(row) if is_marked else () for row, is_marked in coordinates]
        return list(map(ImageFile, images["file"], images["digest"], eyes))

    def _state(self, models: Sequence[CropModel], files: list["ImageFile"]) -> "ExtractionState":
        stop_if_most_fail(Counter(f.digest if f.digest in ABSENT else Status.OK for f in files))
        present = {file.key: file for file in files if file.digest not in ABSENT}
        faces = CachedRows(self.faces_entry(), set(present))
        outputs = [CachedRows(self.templates_entry(model), set(present)) for model in models]
        return ExtractionState(present, faces, models, outputs)

    def _predict(self, state: "ExtractionState", devices: Devices) -> None:
        if devices.processes == 1:
            from faceage.extraction.predict import predict  # which imports torch

            predict(state, self.faces, self.loader, self.device)
        else:
            from faceage.extraction.distributed import predict_on_all  # Lightning takes seconds

            predict_on_all(state, self.faces, self.loader, self.device, devices)


class ImageFile(NamedTuple):
    """An image file, its digest, and the eye coordinates to use instead of the detector."""

    path: Path
    digest: str
    eyes: tuple[float, ...] = ()

    @property
    def key(self) -> str:
        """What this image's results are cached under."""
        return settings_digest(self.digest, self.eyes) if self.eyes else self.digest

    def load(self) -> Photo | Status:
        """The decoded image, or why it cannot be decoded."""
        content = self.path.read_bytes() if self.path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.digest:  # it would be cached as another
            raise FaceageError(f"{self.path} changed during the run. Run again to go on from here.")
        try:
            return decode(content)
        except Undecodable as error:
            return error.status


@dataclass
class DecodedBatches:
    """The batches' photos, in order. Threads decode each batch while the one before is in use."""

    batches: list[list[ImageFile]]
    threads: int

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Photos]:
        with ThreadPoolExecutor(self.threads) as pool:
            started = ({f.key: pool.submit(f.load) for f in files} for files in self.batches)
            for batch, _ in pairwise(chain(started, [{}])):
                yield {key: future.result() for key, future in batch.items()}


def digest_files(files: list[Path], loader: Loader) -> list[str | Status]:
    """Each file's digest, or why it has none."""

    def digest(file: Path) -> str | Status:
        try:
            return file_digest(file)
        except (FileNotFoundError, NotADirectoryError):
            return Status.MISSING
        except (OSError, ValueError):
            return Status.UNREADABLE

    with ThreadPoolExecutor(loader.threads) as pool:
        parts = [files[at : at + FILES_PER_TASK] for at in range(0, len(files), FILES_PER_TASK)]
        return [d for part in pool.map(lambda part: list(map(digest, part)), parts) for d in part]


class CachedRows:
    """An array per image key. New ones are saved every few seconds, so a killed run resumes."""

    def __init__(self, entry: Path, keys: set[str]) -> None:
        self.cache, self._keys = RowCache(entry), keys
        self.rows = self.cache.read(keys)
        self._unsaved: dict[str, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def lacking(self) -> set[str]:
        """The keys that have no array yet."""
        return self._keys - self.rows.keys()

    def add(self, new: dict[str, np.ndarray]) -> None:
        """Keep these arrays, and save them in due course."""
        self.rows |= new
        self._unsaved |= new
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        """Write the new arrays to the cache."""
        self.cache.write(self._unsaved)
        self._unsaved, self._saved_at = {}, time.monotonic()

    def stacked(self, keys: list[str]) -> np.ndarray:
        """These keys' arrays as one. A key that has none gets NaN, or zeros."""
        example = next(iter(self.rows.values()), np.zeros(1, np.float32))
        blank = np.full_like(example, np.nan if example.dtype.kind == "f" else 0)
        return np.array([self.rows.get(key, blank) for key in keys])


@dataclass(frozen=True)
class ExtractionState:
    """The image files by key, with the faces and each model's outputs that are known so far."""

    files: dict[str, ImageFile]
    faces: CachedRows
    models: Sequence[CropModel]
    outputs: list[CachedRows]

    def pending(self) -> set[str]:
        """The keys of the images not yet looked at, and of those with a face but no output."""
        lacking = {key for output in self.outputs for key in output.lacking()}
        faceless = {key for key, face in self.faces.rows.items() if face["status"] != Status.OK}
        return self.faces.lacking() | (lacking - faceless)

    def batches(self, size: int, rank: int = 0, processes: int = 1) -> list[list[ImageFile]]:
        """One process's pending images, in batches.

        The last bits of a network's output depend on the batch. So an image's batch follows from
        its key's place among all the keys, and is the same in any row order and after a kill.
        """
        share, pending = sorted(self.files)[rank::processes], self.pending()
        batches = [
            [self.files[key] for key in share[start : start + size] if key in pending]
            for start in range(0, len(share), size)
        ]
        return [batch for batch in batches if batch]

    def add(self, faces: dict[str, np.ndarray], outputs: list[dict[str, np.ndarray]]) -> None:
        """Keep a batch's faces, and each model's outputs."""
        for known, new in zip(self.outputs, outputs, strict=True):
            known.add(new)
        self.faces.add(faces)

    def save(self) -> None:
        """Write all that is new to the cache."""
        for results in (*self.outputs, self.faces):
            results.save()

    def refresh(self) -> None:
        """Take in what other processes have saved since."""
        for results in (*self.outputs, self.faces):
            if lacking := results.lacking():
                results.rows |= results.cache.read(lacking)

    @contextmanager
    def locked(self, population: str) -> Iterator[None]:
        """Wait for any other run that is computing the same, and take in what it saved.

        The first model's outputs are locked, and then the faces if some are still to be found.
        """
        with ExitStack() as held:
            for results in (*self.outputs[:1], self.faces):
                if results.lacking():
                    lock = f"{results.cache.folder}-{settings_digest(population)[:8]}.lock"
                    held.enter_context(exclusive(lock))
                    self.refresh()
            yield


@dataclass(frozen=True)
class _CropPixels:
    """The model whose output is the crop itself."""

    crop: Crop
    thread_safe = True

    def fingerprint(self) -> object:
        return describe(self)

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        return np.asarray


FILE_FAULTS = {
    Status.MISSING: "no such file",
    Status.UNREADABLE: "the file is no readable image",
    Status.TOO_LARGE: "the image is too large",
}


def file_faults(dataset: Dataset) -> list[Fault]:
    """The files that cannot be used, by their headers alone, and the copies among the others."""
    images, files = dataset.images, dataset.files()
    digests = digest_files(files, Loader())
    statuses = [
        digest if isinstance(digest, Status) else header_status(file)
        for file, digest in zip(files, digests, strict=True)
    ]
    status = pd.Series(statuses, images.index, "str")
    outcome = "A run counts them as failures."
    if statuses.count(Status.OK) < len(files) / 2:
        outcome = "Most of the images are unusable, so only matcher=embeddings can study them all."
    faults = []
    for kind, cause in FILE_FAULTS.items():
        faults += fault(status == kind, cause, outcome=f"{outcome} {ADVICE[kind]}")
    content = pd.Series(digests, images.index, "str").where(status == Status.OK, images["path"])
    return [*faults, *copies(images, content)]
