"""What is left to do for a set of images: the cached results, and the ledger for new ones."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from faceage.extraction.loading import Source
from faceage.faces.crop import Crop
from faceage.storage.cache import Shelf

SAVE_EVERY_SECONDS = 5


class Reader(Protocol):
    """Computes one array from each face crop: a matcher, or a quality measure."""

    @property
    def crop(self) -> Crop: ...

    def fingerprint(self) -> object: ...

    def extractor(self, device: str) -> Callable[[np.ndarray], np.ndarray]: ...


class Ledger:
    """Rows by image key. New ones reach the shelf every few seconds, so a killed run resumes."""

    def __init__(self, shelf: Shelf | None, keys: set[str]) -> None:
        self._shelf, self._saved_at = shelf, time.monotonic()
        self._unsaved: dict[str, np.ndarray] = {}
        self.rows = shelf.read(keys) if shelf else {}

    def add(self, keys: Iterable[str], rows: Iterable[np.ndarray]) -> None:
        new = dict(zip(keys, rows, strict=True))
        self.rows |= new
        self._unsaved |= new
        if time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if self._shelf:
            self._shelf.write(self._unsaved)
        self._unsaved, self._saved_at = {}, time.monotonic()


@dataclass(frozen=True)
class Work:
    """The images to read, by key, and where their results go."""

    files: dict[str, Source]
    faces: Ledger
    detect: bool
    readers: list[tuple[Reader, Ledger]] = field(default_factory=list)

    def pending(self) -> list[str]:
        """The images that lack a result, by key: a random order that row order cannot change."""
        return [
            key
            for key in sorted(self.files)
            if (face := self.faces.rows.get(key)) is None
            or (face["status"] == "ok" and any(key not in out.rows for _, out in self.readers))
        ]

    def save(self) -> None:
        for ledger in (self.faces, *(ledger for _, ledger in self.readers)):
            ledger.save()
