"""Notice a stored file that has changed since it was written."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faceage.errors import FaceageError
from faceage.storage.atomic import atomic
from faceage.storage.digests import file_digest, settings_digest

CHECKSUMS = "checksums.json"
SEAL_BYTES = 64  # a SHA-256 in hex digits


@contextmanager
def sealed(target: Path) -> Iterator[Path]:
    """Write a file of the cache as `atomic` does, and end it with the digest of its content.

    numpy and torch ignore bytes after the end of their files.
    """
    with atomic(target) as draft:
        yield draft
        seal = file_digest(draft).encode()
        with draft.open("ab") as file:
            file.write(seal)


def is_sealed(path: Path) -> bool:
    """Whether the file exists, and is as `sealed` left it."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            length = path.stat().st_size - SEAL_BYTES
            for start in range(0, length, 1 << 20):
                digest.update(file.read(min(1 << 20, length - start)))
            return file.read() == digest.hexdigest().encode()
    except FileNotFoundError:
        return False


def write_checksums(folder: Path) -> None:
    """List every file of a folder with its digest."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    listing = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    (folder / CHECKSUMS).write_text(json.dumps(listing, indent=1), "utf-8")


def is_whole(folder: Path) -> bool:
    """Whether the folder has its list of checksums, and every listed file is unchanged."""
    try:
        listing = _listing(folder)
        return all(_checksum(folder / name) == digest for name, digest in listing.items())
    except (OSError, ValueError):
        return False


def require_unchanged(folder: Path, name: str) -> None:
    """Raise if the folder's checksums show a change in this file. Some folders have none."""
    if (folder / CHECKSUMS).exists() and _listing(folder).get(name) != _checksum(folder / name):
        raise ValueError(f"{name} does not match {CHECKSUMS}")


@contextmanager
def naming_damage(what: object) -> Iterator[None]:
    """Turn any failure to read what faceage stored into a message.

    Damaged bytes make the readers of JSON, YAML, zip and Parquet raise errors of many types.
    """
    try:
        yield
    except (FaceageError, PermissionError):
        raise
    except Exception as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        cause = cause.partition("\n")[0].rstrip(".")
        raise FaceageError(f"{what} is damaged: {cause}. Restore it, or make it again.") from error


def _listing(folder: Path) -> dict[str, str]:
    listing = json.loads((folder / CHECKSUMS).read_bytes())
    if not isinstance(listing, dict) or not listing:
        raise ValueError(f"{CHECKSUMS} lists no file")
    return listing


def _checksum(path: Path) -> str:
    """JSON counts by its values, since git and editors may change its line ends."""
    if path.suffix == ".json":
        return settings_digest(json.loads(path.read_bytes()))
    return file_digest(path)
