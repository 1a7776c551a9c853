"""A cache of per-image results, keyed by the image's content and the settings behind them."""

import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from faceage import __version__
from faceage.progress import working
from faceage.storage.atomic import atomic
from faceage.storage.digests import settings_digest


@dataclass(frozen=True)
class Shelf:
    """The results of one computation under one choice of settings, as rows by image digest.

    Each write adds a file and none is ever changed, so runs share a shelf without locks.
    """

    folder: Path

    def read(self, digests: set[str]) -> dict[str, np.ndarray]:
        """The rows that are here. A damaged file is deleted, so its rows are computed again."""
        found: dict[str, np.ndarray] = {}
        for path in sorted(self.folder.glob("*.npz")):
            try:
                with path.open("rb") as stream, np.load(stream) as file:
                    keys = file["digests"].astype(str).tolist()
                    if wanted := [at for at, key in enumerate(keys) if key in digests]:
                        rows = file["rows"][wanted]
                        found.update(zip((keys[at] for at in wanted), rows, strict=True))
            except (zipfile.BadZipFile, EOFError, KeyError, ValueError, FileNotFoundError):
                path.unlink(missing_ok=True)
        return found

    def write(self, rows: dict[str, np.ndarray]) -> None:
        """Add rows that have one shape and dtype."""
        if rows:
            with atomic(self.folder / f"{uuid.uuid4().hex}.npz") as draft:
                digests = np.array(list(rows), "S64")
                np.savez(draft, digests=digests, rows=np.array(list(rows.values())))


@dataclass(frozen=True)
class Cache:
    """The folder for everything that faceage can compute or fetch again."""

    root: Path

    @classmethod
    def at(cls, root: Path | str | None) -> "Cache":
        """The cache in this folder, or else in the user's own cache folder."""
        return cls(Path(root).expanduser() if root else platformdirs.user_cache_path("faceage"))

    def folder(self, kind: str) -> Path:
        """The folder for one kind of entry. It holds biometric data, so only its owner reads it."""
        folder = self.root / kind
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def entry(self, kind: str, *settings: object) -> Path:
        """Where the result of these settings belongs, in this version of faceage."""
        return self.folder(kind) / settings_digest(__version__, *settings)[:32]


@contextmanager
def exclusive(lock: Path | str) -> Iterator[None]:
    """Keep other runs from doing the same work at once. The lock ends with its process."""
    claim = FileLock(lock)
    try:
        claim.acquire(timeout=1)
    except Timeout:
        with working("Waiting for another run that is doing the same work"):
            claim.acquire()
    try:
        yield
    finally:
        claim.release()
