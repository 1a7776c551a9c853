"""What is left to do for a set of images: the cached results, and the ledger for new ones."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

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
    """Rows by image digest. New ones reach the shelf every few seconds, so a killed run resumes."""

    def __init__(self, shelf: Shelf | None, digests: set[str]) -> None:
        self._shelf, self._saved_at = shelf, time.monotonic()
        self._unsaved: dict[str, np.ndarray] = {}
        self.rows = shelf.read(digests) if shelf else {}

    def add(self, digests: Iterable[str], rows: Iterable[np.ndarray]) -> None:
        new = dict(zip(digests, rows, strict=True))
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
    """The files to read, by digest, and where their results go."""

    files: dict[str, Path]
    faces: Ledger
    detect: bool
    readers: list[tuple[Reader, Ledger]] = field(default_factory=list)

    def pending(self) -> list[str]:
        """The images that lack a result, by digest: a random order that row order cannot change."""
        return [
            digest
            for digest in sorted(self.files)
            if (face := self.faces.rows.get(digest)) is None
            or (face["status"] == "ok" and any(digest not in out.rows for _, out in self.readers))
        ]

    def save(self) -> None:
        for ledger in (self.faces, *(ledger for _, ledger in self.readers)):
            ledger.save()
