"""Write files and folders whole or not at all, privately, and notice later damage to them."""

import errno
import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from faceage.errors import FaceageError
from faceage.storage.keys import file_digest, settings_digest

SCRATCH = ".partial-"  # starts the name of a folder in which something is being written
CLAIM = ".faceage-draft"  # in a scratch folder, the file that its writer holds a lock on
FINISHED = ".finished"  # in a scratch folder, a whole run that has yet to be moved into place
NEARLY_FULL = 1 << 20  # bytes free


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to create, and move it to `target` if the block ends without an error.

    A file replaces an earlier one. For a folder, `target` must not exist.
    """
    with naming_a_full_disk(target.parent):
        target.parent.mkdir(parents=True, exist_ok=True)
    with (
        scratch_folder(target.parent / f"{SCRATCH}{uuid.uuid4().hex[:12]}") as scratch,
        naming_a_full_disk(target.parent),
    ):
        draft = scratch / target.name
        yield draft
        make_private(draft)
        draft.replace(target)


@contextmanager
def shared_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target`, unless another run builds the same first."""
    try:
        with atomic(target) as draft:
            draft.mkdir()
            yield draft
    except OSError:
        if not target.is_dir():
            raise


@contextmanager
def scratch_folder(scratch: Path) -> Iterator[Path]:
    """Hold a private folder for the block, and then remove it, unless it has a finished run.

    Raises `filelock.Timeout` if a living process holds it. Those that killed processes left
    beside it are removed too.
    """
    _clear_abandoned(scratch.parent)
    lock = FileLock(scratch / CLAIM)
    with naming_a_full_disk(scratch.parent):
        scratch.mkdir(mode=0o700, exist_ok=True)
        lock.acquire(blocking=False)
    try:
        yield scratch
    finally:
        _remove(scratch, lock)


def is_held(scratch: Path) -> bool:
    """Whether a living process is writing in this scratch folder."""
    if not (scratch / CLAIM).exists():
        return False
    try:
        with FileLock(scratch / CLAIM, blocking=False):
            return False
    except OSError:  # a Timeout is one
        return True


def make_private(path: Path) -> None:
    """Take away everyone's access but the owner's."""
    with suppress(OSError):  # FAT and some network drives have no modes
        path.chmod(path.stat().st_mode & ~0o077)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """Turn a failure to write in `folder` into a message, if the disk is full.

    numpy and torch report a full disk in their own words, so the free space is looked at too.
    """
    try:
        yield
    except FaceageError:
        raise
    except Exception as error:
        code = getattr(error, "errno", None)
        if code not in (errno.ENOSPC, errno.EDQUOT) and _free_bytes(folder) >= NEARLY_FULL:
            raise
        cause = os.strerror(errno.EDQUOT if code == errno.EDQUOT else errno.ENOSPC)
        raise FaceageError(
            f"{cause} while writing in {folder}. Make room, or name another out= or cache=, and "
            "repeat the command."
        ) from error


def _free_bytes(folder: Path) -> int:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def _clear_abandoned(folder: Path) -> None:
    """Remove the drafts of killed runs. A living run holds the lock in its own."""
    for claim in folder.glob(f"{SCRATCH}*/{CLAIM}"):
        with suppress(OSError):  # a Timeout is one
            if time.time() - claim.stat().st_mtime > 10:  # a new lock may not be taken yet
                lock = FileLock(claim)
                lock.acquire(blocking=False)
                _remove(claim.parent, lock)


def _remove(scratch: Path, lock: FileLock) -> None:
    """Empty the folder under its lock. Windows cannot delete the lock's file until it is free."""
    with suppress(OSError):
        for path in scratch.iterdir():
            if path.name in (CLAIM, FINISHED):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    lock.release()
    with suppress(OSError):
        (scratch / CLAIM).unlink(missing_ok=True)
        scratch.rmdir()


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
        message = f"{what} is damaged: {_cause(error)}. Restore it, or make it again."
        raise FaceageError(message) from error


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"it has no {error}"
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        return f"it has no {key!r}" if problem["type"] == "missing" else f"its {key!r} is wrong"
    return str(error).partition("\n")[0].rstrip(".")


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
