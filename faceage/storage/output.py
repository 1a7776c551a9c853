"""The folder that a command writes: claimed before the work, and filled once the run is whole."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import Timeout

from faceage.errors import FaceageError, require
from faceage.storage.atomic import (
    FINISHED,
    SCRATCH,
    is_held,
    make_private,
    naming_a_full_disk,
    scratch_folder,
    write_checksums,
)
from faceage.storage.keys import settings_digest

RESULTS = "results.json"
SHAREABLE = {"report.html", RESULTS, "figures"}  # all else may hold names, paths or templates
# What a new volume or a file manager puts in a folder that its user would call empty.
LITTER = {"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini"}
BUSY = "Another run is writing to out={}. Wait for it, or name another folder."


@dataclass(frozen=True)
class Output:
    """A claimed run folder. `folder` is its name as the user gave it."""

    folder: Path
    target: Path  # the same, absolute
    draft_folder: Path  # where the run's files are written until it is whole
    once_saved: list[Callable[[], object]] = field(default_factory=list)  # called by `draft`

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield `draft_folder`, whose content becomes the run's if the block ends well."""
        draft = self.draft_folder
        with naming_a_full_disk(self.folder):
            draft.mkdir(exist_ok=True)
            yield draft
            write_checksums(draft)
            for path in [draft, *draft.rglob("*")]:
                if SHAREABLE.isdisjoint(path.relative_to(draft).parts[:1]):
                    make_private(path)
            finished = draft.rename(draft.with_name(FINISHED))
        _move_into_place(finished, self.target)
        for step in self.once_saved:
            step()


def folder_for(out: Path | str | None, command: str) -> Path:
    """`out`, or else a new name under `runs/`."""
    if out is None:
        return Path(f"runs/{command}-{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(2)}")
    return Path(out).expanduser()


def is_vacant(folder: Path) -> bool:
    """Whether there is nothing by this name, or an empty folder."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name in LITTER or path.name.startswith(SCRATCH) for path in folder.iterdir())


def is_being_filled(folder: Path) -> bool:
    """Whether a living run has claimed this folder."""
    return any(map(is_held, _scratch_folders(folder.resolve())))


@contextmanager
def claimed(out: Path | str | None, command: str) -> Iterator[Output]:
    """Reserve a run's folder for the block, or refuse if it is taken.

    An existing folder may be a mount point or someone's working folder, so it is filled and never
    replaced, from a draft inside it. A new one is drafted beside its place, and renamed.
    """
    folder = folder_for(out, command)
    target = folder.resolve()
    inside, beside = _scratch_folders(target)
    scratch, other = (inside, beside) if target.is_dir() else (beside, inside)
    occupied = f"out={folder} already exists and is not an empty folder. Name another, or empty it."
    busy = BUSY.format(folder)

    require(not is_held(other), busy)
    require(is_vacant(target) or scratch.exists(), occupied)
    with ExitStack() as held:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(scratch_folder(scratch))
        except Timeout:
            raise FaceageError(busy) from None
        except OSError as error:
            raise FaceageError(
                f"out={folder} cannot be written ({error.strerror}). Name another."
            ) from error
        for finished in (inside / FINISHED, beside / FINISHED):
            if finished.is_dir():  # an earlier run was stopped while it moved in
                _move_into_place(finished, target)
        require(is_vacant(target), occupied)
        yield Output(folder, target, scratch / f"draft-{secrets.token_hex(4)}")


def _scratch_folders(target: Path) -> tuple[Path, Path]:
    """Where a run's draft is if its folder exists, and where if it does not."""
    beside = target.parent / f"{SCRATCH}run-{settings_digest(target.name)[:12]}"
    return target / f"{SCRATCH}run", beside


def _move_into_place(finished: Path, target: Path) -> None:
    """Nothing in `target` is replaced. If the move fails, the run stays where it is."""
    try:
        if not target.exists():
            finished.rename(target)
            return
        entries = sorted(finished.iterdir(), key=lambda path: path.name == RESULTS)  # that one last
        for entry in entries:
            if (target / entry.name).exists():
                raise FileExistsError(f"it already has a {entry.name}")
        for entry in entries:
            entry.rename(target / entry.name)
        finished.rmdir()
    except OSError as error:
        raise FaceageError(
            f"The finished run cannot be moved into {target}: {error}. It is kept in {finished}."
        ) from error
