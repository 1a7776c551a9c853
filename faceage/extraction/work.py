"""What is left to do for a set of images: loading them, and keeping their results."""

import hashlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from faceage.datasets.dataset import Status
from faceage.errors import FaceageError
from faceage.faces.crop import Crop
from faceage.faces.decode import Photo, Undecodable, decode
from faceage.storage.cache import RowCache, exclusive
from faceage.storage.keys import settings_digest

Batch = dict[str, Photo | Status]


class Source(NamedTuple):
    """An image file, its digest, and the eye coordinates to use instead of the detector."""

    file: Path
    digest: str
    eyes: tuple[float, ...] = ()

    @property
    def key(self) -> str:
        """What this image's results are cached under."""
        return settings_digest(self.digest, self.eyes) if self.eyes else self.digest


class Batches:
    """The decoded images by key, in order."""

    def __init__(self, batches: list[dict[str, Source]], threads: int) -> None:
        self._parts = [list(batch.items()) for batch in batches] or [[]]
        self._threads = threads

    def __len__(self) -> int:
        return len(self._parts)

    def __iter__(self) -> Iterator[Batch]:
        with ThreadPoolExecutor(self._threads) as pool:
            started = (
                {key: pool.submit(_load, source) for key, source in part} for part in self._parts
            )
            for batch, _ in pairwise(chain(started, [{}])):
                yield {key: future.result() for key, future in batch.items()}


def _load(source: Source) -> Photo | Status:
    file, digest, _ = source
    content = file.read_bytes() if file.is_file() else b""
    if hashlib.sha256(content).hexdigest() != digest:  # its result would be cached as another's
        raise FaceageError(f"{file} changed during the run. Run again to go on from here.")
    try:
        return decode(content)
    except Undecodable as error:
        return error.status


SAVE_EVERY_SECONDS = 5


class Reader(Protocol):
    """Computes one array from each face crop: a matcher, or a quality measure.

    One whose `thread_safe` is true may have its extractor called by several threads at once.
    """

    @property
    def crop(self) -> Crop: ...

    def fingerprint(self) -> object: ...

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]: ...


class Ledger:
    """Rows by image key. New ones reach the shelf every few seconds, so a killed run resumes."""

    def __init__(self, shelf: RowCache, keys: set[str]) -> None:
        self.shelf, self._keys, self._saved_at = shelf, keys, time.monotonic()
        self._unsaved: dict[str, np.ndarray] = {}
        self.rows = shelf.read(keys)

    @property
    def is_incomplete(self) -> bool:
        return len(self.rows) < len(self._keys)

    def refresh(self) -> None:
        """Take in what other processes have saved since."""
        if lacking := self._keys - self.rows.keys():
            self.rows |= self.shelf.read(lacking)

    def add(self, new: dict[str, np.ndarray]) -> None:
        self.rows |= new
        self._unsaved |= new
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        self.shelf.write(self._unsaved)
        self._unsaved, self._saved_at = {}, time.monotonic()


@dataclass(frozen=True)
class Work:
    """The images to read, by key, and where their results go."""

    files: dict[str, Source]
    faces: Ledger
    detect: bool
    readers: list[tuple[Reader, Ledger]] = field(default_factory=list)

    def pending(self) -> set[str]:
        """The keys of the images that lack a result."""
        return {
            key
            for key in self.files
            if (face := self.faces.rows.get(key)) is None
            or (face["status"] == "ok" and any(key not in out.rows for _, out in self.readers))
        }

    def batches(self, size: int, rank: int = 0, processes: int = 1) -> list[dict[str, Source]]:
        """One process's pending images, in batches.

        The last bits of a network's output depend on the batch. So an image's batch follows from
        its key's place among all the keys, and is the same in any row order and after a kill.
        """
        share, pending = sorted(self.files)[rank::processes], self.pending()
        batches = [
            {key: self.files[key] for key in share[start : start + size] if key in pending}
            for start in range(0, len(share), size)
        ]
        return [batch for batch in batches if batch]

    @property
    def ledgers(self) -> list[Ledger]:
        return [*(ledger for _, ledger in self.readers), self.faces]

    def save(self) -> None:
        for ledger in self.ledgers:
            ledger.save()

    def refresh(self) -> None:
        for ledger in self.ledgers:
            ledger.refresh()

    @contextmanager
    def claimed(self, population: str) -> Iterator[None]:
        """Wait for any other run that is computing the same, and take in what it saved.

        The first reader's shelf is claimed, and then the faces' if some are still to be found.
        """
        with ExitStack() as held:
            for ledger in dict.fromkeys([self.ledgers[0], self.faces]):
                if ledger.is_incomplete:
                    held.enter_context(
                        exclusive(f"{ledger.shelf.folder}-{settings_digest(population)[:8]}.lock")
                    )
                    self.refresh()
            yield
