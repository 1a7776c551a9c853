"""Write a file or a folder so that it appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to create, and move it to `target` if the block ends without an error.

    A file replaces an earlier one. A folder replaces only an empty one.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch) / target.name
        yield draft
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
