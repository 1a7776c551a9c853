"""A data set in memory, what a source of one provides, and the faults that a run works around."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import pandas as pd

from faceage.errors import Caution
from faceage.storage.cache import Cache
from faceage.tables import name_rows


@dataclass(frozen=True)
class Fault:
    """Rows that share a fault. With a `status` a study leaves them out; else see `outcome`."""

    cause: str
    rows: pd.Index
    status: str = ""
    outcome: str = "A study leaves them out."

    def counted(self, noun: str = "image") -> Caution:
        """For a report, so with no path or subject."""
        number = f"{len(self.rows):,} {noun}{'s' * (len(self.rows) != 1)}"
        return Caution(
            self.status or "conflicting_rows", f"In {number}, {self.cause}. {self.outcome}"
        )

    def located(self, paths: pd.Series) -> str:
        """For whoever will mend the data."""
        where = f"{name_rows(self.rows)} ({paths.get(self.rows[0], '')!r})"
        return f"{self.cause[0].upper()}{self.cause[1:]} in {where}. {self.outcome}"


def fault(wrong: pd.Series, cause: str, status: str = "", **outcome: str) -> list[Fault]:
    """The marked rows' fault, or none if none is marked."""
    return [Fault(cause, wrong.index[wrong], status, **outcome)] if wrong.any() else []


def with_statuses(status: pd.Series, faults: Iterable[Fault]) -> pd.Series:
    """The statuses, in which each usable image that a fault excludes has that fault's."""
    for found in faults:
        if found.status:
            status = status.mask(status.index.isin(found.rows) & (status == "ok"), found.status)
    return status


def fault_table(images: pd.DataFrame, faults: Iterable[Fault]) -> pd.DataFrame:
    """A line for each fault of each row."""
    lines = [(row, f.cause, f.outcome) for f in faults for row in f.rows]
    table = pd.DataFrame(lines, columns=["row", "fault", "outcome"]).astype({"row": int})
    return table.join(images[["path", "subject"]], "row")


def copies(images: pd.DataFrame, content: pd.Series) -> list[Fault]:
    """Photographs that occur more than once. `content` is equal for copies, or else missing.

    A copy under the same subject would be a perfect genuine score, and one under another a
    perfect impostor score. The earliest copy stays, since the photograph existed by then.
    """
    repeated = images.assign(content=content)[content.notna() & content.duplicated(keep=False)]
    shared = repeated.groupby("content")["subject"].transform("nunique") > 1
    later = repeated[~shared].sort_values(["date", "age", "path"]).duplicated("content")
    return [
        *fault(shared, "one photograph is listed under several subjects", "two_subjects"),
        *fault(later.sort_index(), "the photograph repeats another of its subject", "duplicate"),
    ]


EYES = ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"]
GROUPS = ["gender", "race"]


@dataclass(frozen=True)
class Population:
    """The people among whom a subject ID means one person, and where that name comes from."""

    name: str
    origin: Literal["user", "layout", "folder"] = "user"

    @classmethod
    def of(cls, given: str | None, folder: Path) -> "Population":
        """The one that the user named, or else that of the data's folder."""
        return cls(given) if given else cls(str(folder.resolve()), "folder")


@dataclass(frozen=True)
class Dataset:
    """A row per image, in the manifest's order and indexed by its row numbers.

    `images` always has `path`, `subject`, `date` and `age`; the last two may be missing.
    """

    images: pd.DataFrame
    root: Path  # what the paths are relative to
    name: str  # for the report, so no path
    population: Population
    synthetic: bool = False
    faults: tuple[Fault, ...] = ()  # those that the rows show, with no file opened
    notes: tuple[str, ...] = ()  # on how the table was read
    strays: tuple[str, ...] = ()  # image files that do not fit the layout, and so have no row
    stored: Mapping[str, Path] = field(default_factory=dict)  # where a path is not the file's name
    prescribed: bool = False  # a published protocol says what is compared, so copies stay

    def files(self) -> list[Path]:
        """Where each image is."""
        return [self._file(path) for path in self.images["path"].tolist()]

    def cautions(self) -> list[Caution]:
        """What a report must say about the reading, and about the files that have no row."""
        text = f"Image files left out because they do not fit the layout: {len(self.strays):,}."
        strays = [Caution("stray_files", text)] if self.strays else []
        return [*(Caution("guessed_encoding", note) for note in self.notes), *strays]

    def _file(self, path: str) -> Path:
        if path.isascii() or path in self.stored:
            return self.root / self.stored.get(path, path)
        # macOS stores an accent apart from its letter, and Windows with it.
        forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        return self.root / next((f for f in forms if os.access(self.root / f, os.F_OK)), path)


class Source(Protocol):
    """Anything that `data=` can name."""

    def load(self, cache: Cache) -> Dataset: ...
