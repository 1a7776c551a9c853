"""Published data sets in their own layouts: `data=agedb`, `cacd` and `morph`."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from faceage.data.dataset import Dataset, Population
from faceage.data.listing import listed
from faceage.data.manifest import Manifest
from faceage.data.sheets import TABLES
from faceage.errors import require
from faceage.storage.cache import Cache

AGEDB = re.compile(r"\d+_(?P<subject>.+)_(?P<age>\d+)_(?P<gender>[mf])\.\w+", re.IGNORECASE)
CACD = re.compile(r"(?P<age>\d\d?)_(?P<subject>.+)_\d{4}\.\w+")
MORPH = {"subject": "id_num", "path": "photo", "date": "doa", "birth_date": "dob"}


@dataclass(frozen=True)
class AgeDB:
    """AgeDB from its folder. The file names give the subject, the age and the gender."""

    path: Path

    def load(self, cache: Cache) -> Dataset:
        return _by_name(self.path, AGEDB, "AgeDB", "11706_FirstLast_31_f.jpg")


@dataclass(frozen=True)
class Cacd:
    """The Cross-Age Celebrity Dataset from its folder. The names give the age and the subject."""

    path: Path

    def load(self, cache: Cache) -> Dataset:
        return _by_name(self.path, CACD, "CACD", "48_First_Last_0015.jpg")


@dataclass(frozen=True)
class Morph(Manifest):
    """MORPH Album 2 from its table, or from the folder whose only table that is."""

    def load(self, cache: Cache) -> Dataset:
        path = Path(self.path).expanduser()
        if path.is_dir():
            tables = [file for file in path.glob("[!.~]*") if file.suffix.lower() in TABLES]
            require(
                len(tables) == 1, f"{path} holds {len(tables)} tables. Name MORPH's as data.path."
            )
            path = tables[0]
        dataset = Manifest.load(replace(self, path=path, columns=MORPH | self.columns), cache)
        population = dataset.population if self.population else Population("morph", "layout")
        return replace(dataset, name="MORPH", population=population)


def _by_name(root: Path, pattern: re.Pattern, name: str, example: str) -> Dataset:
    def row_of(path: str, _: Path) -> dict | None:
        found = pattern.fullmatch(path.rpartition("/")[2])
        return found.groupdict() if found else None

    return listed(
        Path(root).expanduser(), row_of, name, Population(name.lower(), "layout"), example
    )
