"""A cache of per-image results, keyed by the image's content and the settings behind them."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from faceage.progress import working
from faceage.storage.atomic import (
    is_sealed,
    is_whole,
    make_private,
    naming_a_full_disk,
    sealed,
    shared_folder,
    write_checksums,
)
from faceage.storage.keys import EXTRACTION_LIBRARIES, settings_digest, versions


@dataclass(frozen=True)
class RowCache:
    """The results of one computation under one choice of settings, as rows by image digest.

    Each write adds a file and none is ever changed, so runs share the folder without locks.
    """

    folder: Path

    def read(self, digests: set[str]) -> dict[str, np.ndarray]:
        """The rows that are here. A damaged file is deleted, so its rows are computed again."""
        rows: dict[str, np.ndarray] = {}
        for path in sorted(self.folder.glob("*.npz")):
            try:
                rows |= _rows_in(path, digests)
            except Exception:  # a damaged zip file raises errors of many types
                if is_sealed(path):
                    raise
                path.unlink(missing_ok=True)
        return rows

    def write(self, rows: dict[str, np.ndarray]) -> None:
        """Add rows that have one shape and dtype."""
        if rows:
            with sealed(self.folder / f"{uuid.uuid4().hex}.npz") as draft:
                digests = np.array(list(rows), "S64")
                np.savez(draft, digests=digests, rows=np.array(list(rows.values())))


def _rows_in(path: Path, digests: set[str]) -> dict[str, np.ndarray]:
    with path.open("rb") as stream, np.load(stream) as file:
        keys = file["digests"].astype(str).tolist()
        wanted = [at for at, key in enumerate(keys) if key in digests]
        if not wanted:
            return {}
        if not is_sealed(path):
            raise ValueError(f"{path} is damaged")
        return dict(zip((keys[at] for at in wanted), file["rows"][wanted], strict=True))


@dataclass(frozen=True)
class Cache:
    """The folder for everything that faceage can compute or fetch again."""

    root: Path

    @classmethod
    def at(cls, root: Path | str | None) -> "Cache":
        """The cache in this folder, or else in `FACEAGE_CACHE` or the user's own cache folder."""
        root = root or os.environ.get("FACEAGE_CACHE")
        return cls(Path(root).expanduser() if root else platformdirs.user_cache_path("faceage"))

    def folder(self, kind: str) -> Path:
        """The folder for one kind of entry. It holds biometric data, so only its owner reads it."""
        folder = self.root / kind
        with naming_a_full_disk(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        make_private(folder)
        return folder

    def entry(self, kind: str, *settings: object) -> Path:
        """Where the result of these settings belongs, as this code and these libraries make it."""
        return self.folder(kind) / settings_digest(versions(EXTRACTION_LIBRARIES), *settings)[:32]


def cached_folder(folder: Path, build: Callable[[Path], object]) -> Path:
    """A folder of the cache. If it is absent or damaged, `build` fills an empty one first."""
    with exclusive(f"{folder}.lock"):
        if not is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            with shared_folder(folder) as draft:
                build(draft)
                write_checksums(draft)
    return folder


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
