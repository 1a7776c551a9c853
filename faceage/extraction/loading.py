"""Read and decode images in threads, a batch ahead of the networks."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from faceage.errors import FaceageError
from faceage.extraction.settings import Loader
from faceage.faces.decode import Photo, Undecodable, decode
from faceage.faces.face import Status
from faceage.storage.digests import file_digest, settings_digest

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
