"""A data set in memory, what a source of one provides, and the faults that a run works around."""

import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

import pandas as pd

from faceage.errors import Caution
from faceage.page.numbers import plural
from faceage.storage.cache import Cache
from faceage.tables.cells import name_files, name_rows

EYES = ["left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y"]
GROUPS = ["gender", "race"]


class Status(StrEnum):
    """What became of an image: the `status` column of `images.parquet`."""

    OK = "ok"
    # Faults of the file, which count against no matcher.
    MISSING = "missing"  # no such file
    UNREADABLE = "unreadable"  # not an image, or a damaged one
    TOO_LARGE = "too_large"
    # The matcher's failures to acquire.
    NO_FACE = "no_face"
    NO_TEMPLATE = "no_template"  # the matcher gave nothing usable
    # Faults of the data set, for which the image is left out.
    DUPLICATE = "duplicate"  # a copy of another image of its subject
    TWO_SUBJECTS = "two_subjects"  # the same photograph is listed under someone else
    BAD_DATES = "bad_dates"  # its date, birth date and age contradict one another
    UNDATED = "undated"  # it has no date, though others have


MATCHER_FAILURES = [Status.NO_FACE, Status.NO_TEMPLATE]
LEFT_OUT = "A study leaves them out."


@dataclass(frozen=True)
class Fault:
    """Rows that share a fault. A study leaves them out if the fault has a `status`."""

    cause: str
    rows: pd.Index
    status: Status | None = None
    outcome: str = LEFT_OUT  # what a study does about it

    def counted(self, noun: str = "image") -> Caution:
        """The fault for a report: how many rows have it, with no path or subject."""
        code = self.status.value if self.status else "conflicting_rows"
        return Caution(code, f"In {plural(len(self.rows), noun)}, {self.cause}. {self.outcome}")

    def located(self, dataset: "Dataset") -> str:
        """The fault for whoever will mend the data: a folder's files, or a table's rows."""
        paths = dataset.images["path"]
        if dataset.rows_are_files:
            where = name_files(paths[self.rows])
        else:
            where = f"{name_rows(self.rows)} ({paths.get(self.rows[0], '')!r})"
        return f"{self.cause[0].upper()}{self.cause[1:]} in {where}. {self.outcome}"


def fault(
    wrong: pd.Series, cause: str, status: Status | None = None, outcome: str = LEFT_OUT
) -> list[Fault]:
    """A list with the fault of the rows that `wrong` marks, or an empty list if it marks none."""
    return [Fault(cause, wrong.index[wrong], status, outcome)] if wrong.any() else []


def with_statuses(status: pd.Series, faults: Iterable[Fault]) -> pd.Series:
    """The images' statuses, in which each usable image that a fault excludes has that fault's."""
    for each in faults:
        if each.status:
            excluded = status.index.isin(each.rows) & (status == Status.OK)
            status = status.mask(excluded, each.status.value)
    return status


def fault_table(images: pd.DataFrame, faults: Iterable[Fault]) -> pd.DataFrame:
    """A line for each fault of each row, with the row's path and subject."""
    lines = [(row, each.cause, each.outcome) for each in faults for row in each.rows]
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
    later = later.sort_index()
    return [
        *fault(shared, "one photograph is listed under several subjects", Status.TWO_SUBJECTS),
        *fault(later, "the photograph repeats another of its subject", Status.DUPLICATE),
    ]


def mark_copies(
    images: pd.DataFrame, status: pd.Series, content: pd.Series
) -> tuple[pd.Series, list[Fault]]:
    """The statuses with the `copies` among the usable images marked, and those faults."""
    faults = copies(images, content.where(status == Status.OK))
    return with_statuses(status, faults), faults


def majority(rows: pd.DataFrame, column: str, tie: Literal["first", "last", False]) -> pd.Series:
    """For each row, the most frequent value of the column among its subject's rows.

    A tie goes to the `first` or the `last` value in sorted order, or with False, to none.
    """
    counts = rows.groupby(["subject", column]).size()
    leaders = counts[counts == counts.groupby("subject").transform("max")].index.to_frame(False)
    winners = leaders.drop_duplicates("subject", keep=tie).set_index("subject")[column]
    return winners.reindex(rows["subject"]).set_axis(rows.index)


@dataclass(frozen=True)
class Population:
    """The people among whom a subject ID means one person, and where that name comes from."""

    name: str
    origin: Literal["user", "layout", "folder"] = "user"

    @classmethod
    def of(cls, given: str | None, folder: Path) -> "Population":
        """The population that the user named, or else that of the data's folder."""
        return cls(given) if given else cls(str(folder.resolve()), "folder")


@dataclass(frozen=True)
class Dataset:
    """A row per image, in the manifest's order and indexed by its row numbers.

    `images` always has `path`, `subject`, `date` and `age`; the last two may be missing.
    `manifest.SCHEMA` lists the other columns that faceage knows.
    """

    images: pd.DataFrame
    root: Path  # what the paths are relative to
    name: str  # for the report, so no path
    population: Population
    synthetic: bool = False
    faults: tuple[Fault, ...] = ()  # those that the rows show, with no file opened
    notes: tuple[Caution, ...] = ()  # on how the table was read
    strays: tuple[str, ...] = ()  # image files that do not fit the layout, and so have no row
    stored: Mapping[str, Path] = field(default_factory=dict)  # where a path is not the file's name
    rows_are_files: bool = False  # it is a folder's listing, so messages name files and not rows
    prescribed: bool = False  # a published protocol says what is compared, so copies stay

    def files(self) -> list[Path]:
        """Where each image is."""
        return [self._file(path) for path in self.images["path"].tolist()]

    def cautions(self) -> list[Caution]:
        """What a report must say about the reading, and about the files that have no row."""
        text = f"Image files left out because they do not fit the layout: {len(self.strays):,}."
        strays = [Caution("stray_files", text)] if self.strays else []
        return [*self.notes, *strays]

    def _file(self, path: str) -> Path:
        if path.isascii() or path in self.stored:
            return self.root / self.stored.get(path, path)
        # macOS stores an accent apart from its letter, and Windows with it.
        forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        return self.root / next((f for f in forms if os.access(self.root / f, os.F_OK)), path)


class Source(Protocol):
    """Anything that `data=` can name."""

    def load(self, cache: Cache) -> Dataset:
        """List the images, without decoding any. `cache` keeps what is downloaded or drawn."""
