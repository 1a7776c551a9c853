"""Write a file or a folder so that it appears whole or not at all."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

SCRATCH, CLAIM = ".partial-", ".faceage-draft"


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to create, and move it to `target` if the block ends without an error.

    A file replaces an earlier one. A folder replaces only an empty one.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent)
    with (
        TemporaryDirectory(prefix=SCRATCH, dir=target.parent) as scratch,
        FileLock(Path(scratch) / CLAIM),
    ):
        draft = Path(scratch) / target.name
        yield draft
        draft.replace(target)


def _clear_abandoned(folder: Path) -> None:
    """Remove the drafts of killed runs. A living run holds the lock in its own."""
    for claim in folder.glob(f"{SCRATCH}*/{CLAIM}"):
        with suppress(OSError):  # a Timeout is one
            if time.time() - claim.stat().st_mtime > 10:  # a new lock may not be taken yet
                FileLock(claim).acquire(blocking=False).lock.release()
                shutil.rmtree(claim.parent)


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
