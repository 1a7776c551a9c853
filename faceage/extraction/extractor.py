"""From a data set's files to a face and an array per image, computing only what is not cached."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from faceage.datasets.dataset import EYES, Dataset, Status
from faceage.devices import Devices, resolve_device
from faceage.errors import require
from faceage.extraction.work import (
    Batches,
    Ledger,
    Reader,
    Source,
    Work,
)
from faceage.faces.crop import Crop
from faceage.faces.decode import FACE, Photo, face, stop_if_most_fail
from faceage.settings import describe, settings
from faceage.storage.cache import Cache, RowCache
from faceage.storage.keys import file_digest

ABSENT = {Status.MISSING.value, Status.UNREADABLE.value}  # stand in for the digest of such a file


@settings("faces")
class Faces:
    """How the face in each image is found.

    Args:
        cropped: True if each image is one face already. It is only resized, and no detector runs.
        eyes: detector, or manifest to place a face by its row's eye coordinates, if it has any.

    Example:
        >>> faceage.Faces(cropped=True)
        Faces(cropped=True, eyes='detector')
    """

    cropped: bool = False
    eyes: Literal["detector", "manifest"] = "detector"


@settings("loader")
class Loader:
    """How images are read.

    Args:
        batch_size: Images in a batch. By default 16 on a CPU and 64 on a GPU.
        workers: Threads that decode images. By default one per core, up to 16.

    Example:
        >>> faceage.Loader(workers=4).threads
        4
    """

    batch_size: PositiveInt | None = None
    workers: NonNegativeInt | None = None

    def batch_on(self, device: str) -> int:
        """The batch size on this torch device."""
        return self.batch_size or (16 if device == "cpu" else 64)

    @property
    def threads(self) -> int:
        """The number of decoding threads."""
        return max(1, min(16, os.cpu_count() or 1) if self.workers is None else self.workers)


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
        parts = [files[at : at + 256] for at in range(0, len(files), 256)]
        return [d for part in pool.map(lambda part: list(map(digest, part)), parts) for d in part]


@dataclass(frozen=True)
class Extracted:
    """A `FACE` record per row, and an array per reader. Rows with no face hold NaN, or zeros."""

    faces: np.ndarray
    arrays: list[np.ndarray]


@dataclass(frozen=True)
class Extractor:
    """Runs readers over one data set."""

    dataset: Dataset
    cache: Cache
    faces: Faces = field(default_factory=Faces)
    loader: Loader = field(default_factory=Loader)
    requested_device: str = "auto"

    @cached_property
    def device(self) -> str:
        return resolve_device(self.requested_device)

    @cached_property
    def images(self) -> pd.DataFrame:
        """The manifest, with each `file` and its `digest`, or as `digest` why it has none."""
        files = self.dataset.files()
        digests = list(map(str, digest_files(files, self.loader)))
        return self.dataset.images.assign(file=files, digest=digests)

    def fingerprint(self) -> object:
        """All that a face's position depends on, besides the image."""
        return [self.faces.cropped, self.device.partition(":")[0]]

    def run(
        self,
        readers: Sequence[Reader] = (),
        rows: pd.Index | None = None,
        devices: Devices = Devices(),
    ) -> Extracted:
        """Find the faces of these rows, or of all, and give their crops to each reader."""
        sources = self._sources(rows)
        work = self._work(readers, sources)
        if devices.launcher:  # every process must take part, so none may wait for another's lock
            self._predict(work, devices)
        if work.pending():
            with work.claimed(self.dataset.population.name):
                if devices.processes > 1 and not devices.launcher and work.pending():
                    self._predict(work, devices)
                if work.pending():
                    self._predict(work, Devices())

        keys = [source.key for source in sources]
        faces = [work.faces.rows[key] if key in work.files else face(Status(key)) for key in keys]
        arrays = [_gather(ledger.rows, keys) for _, ledger in work.readers]
        return Extracted(np.array(faces, FACE), arrays)

    def contribute(self, readers: Sequence[Reader], devices: Devices) -> None:
        """As a later process of `srun` or `torchrun`, put a share of the results in the cache."""
        self._predict(self._work(readers, self._sources(None)), devices)

    def crops(self, crop: Crop, rows: pd.Index) -> np.ndarray:
        """The crops of these rows, as uint8 RGB (n, height, width, 3)."""
        return self.run([_Crops(crop)], rows).arrays[0]

    def photos(self, rows: pd.Index | None = None) -> Iterator[tuple[Photo, np.ndarray]]:
        """Each distinct image in which a face is found, decoded, with that face."""
        sources = self._sources(rows)
        faces = dict(
            zip((source.key for source in sources), self.run(rows=rows).faces, strict=True)
        )
        found = {source.key: source for source in sources if faces[source.key]["status"] == "ok"}
        items, size = list(found.items()), self.loader.batch_on("cpu")
        batches = [dict(items[start : start + size]) for start in range(0, len(items), size)]
        for batch in Batches(batches, self.loader.threads):
            yield from ((p, faces[key]) for key, p in batch.items() if isinstance(p, Photo))

    def _work(self, readers: Sequence[Reader], sources: list[Source]) -> Work:
        absent = Counter(source.key for source in sources if source.key in ABSENT)
        stop_if_most_fail(absent + Counter(ok=len(sources) - absent.total()))
        files = {source.key: source for source in sources if source.key not in ABSENT}
        faces = Ledger(RowCache(self.cache.entry("faces", self.fingerprint())), set(files))
        ledgers = [(reader, Ledger(self._shelf(reader), set(files))) for reader in readers]
        return Work(files, faces, not self.faces.cropped, ledgers)

    def _predict(self, work: Work, devices: Devices) -> None:
        from faceage.extraction.predict import predict  # Lightning takes seconds to import

        predict(work, self.loader, self.device, devices)
        if devices.processes > 1:
            work.refresh()

    def _sources(self, rows: pd.Index | None) -> list[Source]:
        images = self.images if rows is None else self.images.loc[rows]
        eyes: list[tuple[float, ...]] = [()] * len(images)
        if self.faces.eyes == "manifest":
            require(
                set(EYES) <= set(images),
                f"faces.eyes=manifest needs the columns {', '.join(EYES)}.",
            )
            known = images[EYES].notna().all(axis=1) & ~images["digest"].isin(ABSENT)
            eyes = [
                tuple(row) * k
                for row, k in zip(images[EYES].to_numpy().tolist(), known, strict=True)
            ]
        return list(map(Source, images["file"], images["digest"], eyes))

    def _shelf(self, reader: Reader) -> RowCache:
        return RowCache(self.cache.entry("templates", self.fingerprint(), reader.fingerprint()))


@dataclass(frozen=True)
class _Crops:
    crop: Crop
    thread_safe = True

    def fingerprint(self) -> object:
        return describe(self)

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]:
        return np.asarray


def _gather(rows: dict[str, np.ndarray], keys: list[str]) -> np.ndarray:
    example = next(iter(rows.values()), np.zeros(1, np.float32))
    blank = np.full_like(example, np.nan if example.dtype.kind == "f" else 0)
    return np.array([rows.get(key, blank) for key in keys])
