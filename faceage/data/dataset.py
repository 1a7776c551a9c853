"""A data set in memory, and what a source of one provides."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import pandas as pd

from faceage.data.faults import Fault
from faceage.storage.cache import Cache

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

    def cautions(self) -> list[str]:
        """What a report must say about the reading, and about the files that have no row."""
        text = f"Image files left out because they do not fit the layout: {len(self.strays):,}."
        return [*self.notes, *[text] * bool(self.strays)]

    def _file(self, path: str) -> Path:
        if path.isascii() or path in self.stored:
            return self.root / self.stored.get(path, path)
        # macOS stores an accent apart from its letter, and Windows with it.
        forms = [path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
        return self.root / next((f for f in forms if os.access(self.root / f, os.F_OK)), path)


class Source(Protocol):
    """Anything that `data=` can name."""

    def load(self, cache: Cache) -> Dataset: ...
