"""What is left to do for a set of images: the cached results, and the ledger for new ones."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from faceage.extraction.loading import Source
from faceage.faces.crop import Crop
from faceage.storage.cache import Shelf, exclusive
from faceage.storage.digests import settings_digest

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

    def __init__(self, shelf: Shelf, keys: set[str]) -> None:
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
